//! The files that the timed commands read, other than those that an earlier command writes.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::data::{Data, Scratch, absent, present};
use crate::random::{Rng, mix};

const LISTED_KEYS: usize = 1_000;
/// A file that pyarrow wrote, with Bloom filters.
const PARQUET: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../../tools/tests/cli/data/pyarrow.parquet");

/// Makes the input called `name` in `dir`, unless it is there or no input has that name.
pub fn make(dir: &Path, name: &str, data: &Data) -> Result<()> {
    let (path, export) = (dir.join(name), dir.join("export.jsonl"));
    if path.exists() {
        return Ok(());
    }
    let made = match name {
        "present.txt" => key_list(&path, data, present),
        "absent.txt" => key_list(&path, data, absent),
        "large.bin" => write(&path, (0..1 << 17).map(|word| Ok(mix(word).to_le_bytes()))),
        "dump.ldb" => ldb_dump(&path, data),
        "array.json" => json_array(&path, &export),
        "export.jsonl.gz" => gzip(&export),
        "filters.parquet" => fs::copy(PARQUET, path).map(drop).context(PARQUET),
        _ => Ok(()),
    };
    made.with_context(|| format!("cannot make {name}"))
}

pub fn hex(bytes: &[u8]) -> String {
    let digit = |nibble: u8| char::from(b"0123456789ABCDEF"[usize::from(nibble)]);
    bytes.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]).collect()
}

fn write(path: &Path, pieces: impl Iterator<Item = Result<impl AsRef<[u8]>>>) -> Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    for piece in pieces {
        file.write_all(piece?.as_ref())?;
    }
    Ok(file.flush()?)
}

fn key_list(path: &Path, data: &Data, slot: fn(u64) -> u64) -> Result<()> {
    let (mut rng, mut buffer) = (Rng::new("listed"), Scratch::default());
    let line = |_| Ok(hex(data.key(slot(rng.below(data.len)), &mut buffer)) + "\n");
    write(path, (0..LISTED_KEYS).map(line))
}

/// The records as `ldb dump --hex` would print them.
fn ldb_dump(path: &Path, data: &Data) -> Result<()> {
    let mut buffer = Scratch::default();
    let lines = data.sorted().into_iter().map(|index| {
        let (key, value) = data.record(index, 0, &mut buffer);
        format!("0x{} ==> 0x{}\n", hex(key), hex(value))
    });
    write(path, lines.chain([format!("Keys in range: {}\n", data.len)]).map(Ok))
}

/// The objects of an export, as one array.
fn json_array(path: &Path, export: &Path) -> Result<()> {
    let lines = BufReader::new(File::open(export)?).lines().enumerate();
    let elements =
        lines.map(|(at, line)| Ok(format!("{}{}", if at == 0 { '[' } else { ',' }, line?)));
    write(path, elements.chain([Ok("]".to_owned())]))
}

fn gzip(path: &Path) -> Result<()> {
    let status = Command::new("gzip").args(["--fast", "--keep"]).arg(path).status()?;
    ensure!(status.success(), "gzip: {status}");
    Ok(())
}
