//! Reads keys and values from the files that people have, a row at a time.

mod delimited;
mod json_lines;
mod row;
mod text;

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use encoding_rs::Encoding;
use indicatif::ProgressBar;
use sievedb::{MAX_KEY_LEN, MAX_VALUE_LEN};

use crate::args::Spelling;
use delimited::Delimited;
use json_lines::JsonLines;
pub use row::Row;
use row::{Wanted, push_cell};
use text::{Text, check_len};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// Columns under a header, split by commas, semicolons, tabs or bars
    #[value(alias = "tsv")]
    Csv,
    /// One JSON object a line
    Jsonl,
    /// One key a line, with an empty value
    Lines,
}

/// How to find keys and values in a file.
#[derive(Default, clap::Args)]
#[group(id = "InputOptions")]
pub struct Options {
    /// The column that holds the key [default: "key", with the value in "value"]
    #[arg(long, value_name = "COLUMN")]
    pub key: Option<String>,
    /// The column that holds the value [default: the whole row, as JSON]
    #[arg(long, value_name = "COLUMN")]
    pub value: Option<String>,
    /// The file's format [default: from its name and its first line]
    #[arg(long)]
    pub format: Option<Format>,
    /// The file's encoding, such as windows-1252 [default: UTF-8, or what a byte-order mark says]
    #[arg(long, value_parser = parse_encoding)]
    pub encoding: Option<&'static Encoding>,
    #[command(flatten)]
    pub spelling: Spelling,
}

pub fn parse_encoding(label: &str) -> Result<&'static Encoding> {
    Encoding::for_label_no_replacement(label.as_bytes()).context("there is no such encoding")
}

impl Options {
    fn wanted(&self) -> Wanted {
        let default_value = self.key.is_none().then_some("value");
        Wanted {
            key: self.key.as_deref().unwrap_or("key").trim().into(),
            value: self.value.as_deref().or(default_value).map(|name| name.trim().into()),
            value_is_optional: self.value.is_none(),
        }
    }
}

enum Parser {
    Delimited(Box<Delimited>),
    JsonLines(JsonLines),
    Lines(Spelling),
}

/// An open file of rows.
pub struct Input {
    name: String,
    text: Text,
    parser: Parser,
    /// The first row, read ahead so that a wrong field's name shows before any work starts.
    first: Option<Row>,
}

impl Input {
    /// Opens `path`, or standard input for `-`, and finds its header if it needs one.
    pub fn open(path: &Path, options: &Options) -> Result<Self> {
        let name = if path == "-" { "standard input".into() } else { path.display().to_string() };
        let mut text = Text::open(path, options.encoding).context(format!("cannot read {name}"))?;
        let parser = Self::parser(path, &mut text, options).context(name.clone())?;
        let (mut input, mut row) = (Self { name, text, parser, first: None }, Row::default());
        input.first = input.read(&mut row)?.then_some(row);
        Ok(input)
    }

    fn parser(path: &Path, text: &mut Text, options: &Options) -> Result<Parser> {
        let names_columns = options.key.is_some() || options.value.is_some();
        let first_line =
            text.head().trim_ascii_start().split(|&b| b == b'\n').next().unwrap_or(b"");
        ensure!(
            !first_line.contains(&0),
            "this is not UTF-8 text, as it has NUL bytes; if it is UTF-16, pass --encoding utf-16le"
        );
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        let format = options.format.unwrap_or(match extension.to_str() {
            Some("csv" | "tsv") => Format::Csv,
            Some("jsonl" | "ndjson" | "json") => Format::Jsonl,
            _ if json_lines::starts_object(first_line) => Format::Jsonl,
            _ if names_columns => Format::Csv,
            _ => Format::Lines,
        });
        let (wanted, spelling) = (options.wanted(), options.spelling);
        Ok(match format {
            Format::Csv => Parser::Delimited(Box::new(Delimited::open(text, &wanted, spelling)?)),
            Format::Jsonl => Parser::JsonLines(JsonLines::new(wanted, spelling)),
            Format::Lines if names_columns => bail!("one key a line has no columns to name"),
            Format::Lines => Parser::Lines(spelling),
        })
    }

    /// The format, in words.
    pub fn format(&self) -> &'static str {
        match &self.parser {
            Parser::Delimited(delimited) => delimited.format(),
            Parser::JsonLines(_) => "JSON Lines",
            Parser::Lines(_) => "one key a line",
        }
    }

    /// The bar that follows the reading.
    pub fn progress(&self) -> ProgressBar {
        self.text.progress.clone()
    }

    /// The line on which the last row started, counting from 1.
    pub fn line(&self) -> u64 {
        self.text.row_line()
    }

    /// Reads the next row that is not blank, or returns false at the end. Errors name the line.
    pub fn read(&mut self, row: &mut Row) -> Result<bool> {
        if let Some(first) = self.first.take() {
            *row = first;
            return Ok(true);
        }
        self.parse(row).with_context(|| format!("{}, line {}", self.name, self.line()))
    }

    fn parse(&mut self, row: &mut Row) -> Result<bool> {
        row.key.clear();
        row.value.clear();
        let text = &mut self.text;
        let found = match &mut self.parser {
            Parser::Delimited(delimited) => delimited.read(text, row)?,
            Parser::JsonLines(json) => text.with_next_line(|line| json.parse(line, row))?,
            Parser::Lines(spelling) => {
                text.with_next_line(|line| push_cell(&mut row.key, line, *spelling))?
            }
        };
        check_len("key", row.key.len(), MAX_KEY_LEN)?;
        check_len("value", row.value.len(), MAX_VALUE_LEN)?;
        Ok(found)
    }
}
