//! What a store consists of, according to its manifest: the sum of all the edits there.

use std::collections::{BTreeMap, HashSet};

use bytes::Bytes;

use super::edit::{Change, Numbering, RunId};
use crate::base::clock::Peak;
use crate::base::codec::Damage;
use crate::base::options::KeyspaceOptions;
use crate::base::record::KeyspaceId;
use crate::env::fs::Name;
use crate::env::storage::{FIRST_SCRATCH_NUMBER, Identity};
use crate::table::meta::TableMeta;
use crate::wal::LogMeta;

pub(crate) const DEFAULT_KEYSPACE: KeyspaceId = 0;
pub(crate) const DEFAULT_NAME: &str = "default";

#[derive(Clone, Debug, Default)]
pub(crate) struct Manifest {
    pub identity: Identity,
    pub numbering: Numbering,
    pub clock: Vec<Peak>,
    /// The logs whose writes are not in tables yet, by number.
    pub logs: BTreeMap<u64, LogMeta>,
    pub keyspaces: BTreeMap<KeyspaceId, KeyspaceMeta>,
    /// Whether the latest change was [`Change::Closed`].
    pub is_closed: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct KeyspaceMeta {
    pub name: String,
    pub options: KeyspaceOptions,
    /// By run, and then by least key.
    pub tables: BTreeMap<(RunId, Bytes), TableMeta>,
}

impl Manifest {
    pub fn empty(identity: Identity) -> Self {
        let default = KeyspaceMeta { name: DEFAULT_NAME.into(), ..KeyspaceMeta::default() };
        let numbering = Numbering { next_file: 1, last_seq: 0, next_keyspace: 1, pin: 0 };
        Self {
            identity,
            numbering,
            keyspaces: [(DEFAULT_KEYSPACE, default)].into(),
            ..Self::default()
        }
    }

    pub fn tables(&self) -> impl Iterator<Item = &TableMeta> {
        self.keyspaces.values().flat_map(|keyspace| keyspace.tables.values())
    }

    /// Every file that it lists. Tables and blob files may come more than once.
    pub fn files(&self) -> impl Iterator<Item = Name> {
        let blobs = self.tables().flat_map(|it| &it.blobs).map(|it| Name::Blob(it.file));
        self.tables()
            .map(|it| Name::Table(it.number))
            .chain(blobs)
            .chain(self.logs.keys().copied().map(Name::Log))
    }

    pub fn apply(&mut self, change: Change) -> Result<(), Damage> {
        self.is_closed = matches!(change, Change::Closed);
        let mut fits = true;
        match change {
            Change::Identity(identity) => self.identity = identity,
            Change::Numbering(numbering) => self.numbering = numbering,
            Change::Clock(peaks) => self.clock = peaks,
            Change::SetLog(log) => _ = self.logs.insert(log.number, log),
            Change::RemoveLog(number) => fits = self.logs.remove(&number).is_some(),
            Change::SetKeyspace { keyspace, name, options } => {
                let keyspace = self.keyspaces.entry(keyspace).or_default();
                (keyspace.name, keyspace.options) = (name, options);
            }
            Change::DropKeyspace(id) => fits = self.keyspaces.remove(&id).is_some(),
            Change::AddTable { keyspace, run, table } => {
                let place = (run, table.span.start.clone());
                fits = self
                    .keyspaces
                    .get_mut(&keyspace)
                    .is_some_and(|it| it.tables.insert(place, table).is_none());
            }
            Change::RemoveTable { keyspace, run, start } => {
                fits = self
                    .keyspaces
                    .get_mut(&keyspace)
                    .is_some_and(|it| it.tables.remove(&(run, start)).is_some());
            }
            Change::Closed => {}
        }
        fits.then_some(()).ok_or("an edit does not fit those before it")
    }

    /// The changes that make this manifest out of nothing.
    pub fn as_changes(&self) -> impl Iterator<Item = Change> {
        let keyspaces = self.keyspaces.iter().flat_map(
            |(&keyspace, KeyspaceMeta { name, options, tables })| {
                let tables = tables.iter().map(move |(&(run, _), table)| Change::AddTable {
                    keyspace,
                    run,
                    table: table.clone(),
                });
                [Change::SetKeyspace { keyspace, name: name.clone(), options: *options }]
                    .into_iter()
                    .chain(tables)
            },
        );
        [
            Change::Identity(self.identity),
            Change::Numbering(self.numbering),
            Change::Clock(self.clock.clone()),
        ]
        .into_iter()
        .chain(self.logs.values().copied().map(Change::SetLog))
        .chain(keyspaces)
        .chain(self.is_closed.then_some(Change::Closed))
    }

    /// The changes that lead from `old` to this.
    pub fn changes_since(&self, old: &Self) -> Vec<Change> {
        let lists = |manifest: &Self, keyspace: &KeyspaceId, run: RunId, table: &TableMeta| {
            let same_place = manifest
                .keyspaces
                .get(keyspace)
                .and_then(|it| it.tables.get(&(run, table.span.start.clone())));
            same_place
                .is_some_and(|other| (other.number, &other.span) == (table.number, &table.span))
        };
        let removals = old.as_changes().filter_map(|change| match change {
            Change::SetLog(log) if !self.logs.contains_key(&log.number) => {
                Some(Change::RemoveLog(log.number))
            }
            Change::SetKeyspace { keyspace, .. } if !self.keyspaces.contains_key(&keyspace) => {
                Some(Change::DropKeyspace(keyspace))
            }
            Change::AddTable { keyspace, run, table } if !lists(self, &keyspace, run, &table) => {
                Some(Change::RemoveTable { keyspace, run, start: table.span.start })
            }
            _ => None,
        });
        let is_new = |change: &Change| match change {
            Change::AddTable { keyspace, run, table } => !lists(old, keyspace, *run, table),
            _ => true,
        };
        removals.chain(self.as_changes().filter(is_new)).collect()
    }

    fn has_distinct_files(&self) -> bool {
        let tables: HashSet<_> = self.tables().map(|it| Some(it.number)).collect();
        self.files().all(|name| matches!(name, Name::Table(_)) || !tables.contains(&name.number()))
    }

    /// Checks all that the engine takes for granted.
    pub fn check(&self) -> Result<(), Damage> {
        let Numbering { next_file, last_seq, next_keyspace, pin } = self.numbering;
        let mut names = HashSet::new();
        let is_sound = |(&id, keyspace): (&KeyspaceId, &KeyspaceMeta)| {
            let tables = keyspace.tables.iter();
            id < next_keyspace
                && names.insert(keyspace.name.clone())
                && keyspace.tables.keys().all(|(run, _)| run.number.0 < next_file)
                && tables.is_sorted_by(|(a, table), (b, next)| {
                    a.0 != b.0 || !table.span.ends_after(&next.span.start)
                })
        };
        let is_consistent = last_seq < 1 << 54
            && pin < next_file
            && next_file < FIRST_SCRATCH_NUMBER / 2
            && self.has_distinct_files()
            && self.files().all(|name| name.number() < Some(next_file))
            && self.tables().all(|table| table.max_seq() <= last_seq)
            && self.keyspaces.get(&DEFAULT_KEYSPACE).is_some_and(|it| it.name == DEFAULT_NAME)
            && self.keyspaces.iter().all(is_sound);
        is_consistent.then_some(()).ok_or("the manifest contradicts itself")
    }
}
