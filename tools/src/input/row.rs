//! A row, and how every format finds its columns and takes their cells.

use anyhow::Result;

use crate::args::Spelling;
use crate::escape;

/// The columns to take.
pub struct Wanted {
    pub key: String,
    pub value: Option<String>,
    /// Whether a row with no value column is stored whole, rather than refused.
    pub value_is_optional: bool,
}

/// Whether a column's name is the wanted one, but for letter case and spaces around it.
pub fn same_name(name: &str, wanted: &str) -> bool {
    let lower = |name| str::chars(name).flat_map(char::to_lowercase);
    lower(name.trim()).eq(lower(wanted))
}

/// Names for a message: `"id", "name"`.
pub fn list_names(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let quote = |name: &str| format!("\"{}\"", escape::brief(name.trim()));
    let names: Vec<_> = names.into_iter().take(40).map(|name| quote(name.as_ref())).collect();
    if names.is_empty() { "none".into() } else { names.join(", ") }
}

/// One row's key and value. Readers reuse its buffers.
#[derive(Default)]
pub struct Row {
    pub key: Vec<u8>,
    pub value: Vec<u8>,
}

/// Appends a cell's bytes to a key or a value.
pub fn push_cell(target: &mut Vec<u8>, cell: &str, spelling: Spelling) -> Result<()> {
    match spelling.hex {
        true => target.extend(spelling.decode(cell.trim().as_bytes())?),
        false => target.extend_from_slice(cell.as_bytes()),
    }
    Ok(())
}
