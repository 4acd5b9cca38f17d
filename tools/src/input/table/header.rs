//! Finds a table's header and its delimiter.
//!
//! The header is the first row that has the key's column, and the delimiter is the one that reveals
//! it. Lines above it are taken for titles only if they do not look like rows of the table.

use anyhow::{Context, Result, bail, ensure};

use super::split::Splitter;
use crate::input::options::{Format, Options, Quotes};
use crate::input::row::{list_names, same_name};
use crate::input::text::{Text, too_long, utf8};
use crate::interchange::MAX_ROW_LEN;

pub const DELIMITERS: [u8; 4] = *b",;\t|";

/// The header must start within this many bytes.
const SEARCH_LEN: usize = 256 << 10;

/// Each line that may be the header is held once for each delimiter, so it has a lower limit than
/// a row has.
const MAX_HEADER_LEN: usize = 8 << 20;

/// Whether a line is a header of several columns, one of which is called `key`.
pub fn has_key_column(line: &[u8]) -> bool {
    let is_key = |name: &[u8]| {
        [&b"key"[..], b"\"key\"", b"key_hex"]
            .iter()
            .any(|it| name.trim_ascii().eq_ignore_ascii_case(it))
    };
    let splits = |delimiter: &u8| line.split(|byte| byte == delimiter).any(is_key);
    DELIMITERS.iter().filter(|delimiter| line.contains(delimiter)).any(splits)
}

/// A line that may be the header, as one delimiter splits it.
struct Candidate {
    line: u64,
    filled: usize,
    names: Vec<String>,
}

/// One way to split the file, and what it has made of the lines so far.
struct Attempt {
    splitter: Splitter,
    /// Takes quotes as text. It is used for a line that `splitter` finds a fault in.
    literal: Splitter,
    /// Each line above, with its number of filled cells.
    above: Vec<(u64, usize)>,
    widest: Option<Candidate>,
}

impl Attempt {
    /// Splits the line at `at`, and returns where it ends and what its quotes proved to mean.
    fn split(&mut self, text: &mut Text, at: usize) -> Result<(usize, &Splitter, Option<Quotes>)> {
        let split = self.splitter.split(text, at)?;
        if split.fault.is_some() {
            return Ok((self.literal.split(text, at)?.end, &self.literal, Some(Quotes::Keep)));
        }
        let is_quoted = self.splitter.cells.iter().any(|cell| cell.is_quoted);
        Ok((split.end, &self.splitter, is_quoted.then_some(Quotes::Strip)))
    }

    /// The first line above `header` that looks like a row of the table, and not like a title.
    ///
    /// A title has fewer cells than the header. A single line with as many also passes for a
    /// title, if an empty line comes after it.
    fn row_above(&self, header: &Candidate) -> Option<u64> {
        let mut wide = self.above.iter().filter(|&&(_, filled)| filled >= header.filled);
        let &(first, _) = wide.next()?;
        let is_apart = self.above.iter().any(|&(line, filled)| line > first && filled == 0);
        (wide.next().is_some() || !is_apart).then_some(first)
    }
}

pub struct Header {
    pub delimiter: u8,
    /// What the header shows quotes to mean, if anything.
    pub quotes: Option<Quotes>,
    /// `None` if the file has no header.
    pub line: Option<u64>,
    pub names: Vec<String>,
    /// How many cells the line has, counting empty ones at its end.
    pub cells: usize,
    /// Whether it has a space after each delimiter, as rows then may.
    pub is_spaced: bool,
    /// How many lines above it hold anything.
    pub titles: usize,
}

fn attempts(text: &Text, format: Format, options: &Options) -> Vec<Attempt> {
    let mut delimiters = options.keys.delimiter.map_or(DELIMITERS.into(), |given| vec![given]);
    delimiters.sort_by_key(|&delimiter| !(format == Format::Tsv && delimiter == b'\t'));
    let attempt = |delimiter| Attempt {
        splitter: Splitter::new(
            delimiter,
            text.newline,
            options.keys.quotes.unwrap_or(Quotes::Strip),
        ),
        literal: Splitter::new(delimiter, text.newline, Quotes::Keep),
        above: Vec::new(),
        widest: None,
    };
    delimiters.into_iter().map(attempt).collect()
}

/// Consumes `text` up to the first row of data.
pub fn read(text: &mut Text, format: Format, options: &Options, key: &str) -> Result<Header> {
    let mut attempts = attempts(text, format, options);
    if options.keys.no_header {
        return number_columns(text, attempts);
    }
    let (given, mut passed, mut titles) = (options.keys.header_line, 0, 0);
    while text.byte(0)?.is_some() && given.map_or(passed < SEARCH_LEN, |line| line >= text.line) {
        text.row_line = text.line;
        if given.is_none_or(|line| line == text.line)
            && let Some(attempt) = try_line(text, &mut attempts, key)?
        {
            return take(text, &mut attempts[attempt], titles);
        }
        let len = text.line_end(0, MAX_ROW_LEN)?;
        titles += usize::from(!text.rest()[..len].trim_ascii().is_empty());
        passed += len;
        text.consume(len);
    }
    let widest = attempts.into_iter().filter_map(|attempt| attempt.widest);
    let Some(likely) = widest.min_by_key(|row| (std::cmp::Reverse(row.filled), row.line)) else {
        bail!("there is no header, and no rows");
    };
    bail!(
        "the header has no column \"{key}\"; choose one with --key, or give --no-header or {} lines. \
         Line {} has {}",
        options.format_option(),
        likely.line,
        list_names(&likely.names)
    )
}

/// Which attempt makes a header of the next line, if any. The one with most columns wins.
fn try_line(text: &mut Text, attempts: &mut [Attempt], key: &str) -> Result<Option<usize>> {
    let (line, is_comment) = (text.line, text.byte(0)? == Some(b'#'));
    let mut best: Option<(usize, Candidate)> = None;
    for (number, attempt) in attempts.iter_mut().enumerate() {
        let (len, cells, _) = attempt.split(text, 0).with_context(|| format!("line {line}"))?;
        ensure!(len <= MAX_HEADER_LEN, "line {line}: {}", too_long("header", MAX_HEADER_LEN));
        let row = Candidate { line, filled: cells.filled(), names: cells.names() };
        if row.names.iter().any(|name| same_name(name, key) || (key, &**name) == ("key", "key_hex"))
        {
            best = best.filter(|best| best.1.filled >= row.filled).or(Some((number, row)));
        } else if !is_comment {
            attempt.above.push((line, row.filled));
            let widest = attempt.widest.as_ref().map_or(0, |widest| widest.filled);
            // Messages list the columns of the likely header: the widest of the first lines.
            if row.filled > widest && attempt.above.len() <= 20 {
                attempt.widest = Some(row);
            }
        }
    }
    let Some((number, header)) = best else { return Ok(None) };
    let attempt = &attempts[number];
    if let Some((row, widest)) = attempt.row_above(&header).zip(attempt.widest.as_ref()) {
        bail!(
            "line {line} has \"{key}\", but line {row} above it looks like a part of the table. \
             Choose a column with --key, or give --header-line {line}. Line {} has {}",
            widest.line,
            list_names(&widest.names)
        );
    }
    Ok(Some(number))
}

fn take(text: &mut Text, attempt: &mut Attempt, titles: usize) -> Result<Header> {
    let (line, encoding) = (text.line, text.encoding());
    let (end, cells, quotes) = attempt.split(text, 0)?;
    for cell in cells.all() {
        utf8(cell, encoding).with_context(|| format!("line {line}"))?;
    }
    let mut names = cells.names();
    while names.pop_if(|name| name.is_empty()).is_some() {}
    // A quoted cell has lost the space before it, so it says nothing either way.
    let mut bare = (0..names.len()).filter(|&column| !cells.cells[column].is_quoted);
    let is_spaced = bare.clone().any(|column| column > 0)
        && bare.all(|column| cells.cell(column).starts_with(b" ") == (column > 0));
    text.consume(end);
    let (delimiter, cells) = (cells.delimiter, cells.cells.len());
    Ok(Header { delimiter, quotes, line: Some(line), names, cells, is_spaced, titles })
}

/// Makes up a header whose columns are called 1, 2, 3 and so on, from the shape of the first row.
fn number_columns(text: &mut Text, attempts: Vec<Attempt>) -> Result<Header> {
    while text.byte(0)?.is_some_and(|byte| byte == b'\r' || byte == b'\n') {
        text.consume(1);
    }
    let one_column = (attempts[0].splitter.delimiter, 1, false);
    let mut splits = Vec::new();
    for mut attempt in attempts {
        let cells = attempt.split(text, 0)?.1;
        let is_tab = cells.delimiter == b'\t';
        let is_spaced = !is_tab && cells.all().skip(1).all(|cell| cell.starts_with(b" "));
        // Text often has commas, and hardly ever tabs. A wrong delimiter cuts quoted cells apart.
        let doubt = (!is_tab, cells.has_inner_quote(false));
        if cells.cells.len() > 1 {
            splits.push((cells.delimiter, cells.cells.len(), is_spaced, doubt));
        }
    }
    let least = splits.iter().map(|split| split.3).min();
    splits.retain(|split| Some(split.3) == least);
    ensure!(
        splits.len() < 2,
        "line {} has both \"{}\" and \"{}\"; say which parts the cells with --delimiter",
        text.line,
        splits[0].0 as char,
        splits[1].0 as char,
    );
    let (delimiter, cells, is_spaced) = splits.pop().map_or(one_column, |it| (it.0, it.1, it.2));
    let names = (1..=cells).map(|number| number.to_string()).collect();
    Ok(Header { delimiter, quotes: None, line: None, names, cells, is_spaced, titles: 0 })
}
