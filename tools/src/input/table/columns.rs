//! Makes a key and a value of a row's cells.

use std::collections::HashSet;

use anyhow::{Context, Result, bail, ensure};

use super::header::Header;
use crate::input::row::{Row, Value, Wanted, list_names, push_cell, same_name};
use crate::{interchange, memory};

pub enum Columns {
    /// Those of `export --format csv`.
    Export {
        hex: bool,
    },
    Chosen {
        wanted: Wanted,
        keys: Vec<usize>,
        value: Source,
    },
}

/// Where the value comes from.
pub enum Source {
    Nowhere,
    Column(usize),
    /// The whole row as JSON. These are the names of its fields, each as `"name":`.
    Row(Vec<String>),
}

impl Columns {
    pub fn choose(header: &Header, wanted: Wanted) -> Result<Self> {
        let names = &header.names;
        for hex in [false, true] {
            if wanted.is_default && *names == interchange::csv_header(hex) {
                return Ok(Self::Export { hex });
            }
        }
        let require = |name: &String| match (find(names, name)?, header.line) {
            (Some(column), _) => Ok(column),
            (None, Some(line)) => {
                bail!("the header has no column \"{name}\". Line {line} has {}", list_names(names))
            }
            (None, None) => bail!("there is no column \"{name}\", only {}", list_names(names)),
        };
        let keys = wanted.keys.iter().map(require).collect::<Result<Vec<_>>>()?;
        let whole_row = || Source::Row(field_names(names, keys[0], &wanted.keys[0]));
        let value = match (&wanted.value, header.line, names.len()) {
            (Value::Nothing, ..) | (Value::ColumnOrRow(_), None, 1) => Source::Nowhere,
            // Nothing marks the second of many unnamed columns as the only one that matters.
            (Value::WholeRow, ..) | (Value::ColumnOrRow(_), None, 3..) => whole_row(),
            (Value::Column(name), ..) => Source::Column(require(name)?),
            (Value::ColumnOrRow(name), ..) => {
                find(names, name)?.map_or_else(whole_row, Source::Column)
            }
        };
        Ok(Self::Chosen { wanted, keys, value })
    }

    /// The column of the key's first part, and the name that it was asked for by.
    pub fn key(&self) -> Option<(usize, &str)> {
        let Self::Chosen { wanted, keys, .. } = self else { return None };
        Some((keys[0], &wanted.keys[0]))
    }

    /// Whether the value is the whole row although the user named no column.
    pub fn falls_back_to_row(&self) -> bool {
        matches!(self, Self::Chosen { wanted, value: Source::Row(_), .. } if wanted.is_default)
    }

    #[inline]
    pub fn take<'a>(&self, cell: impl Fn(usize) -> Result<&'a str>, row: &mut Row) -> Result<()> {
        let (wanted, keys, value) = match self {
            Self::Chosen { wanted, keys, value } => (wanted, keys, value),
            Self::Export { hex } => {
                row.key = interchange::read_cell(cell(0)?, *hex)?;
                row.value = interchange::read_cell(cell(1)?, *hex)?;
                if !cell(2)?.is_empty() {
                    let name = String::from_utf8(interchange::read_cell(cell(2)?, false)?);
                    row.keyspace = Some(name.context("the keyspace's name is not text")?);
                }
                let expires = Some(cell(3)?).filter(|time| !time.is_empty());
                row.expires = expires.map(interchange::read_time).transpose()?;
                return Ok(());
            }
        };
        for (part, &column) in keys.iter().enumerate() {
            let text = cell(column)?;
            ensure!(!text.trim_ascii().is_empty(), "the key, \"{}\", is empty", wanted.keys[part]);
            wanted.push_key(&mut row.key, part, text, false)?;
        }
        match value {
            Source::Nowhere => {}
            Source::Column(column) => push_cell(&mut row.value, cell(*column)?, wanted.spelling)?,
            Source::Row(fields) => {
                for (column, field) in fields.iter().enumerate() {
                    let text = cell(column)?;
                    // JSON may need six bytes for one, and some punctuation.
                    memory::reserve(&mut row.value, field.len() + 6 * text.len() + 4)?;
                    row.value.push(if column == 0 { b'{' } else { b',' });
                    row.value.extend_from_slice(field.as_bytes());
                    serde_json::to_writer(&mut row.value, text)?;
                }
                row.value.push(b'}');
            }
        }
        Ok(())
    }
}

fn find(names: &[String], wanted: &str) -> Result<Option<usize>> {
    let matching = |same: fn(&str, &str) -> bool| -> Vec<usize> {
        (0..names.len()).filter(|&column| same(&names[column], wanted)).collect()
    };
    let exact = matching(|name, wanted| name == wanted);
    let columns = if exact.is_empty() { matching(same_name) } else { exact };
    ensure!(columns.len() < 2, "the header has more than one column \"{wanted}\"");
    Ok(columns.first().copied())
}

/// If the header spells the key's column in another case than was asked for, all names
/// follow the request, so that `NAME,YEAR` stores what `name,year` does.
fn field_names(names: &[String], key_column: usize, key: &str) -> Vec<String> {
    let recase = |name: &str| match key {
        _ if names[key_column] == key => name.to_owned(),
        _ if key == key.to_lowercase() => name.to_lowercase(),
        _ if key == key.to_uppercase() => name.to_uppercase(),
        _ => name.to_owned(),
    };
    let mut taken = HashSet::new();
    let field = |(column, name): (usize, &String)| {
        let mut field = if column == key_column { key.to_owned() } else { recase(name) };
        while field.is_empty() || !taken.insert(field.clone()) {
            field = format!("{field}_{}", column + 1);
        }
        format!("{}:", serde_json::Value::from(field))
    };
    names.iter().enumerate().map(field).collect()
}
