//! The formats of `export`, which `load` reads back.
//!
//! ```text
//! {"keyspace":"codes","settings":{"bits_per_key":14.0}}
//! {"key":"ada","value":"1815"}
//! {"keyspace":"codes","key":"ada","value_hex":"ff00","expires":"2027-01-02T07:30:00.000Z"}
//! ```
//!
//! Each line stands alone, so an export can be split or filtered. A line with no keyspace goes to
//! the one that `load` is given. CSV has the same four fields, and no settings.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};
use serde_json::json;

use crate::args::Spelling;
use crate::exact::{self, Place};
use crate::settings::Settings;
use crate::{escape, json};

/// The longest line that an entry can need: a whole value in hexadecimal, and a key.
pub const MAX_LINE_LEN: usize = 2 * sievedb::MAX_VALUE_LEN + (1 << 20);

/// The limit on a row of CSV. Without one, a quote that is never closed would be followed to the
/// end of the file.
pub const MAX_ROW_LEN: usize = 64 << 20;

/// RFC 3339 ends with the year 9999. Later times are written as milliseconds since 1970.
const YEAR_10000: Duration = Duration::from_secs(253_402_300_800);

/// A spreadsheet takes a cell that starts with an apostrophe as text.
const TEXT_MARK: u8 = b'\'';

pub struct Entry<'a> {
    pub keyspace: Option<&'a str>,
    pub key: &'a [u8],
    pub value: &'a [u8],
    pub expires: Option<SystemTime>,
}

impl Entry<'_> {
    #[inline]
    pub fn push_json(&self, line: &mut Vec<u8>, hex: bool) {
        line.push(b'{');
        if let Some(name) = self.keyspace {
            json::push_bytes(line, "keyspace", name.as_bytes(), false);
            line.push(b',');
        }
        json::push_bytes(line, "key", self.key, hex);
        line.push(b',');
        // JSON may need six bytes for one, so a huge value goes in hexadecimal to fit in a line.
        json::push_bytes(line, "value", self.value, hex || self.value.len() > MAX_LINE_LEN / 7);
        if let Some(time) = self.expires {
            line.push(b',');
            json::push_bytes(line, "expires", show_time(time).as_bytes(), false);
        }
        line.push(b'}');
    }

    pub fn push_csv(&self, line: &mut Vec<u8>, hex: bool) {
        // A row of empty cells would be skipped as blank.
        line.extend(self.key.is_empty().then_some(TEXT_MARK));
        for bytes in [self.key, self.value] {
            if hex {
                escape::push_hex(line, bytes)
            } else {
                push_cell(line, bytes)
            }
            line.push(b',');
        }
        match self.keyspace {
            Some("") => line.push(TEXT_MARK),
            name => push_cell(line, name.unwrap_or_default().as_bytes()),
        }
        line.push(b',');
        line.extend(self.expires.map(show_time).unwrap_or_default().bytes());
    }
}

/// The line that declares a keyspace.
pub fn declaration(keyspace: Option<&str>, settings: &Settings) -> Result<Vec<u8>> {
    let mut object = keyspace.map_or(json!({}), |name| json!({ "keyspace": name }));
    object["settings"] = json!(settings);
    Ok(json::to_line(&object)?.trim_ascii_end().into())
}

pub fn csv_header(hex: bool) -> [&'static str; 4] {
    let (key, value) = if hex { ("key_hex", "value_hex") } else { ("key", "value") };
    [key, value, "keyspace", "expires"]
}

/// Marks as text whatever a spreadsheet would run as a formula, even after trimming it.
fn push_cell(line: &mut Vec<u8>, bytes: &[u8]) {
    let start = line.len();
    line.extend(bytes.first().filter(|first| b"=+-@' \t\n".contains(first)).map(|_| TEXT_MARK));
    exact::push(line, bytes, Place::Cell);
    // Unlike `any`, this has no early exit, so it can use vector instructions.
    if line[start..]
        .iter()
        .fold(false, |any, byte| any | matches!(byte, b',' | b';' | b'"' | b'\t' | b'\n'))
    {
        let cell = line.split_off(start);
        line.resize(start + 1 + 2 * cell.len(), b'"');
        let (_, _, written) = csv_core::quote(&cell, &mut line[start + 1..], b'"', b'\\', true);
        line.truncate(start + 1 + written);
        line.push(b'"');
    }
}

/// The bytes of a cell that [`Entry::push_csv`] wrote.
pub fn read_cell(cell: &str, hex: bool) -> Result<Vec<u8>> {
    let cell = cell.strip_prefix(TEXT_MARK as char).unwrap_or(cell);
    exact::read(cell, Place::Cell).map_or_else(|| Spelling { hex }.decode(cell.as_bytes()), Ok)
}

fn show_time(time: SystemTime) -> String {
    match time.duration_since(UNIX_EPOCH).unwrap_or_default() {
        since if since < YEAR_10000 => {
            humantime::format_rfc3339_millis(UNIX_EPOCH + since).to_string()
        }
        since => since.as_millis().to_string(),
    }
}

pub fn read_time(text: &str) -> Result<SystemTime> {
    let distant = || text.parse().ok().map(Duration::from_millis).filter(|&it| it >= YEAR_10000);
    let time = humantime::parse_rfc3339(text).ok().or_else(|| UNIX_EPOCH.checked_add(distant()?));
    time.with_context(|| {
        format!(
            "\"expires\" is \"{}\", not a time such as 2030-01-31T12:00:00Z; to ignore it, give \
             --key key --value value",
            escape::brief(text)
        )
    })
}
