//! JSON values that may span lines: the elements of an array, or indented objects in a row.
//!
//! `serde_json` finds where each value ends, so only one is in memory at a time.

use anyhow::{Result, bail, ensure};
use serde::de::IgnoredAny;

use crate::input::text::{Text, too_long};

const MAX_VALUE_LEN: usize = 64 << 20;

/// What may come next.
#[derive(Clone, Copy, PartialEq)]
pub enum Position {
    BeforeArray,
    InArray,
    AfterArray,
    /// There is no array.
    BetweenObjects,
}

/// Skips white space, and returns the next byte.
pub fn peek(text: &mut Text) -> Result<Option<u8>> {
    while text.byte(0)?.is_some_and(|byte| byte.is_ascii_whitespace()) {
        text.consume(text.rest().len() - text.rest().trim_ascii_start().len());
    }
    text.row_line = text.line;
    text.byte(0)
}

impl Position {
    /// Consumes the next value, and puts it in `value` without its indentation. Returns false at
    /// the end.
    pub fn next(&mut self, text: &mut Text, value: &mut Vec<u8>) -> Result<bool> {
        match (*self, peek(text)?) {
            (Self::BetweenObjects | Self::AfterArray, None) => return Ok(false),
            (Self::BetweenObjects, Some(_)) => {}
            (Self::AfterArray, Some(_)) => bail!("bad JSON: there is text after the array's end"),
            (Self::BeforeArray, _) => {
                text.consume(1);
                *self = Self::InArray;
                if peek(text)? == Some(b']') {
                    return self.next(text, value);
                }
            }
            (Self::InArray, Some(b',')) => {
                text.consume(1);
                ensure!(peek(text)? != Some(b']'), "bad JSON: a comma follows the last element");
            }
            (Self::InArray, Some(b']')) => {
                text.consume(1);
                *self = Self::AfterArray;
                return self.next(text, value);
            }
            (Self::InArray, Some(_)) => bail!("bad JSON: a comma is missing between elements"),
            (Self::InArray, None) => bail!("bad JSON: the array is never closed"),
        }
        let len = value_len(text)?;
        compact(&text.rest()[..len], value);
        text.consume(len);
        Ok(true)
    }
}

fn value_len(text: &mut Text) -> Result<usize> {
    let mut has_more = true;
    loop {
        let rest = text.rest();
        let mut values = serde_json::Deserializer::from_slice(rest).into_iter::<IgnoredAny>();
        match values.next() {
            // A number at the end of the window may go on.
            Some(Ok(_)) if values.byte_offset() < rest.len() || !has_more || rest[0] == b'{' => {
                return Ok(values.byte_offset());
            }
            // A number that the window cuts after its sign or point looks like bad JSON, so an error
            // at the very end counts only once the file has ended.
            Some(Err(error)) if !has_more || !(error.is_eof() || stops_at_end(&error, rest)) => {
                text.row_line += error.line() as u64 - 1;
                let message = error.to_string();
                bail!("bad JSON: {}", message.split(" at line ").next().unwrap_or_default());
            }
            None if !has_more => bail!("bad JSON: the array is never closed"),
            _ => {}
        }
        let len = rest.len();
        ensure!(len <= MAX_VALUE_LEN, too_long("JSON value", MAX_VALUE_LEN));
        // Each try starts over, so a long value waits for twice as much text.
        let wanted = if len < 1 << 20 { len } else { (2 * len).min(MAX_VALUE_LEN) };
        has_more = text.byte(wanted)?.is_some();
    }
}

fn stops_at_end(error: &serde_json::Error, text: &[u8]) -> bool {
    let lines = text.split_inclusive(|&byte| byte == b'\n');
    lines.take(error.line() - 1).map(<[u8]>::len).sum::<usize>() + error.column() >= text.len()
}

/// Copies valid JSON without the white space outside its strings.
fn compact(json: &[u8], out: &mut Vec<u8>) {
    let (mut in_string, mut is_escaped) = (false, false);
    out.clear();
    out.extend(json.iter().filter(|&&byte| {
        in_string ^= byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        in_string || !byte.is_ascii_whitespace()
    }));
}
