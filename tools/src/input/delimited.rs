//! CSV and its relatives. The header is the first row that has the key's column, and the
//! delimiter is the one that reveals it.

use std::cmp::Reverse;

use anyhow::{Context, Result, bail, ensure};
use csv_core::ReadRecordResult;

use super::row::{Row, Wanted, list_names, push_cell, same_name};
use super::text::{MAX_ROW_LEN, Text, check_len, utf8};
use crate::args::Spelling;
use crate::units;

const DELIMITERS: [(u8, &str); 4] =
    [(b',', "CSV"), (b';', "CSV with semicolons"), (b'\t', "TSV"), (b'|', "CSV with bars")];

/// Splits rows into cells. This drives `csv_core` itself, because the `csv` crate takes an
/// unclosed quote to mean that the rest of the file is one cell.
struct Splitter {
    parser: csv_core::Reader,
    bytes: Vec<u8>,
    ends: Vec<usize>,
    cells: usize,
}

impl Splitter {
    fn new(delimiter: u8) -> Self {
        let parser = csv_core::ReaderBuilder::new().delimiter(delimiter).build();
        Self { parser, bytes: vec![0; 4096], ends: vec![0; 64], cells: 0 }
    }

    fn cell(&self, column: usize) -> &[u8] {
        let start = column.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.bytes[start..self.ends[column]]
    }

    fn is_blank(&self, column: usize) -> bool {
        self.cell(column).trim_ascii().is_empty()
    }

    fn names(&self) -> Vec<String> {
        (0..self.cells).map(|c| String::from_utf8_lossy(self.cell(c)).trim().into()).collect()
    }

    /// Reads the next row in which any cell is filled. Returns false at the end.
    fn next(&mut self, text: &mut Text) -> Result<bool> {
        while text.start_row()? {
            self.split(text)?;
            if !(0..self.cells).all(|column| self.is_blank(column)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn split(&mut self, text: &mut Text) -> Result<()> {
        let mut len = 0;
        self.cells = 0;
        loop {
            let input = text.peek()?;
            let at_end = input.is_empty();
            let input = if at_end { b"\n" } else { input };
            let (bytes, ends) = (&mut self.bytes[len..], &mut self.ends[self.cells..]);
            let (result, read, written, cells) = self.parser.read_record(input, bytes, ends);
            text.consume(if at_end { 0 } else { read });
            len += written;
            self.cells += cells;
            check_len("row", len + self.cells * size_of::<usize>(), MAX_ROW_LEN)?;
            match result {
                ReadRecordResult::Record | ReadRecordResult::End => return Ok(()),
                ReadRecordResult::InputEmpty => ensure!(!at_end, "a quote is never closed"),
                ReadRecordResult::OutputFull => self.bytes.resize(2 * len, 0),
                ReadRecordResult::OutputEndsFull => self.ends.resize(2 * self.cells, 0),
            }
        }
    }
}

/// A row that may be the header, if the file is split by `delimiter`.
struct Candidate {
    delimiter: (u8, &'static str),
    line: u64,
    names: Vec<String>,
}

fn find_header(text: &Text, key: &str) -> Result<Candidate> {
    let (mut headers, mut others) = (Vec::new(), Vec::new());
    for delimiter in DELIMITERS {
        let (mut preview, mut splitter) = (text.preview(), Splitter::new(delimiter.0));
        while let Ok(true) = splitter.next(&mut preview) {
            let row = Candidate { delimiter, line: preview.row_line(), names: splitter.names() };
            if row.names.iter().any(|name| same_name(name, key)) {
                headers.push(row);
                break;
            } else if row.line <= 20 {
                others.push(row);
            }
        }
    }
    let width = |row: &Candidate| Reverse(row.names.iter().filter(|name| !name.is_empty()).count());
    if let Some(header) = headers.into_iter().min_by_key(|row| (row.line, width(row))) {
        return Ok(header);
    }
    // A title is narrower than the header, and no later row is wider.
    let Some(likely) = others.into_iter().min_by_key(|row| (width(row), row.line)) else {
        bail!("there is no header, and no rows");
    };
    bail!(
        "no row has a column \"{key}\"; choose one with --key. Line {} has {}",
        likely.line,
        list_names(&likely.names)
    )
}

fn find_column(names: &[String], wanted: &str) -> Result<Option<usize>> {
    let matching = |same: fn(&str, &str) -> bool| -> Vec<usize> {
        (0..names.len()).filter(|&column| same(&names[column], wanted)).collect()
    };
    let exact = matching(|name, wanted| name == wanted);
    let columns = if exact.is_empty() { matching(same_name) } else { exact };
    ensure!(columns.len() < 2, "the header has more than one column \"{wanted}\"");
    Ok(columns.first().copied())
}

/// The names that cells get in a row stored as JSON, each as `"name":`.
///
/// If the header spells the key's column in another case than was asked for, all names
/// follow the request, so that `NAME,YEAR` stores what `name,year` does.
fn field_names(names: &[String], key_column: usize, key: &str) -> Vec<String> {
    let recase = |name: &str| match key {
        _ if names[key_column] == key => name.to_owned(),
        _ if key == key.to_lowercase() => name.to_lowercase(),
        _ if key == key.to_uppercase() => name.to_uppercase(),
        _ => name.to_owned(),
    };
    let mut fields = Vec::new();
    for (column, name) in names.iter().enumerate() {
        let mut field = if column == key_column { key.to_owned() } else { recase(name) };
        while field.is_empty() || fields.contains(&field) {
            field = format!("{field}_{}", column + 1);
        }
        fields.push(field);
    }
    fields.into_iter().map(|field| format!("{}:", serde_json::Value::from(field))).collect()
}

pub struct Delimited {
    splitter: Splitter,
    format: &'static str,
    header: Vec<String>,
    fields: Vec<String>,
    key: usize,
    value: Option<usize>,
    /// Whether the header has a space after each delimiter, as rows then may.
    spaced: bool,
    spelling: Spelling,
}

impl Delimited {
    /// Reads `text` up to the end of its header.
    pub fn open(text: &mut Text, wanted: &Wanted, spelling: Spelling) -> Result<Self> {
        let Candidate { delimiter: (delimiter, format), line, names: mut header } =
            find_header(text, &wanted.key)?;
        let mut splitter = Splitter::new(delimiter);
        while splitter.next(text)? && text.row_line() < line {}
        for column in 0..splitter.cells {
            utf8(splitter.cell(column)).with_context(|| format!("line {line}"))?;
        }
        while header.pop_if(|name| name.is_empty()).is_some() {}
        let spaced = (0..header.len()).all(|c| splitter.cell(c).starts_with(b" ") == (c > 0));

        let key = find_column(&header, &wanted.key)?.context("--key names no column")?;
        let value = wanted.value.as_deref().map_or(Ok(None), |name| find_column(&header, name))?;
        if let (None, Some(name), false) = (value, &wanted.value, wanted.value_is_optional) {
            bail!("the header has no column \"{name}\". Line {line} has {}", list_names(&header));
        }
        let fields = field_names(&header, key, &wanted.key);
        Ok(Self { splitter, format, header, fields, key, value, spaced, spelling })
    }

    pub fn format(&self) -> &'static str {
        self.format
    }

    pub fn read(&mut self, text: &mut Text, row: &mut Row) -> Result<bool> {
        if !self.splitter.next(text)? {
            return Ok(false);
        }
        let (cells, width) = (&self.splitter, self.header.len());
        ensure!(
            cells.cells >= width && (width..cells.cells).all(|column| cells.is_blank(column)),
            "the row has {}, and the header has {width}",
            units::counted(cells.cells as u64, "cell"),
        );
        let cell = |column| match cells.cell(column) {
            [b' ', cell @ ..] if self.spaced && column > 0 => utf8(cell),
            cell => utf8(cell),
        };
        ensure!(!cells.is_blank(self.key), "the key, \"{}\", is empty", self.header[self.key]);
        push_cell(&mut row.key, cell(self.key)?, self.spelling)?;
        if let Some(column) = self.value {
            push_cell(&mut row.value, cell(column)?, self.spelling)?;
            return Ok(true);
        }
        for (column, field) in self.fields.iter().enumerate() {
            row.value.push(if column == 0 { b'{' } else { b',' });
            row.value.extend_from_slice(field.as_bytes());
            serde_json::to_writer(&mut row.value, cell(column)?)?;
        }
        row.value.push(b'}');
        Ok(true)
    }
}
