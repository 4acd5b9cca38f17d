//! Words and JSON for what `inspect` finds, where several commands show the same thing.

use std::io::{self, Write};
use std::path::Path;

use serde_json::{Value, json};
use sievedb::inspect::{KeySpan, Shape, TableInfo};
use sievedb::{Compression, Error};

use crate::args::Spelling;
use crate::output::BAD;
use crate::{escape, json, units};

/// The last part of a path.
pub fn file_name(path: &Path) -> String {
    escape::message(&path.file_name().unwrap_or_default().display())
}

pub fn compression(compression: Compression) -> String {
    format!("{compression:?}").to_lowercase()
}

/// A keyspace's settings.
pub fn settings(shape: &Shape) -> String {
    let (bits, codec) = (shape.filter_bits_per_key, compression(shape.compression));
    let text = format!("{bits} filter bits a key, compression {codec}");
    match shape.prefix_len {
        0 => text,
        len => format!("{text}, a filter on {len}-byte prefixes"),
    }
}

/// `"a" to "z"`, with the keys as `show` spells them.
pub fn span(span: &KeySpan, show: impl Fn(&[u8]) -> String) -> String {
    match (&span.end, span.last()) {
        (None, _) if span.start.is_empty() => "all keys".into(),
        (None, _) => format!("\"{}\" and all after", show(&span.start)),
        (_, Some(last)) => format!("\"{}\" to \"{}\"", show(&span.start), show(last)),
        (Some(end), None) => format!("\"{}\" to before \"{}\"", show(&span.start), show(end)),
    }
}

/// `start`, and `end`, which is outside the span, or null.
pub fn span_json(span: &KeySpan, spelling: Spelling) -> Value {
    let mut object = json!({});
    json::set_bytes(&mut object, "start", &span.start, spelling.hex);
    match &span.end {
        Some(end) => json::set_bytes(&mut object, "end", end, spelling.hex),
        None => object["end"] = Value::Null,
    }
    object
}

pub fn table_json(info: &TableInfo, spelling: Spelling) -> Value {
    json!({
        "number": info.number,
        "bytes": info.bytes,
        "is_piece": info.is_piece,
        "blob_bytes": info.blob_bytes,
        "span": span_json(&info.span, spelling),
        "entries": info.entries,
        "keys": info.keys,
        "tombstones": info.tombstones,
        "range_tombstones": info.range_tombstones,
        "expiry": info.expiry.as_ref().map(|times| [*times.start(), *times.end()].map(units::time)),
        "filter_bytes": info.filter_bytes,
        "index_bytes": info.index_bytes,
    })
}

pub fn damage_json(damage: &Error) -> Value {
    let (path, offset) = match damage {
        Error::Corrupt { path, offset, .. } => (Some(path), Some(offset)),
        Error::Io { path, .. } | Error::UnsupportedVersion { path, .. } => (Some(path), None),
        _ => (None, None),
    };
    json!({ "file": path.map(|path| path.to_string_lossy()), "offset": offset, "message": damage.to_string() })
}

pub fn damage_list_json(damage: &[Error]) -> Value {
    damage.iter().map(damage_json).collect()
}

pub fn write_damage(out: &mut dyn Write, damage: &[Error]) -> io::Result<()> {
    damage
        .iter()
        .try_for_each(|error| writeln!(out, "{BAD}DAMAGED{BAD:#} {}", escape::message(error)))
}

/// A keyspace's name and settings.
pub fn keyspace_json(shape: &Shape) -> Value {
    json!({
        "name": shape.name,
        "id": shape.id,
        "bits_per_key": shape.filter_bits_per_key,
        "compression": compression(shape.compression),
        "prefix_len": shape.prefix_len,
    })
}
