//! Opens a file that the user says is a table.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use anyhow::{Result, bail, ensure};
use sievedb::inspect::{Store, TableFile};

use crate::foreign;

/// A file with no footer is a damaged table only if something else shows that it was one.
pub fn open(path: &Path) -> Result<TableFile> {
    let name = path.display();
    ensure!(
        path.extension().is_none_or(|extension| extension != "blob"),
        "{name} holds large values, which are read through their store; give its directory"
    );
    let table = TableFile::open(path)?;
    if !table.sections().is_empty() || is_listed(path) {
        return Ok(table);
    }
    if let Some(what) = identify(path)? {
        bail!("{name} is {what}, which is not a format that this command reads");
    }
    let mut blocks = table.blocks();
    let mut has_sound_block = false;
    while !has_sound_block && let Some(block) = blocks.next_block() {
        has_sound_block = block.damage.is_none();
    }
    drop(blocks);
    ensure!(
        has_sound_block,
        "{name} is not a sievedb table, or nothing of it is left: it has no footer and no block"
    );
    Ok(table)
}

/// Whether a store in the same directory has the file as one of its tables.
fn is_listed(path: &Path) -> bool {
    let store = Store::open(Path::new(".").join(path).with_file_name("."));
    store.ok().filter(|store| store.damage().is_none()).is_some_and(|store| {
        let shapes = store.keyspaces();
        shapes.iter().flat_map(|it| it.tables()).any(|it| it.path.file_name() == path.file_name())
    })
}

fn identify(path: &Path) -> Result<Option<&'static str>> {
    let (mut file, mut end) = (File::open(path)?, [0; 8]);
    let start = foreign::read_start(&file)?;
    if start.len() >= end.len() {
        file.seek(SeekFrom::End(-8))?;
        file.read_exact(&mut end)?;
    }
    Ok(foreign::by_end(end).or(foreign::by_start(&start)))
}
