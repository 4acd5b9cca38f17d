//! Stores chunks of rows, and counts the keys that come twice.

use std::time::Duration;

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use sievedb::filter::{Filter, SplitBlock};
use sievedb::{Db, Keyspace, Snapshot, inspect};

use super::chunk::{Chunk, Stretch};
use super::report::Report;
use crate::args::Spelling;
use crate::settings::Settings;

/// The filter of keys seen is sized for this many. More only make it wrong more often.
const EXPECTED_KEYS: u64 = 10_000_000;

/// How to store rows, where they do not say so themselves.
#[derive(Clone, Copy)]
pub struct Choices<'a> {
    pub keyspace: &'a str,
    /// These also win over the settings that an export declares.
    pub settings: Settings,
    pub ttl: Option<Duration>,
    pub spelling: Spelling,
}

/// A keyspace that the load has met.
struct Destination {
    keyspace: Keyspace,
    /// If it had keys before, this load's own are those after this sequence number.
    /// The snapshot keeps compaction from dropping their numbers.
    before: Option<(u64, Snapshot)>,
}

impl Destination {
    fn has_loaded(&self, key: &[u8]) -> Result<bool> {
        let Some((before, _)) = self.before else { return Ok(self.keyspace.contains_key(key)?) };
        Ok(inspect::explain(&self.keyspace, key)?.version.is_some_and(|it| it.sequence > before))
    }
}

pub struct Loader<'a> {
    db: &'a Db,
    choices: Choices<'a>,
    destinations: Vec<Destination>,
    /// Each keyspace's place among them.
    places: HashMap<String, usize>,
    /// The keys so far. Only one that passes has to be looked up in the store.
    seen: SplitBlock,
}

impl<'a> Loader<'a> {
    pub fn new(db: &'a Db, choices: Choices<'a>) -> Result<Self> {
        let seen = SplitBlock::new(EXPECTED_KEYS, 0.01)?;
        Ok(Self { db, choices, destinations: Vec::new(), places: HashMap::default(), seen })
    }

    /// Opens a stretch's keyspace, and returns its place.
    fn open(&mut self, stretch: &Stretch) -> Result<usize> {
        let name = stretch.keyspace.as_deref().unwrap_or(self.choices.keyspace);
        let known = self.places.get(name).copied();
        if let (Some(place), None) = (known, stretch.settings) {
            return Ok(place);
        }
        let settings = self.choices.settings.or(stretch.settings.unwrap_or_default());
        let keyspace = settings.apply(self.db, name)?;
        if known.is_none() {
            let had_keys = keyspace.iter().keys().next().transpose()?.is_some();
            let before = had_keys.then(|| (inspect::last_sequence(self.db), self.db.snapshot()));
            self.places.insert(name.into(), self.destinations.len());
            self.destinations.push(Destination { keyspace, before });
        }
        Ok(self.places[name])
    }

    pub fn store(&mut self, chunk: &Chunk, report: &mut Report) -> Result<()> {
        let places: Vec<_> =
            chunk.stretches.iter().map(|it| self.open(it)).collect::<Result<_>>()?;
        let repeats = self.find_repeats(chunk, &places)?;
        let mut batch = self.db.batch();
        for entry in chunk.entries() {
            let keyspace = &self.destinations[places[entry.stretch]].keyspace;
            match (entry.expires, self.choices.ttl) {
                (Some(time), _) => batch.insert_until(keyspace, entry.key, entry.value, time),
                (None, Some(ttl)) => batch.insert_with_ttl(keyspace, entry.key, entry.value, ttl),
                (None, None) => batch.insert(keyspace, entry.key, entry.value),
            }
        }
        batch.commit()?;
        for (entry, is_repeat) in chunk.entries().zip(repeats) {
            report.count(entry.line, entry.expires);
            if is_repeat {
                report.count_repeat(entry.key, entry.line, self.choices.spelling);
            }
        }
        Ok(())
    }

    /// Whether each row has the keyspace and the key of an earlier one.
    fn find_repeats(&mut self, chunk: &Chunk, places: &[usize]) -> Result<Vec<bool>> {
        let hashes: Vec<_> =
            chunk.entries().map(|it| self.seen.hash(it.key) ^ places[it.stretch] as u64).collect();
        let mut repeats = vec![false; hashes.len()];
        self.seen.contains_hashes(&hashes, &mut repeats);
        let mut here = HashSet::with_capacity_and_hasher(hashes.len(), Default::default());
        for ((entry, hash), is_repeat) in chunk.entries().zip(hashes).zip(&mut repeats) {
            self.seen.insert_hash(hash);
            let place = places[entry.stretch];
            *is_repeat = !here.insert((place, entry.key))
                || (*is_repeat && self.destinations[place].has_loaded(entry.key)?);
        }
        Ok(repeats)
    }
}
