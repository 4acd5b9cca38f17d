//! Works out what a damaged or missing manifest said.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::log::LogFile;
use super::table::TableFile;
use crate::base::error::Result;
use crate::base::hash::HashSeed;
use crate::base::record::KeyspaceId;
use crate::env::fs::{Dir, Name};
use crate::env::storage::Identity;
use crate::table::footer::Footer;
use crate::table::meta::TableMeta;
use crate::table::properties::TableStats;
use crate::version::manifest::{DEFAULT_KEYSPACE, KeyspaceMeta, Manifest};
use crate::version::manifest_file::ManifestFile;
use crate::version::{LAST_LEVEL, RunId};
use crate::wal::LogMeta;

/// Stands for the keyspace of tables that can no longer say which is theirs.
const UNKNOWN_KEYSPACE: KeyspaceId = KeyspaceId::MAX;

/// What a table says of itself.
struct Witness {
    meta: TableMeta,
    keyspace: Option<KeyspaceId>,
    level: u8,
}

impl Witness {
    /// Damage to a table's number may turn it into another table's, and then all else differs.
    fn may_be(&self, listed: &TableMeta) -> bool {
        self.keyspace.is_none()
            || self.meta.footer_checksum == listed.footer_checksum
            || (self.meta.size, &self.meta.stats) == (listed.size, &listed.stats)
    }
}

/// The name for a keyspace of which only the id is left.
pub(super) fn recovered_name(id: KeyspaceId) -> String {
    if id == UNKNOWN_KEYSPACE { "recovered-unknown".into() } else { format!("recovered-{id}") }
}

/// Returns a manifest, and whether the order of its tables is a guess.
pub(super) fn guess_manifest(dir: &Dir) -> Result<(Manifest, bool)> {
    let listing = dir.list()?;
    let (mut tables, mut logs, mut store_id) = (BTreeMap::new(), BTreeMap::new(), None);
    let mut seed = HashSeed::default();
    for &name in &listing.ours {
        match name {
            Name::Table(number) => {
                let file = TableFile::open(dir.join(name)).ok();
                store_id = store_id
                    .or(file.as_ref().and_then(|file| Some(file.footer.as_ref()?.store_id)));
                seed = file
                    .as_ref()
                    .and_then(|file| file.properties.as_ref())
                    .map_or(seed, |it| it.seed);
                tables.insert(number, witness(number, file));
            }
            Name::Log(number) => {
                store_id =
                    store_id.or(LogFile::open(dir.join(name)).ok().map(|log| log.store_id()));
                logs.insert(number, LogMeta { number, sealed_len: None });
            }
            _ => {}
        }
    }
    let identity = Identity { store_id: store_id.unwrap_or(0), seed };

    // Most damage leaves the lists readable. If the files bear them out, only they are used.
    let is_borne_out = |manifest: &Manifest| {
        manifest.files().all(|name| matches!(name, Name::Blob(_)) || listing.has(name))
            && manifest.tables().all(|table| tables[&table.number].may_be(table))
    };
    if let Some(mut manifest) = ManifestFile::read_unchecked(dir).filter(is_borne_out) {
        for table in manifest.keyspaces.values_mut().flat_map(|it| it.tables.values_mut()) {
            let witness = &tables[&table.number];
            if witness.keyspace.is_some() {
                let whole = &witness.meta.span;
                let piece = Some(table.span.intersection(whole))
                    .filter(|it| table.is_piece() && !it.is_empty());
                *table = TableMeta { span: piece.unwrap_or(whole.clone()), ..witness.meta.clone() };
            }
        }
        manifest.logs.values_mut().for_each(|log| log.sealed_len = None);
        if manifest.check().is_ok() {
            return Ok((Manifest { identity, ..manifest }, false));
        }
    }
    let mut manifest = Manifest { logs, ..Manifest::empty(identity) };
    arrange(tables.into_values().collect(), &mut manifest.keyspaces);
    Ok((manifest, true))
}

fn witness(number: u64, file: Option<TableFile>) -> Witness {
    if let Some(TableFile { footer: Some(footer), properties: Some(properties), .. }) = file {
        let meta = TableMeta { number, ..TableMeta::describe(&footer, properties.stats) };
        return Witness { meta, keyspace: Some(properties.keyspace), level: properties.level };
    }
    let meta = TableMeta::describe(&Footer { number, ..Footer::default() }, TableStats::default());
    Witness { meta, keyspace: None, level: LAST_LEVEL }
}

/// Makes each table a run: higher levels first, and within a level the later written.
fn arrange(tables: Vec<Witness>, keyspaces: &mut BTreeMap<KeyspaceId, KeyspaceMeta>) {
    let has_others = tables.iter().any(|table| table.keyspace > Some(DEFAULT_KEYSPACE));
    for Witness { meta, keyspace, level } in tables {
        let id = keyspace.unwrap_or(if has_others { UNKNOWN_KEYSPACE } else { DEFAULT_KEYSPACE });
        let new = || KeyspaceMeta { name: recovered_name(id), ..KeyspaceMeta::default() };
        let place = (RunId { level, number: Reverse(meta.number) }, meta.stats.span.start.clone());
        keyspaces.entry(id).or_insert_with(new).tables.insert(place, meta);
    }
}
