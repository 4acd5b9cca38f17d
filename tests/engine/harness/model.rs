//! What the store should hold: a `BTreeMap` for each keyspace, and the commits that a crash may undo.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::ops::RangeBounds;
use std::sync::Arc;

use sievedb::{Bytes, Db};

use super::ops::{Bounds, Change, EVERYTHING, KEYSPACES, Move, Read, Space, Write, prepended};

pub type Row = (Bytes, Bytes);

/// Each key's value, and the second at which it expires.
type Map = BTreeMap<Bytes, (Bytes, u64)>;

#[derive(Clone, Debug)]
pub enum Commit {
    Writes {
        now: u64,
        writes: Vec<Write>,
    },
    Create(Space),
    Drop(Space),
    /// The clock was seen at this time, so what had expired by then stays gone.
    ClockPeak(u64),
}

#[derive(Clone)]
pub struct State([Option<Arc<Map>>; KEYSPACES.len()]);

impl State {
    pub fn apply(&mut self, commit: &Commit) {
        match commit {
            Commit::Writes { now, writes } => {
                writes.iter().for_each(|write| self.write(write, *now))
            }
            Commit::Create(space) => _ = self.0[*space].get_or_insert_default(),
            Commit::ClockPeak(time) => {
                for map in self.0.iter_mut().flatten() {
                    Arc::make_mut(map).retain(|_, (_, expiry)| *time < *expiry);
                }
            }
            Commit::Drop(space) => self.0[*space] = None,
        }
    }

    pub fn write(&mut self, write: &Write, now: u64) {
        let map = Arc::make_mut(self.0[write.space].as_mut().expect("the keyspace exists"));
        match write.change.clone() {
            Change::Insert(key, value) => _ = map.insert(key, (value, u64::MAX)),
            Change::InsertFor { key, value, seconds } => {
                _ = map.insert(key, (value, now + seconds))
            }
            Change::Replace(key, value) => {
                let expiry = map.get(&key).map(|old| old.1).filter(|&expiry| now < expiry);
                map.insert(key, (value, expiry.unwrap_or(u64::MAX)));
            }
            Change::Prepend(key, prefix) => {
                let old = map.get(&key).filter(|old| now < old.1);
                let new = prepended(&prefix, old.map(|old| &old.0[..]));
                map.insert(key, (new, old.map_or(u64::MAX, |old| old.1)));
            }
            Change::Remove(key) => _ = map.remove(&key),
            Change::RemoveRange(bounds) => map.retain(|key, _| !bounds.contains(key)),
        }
    }

    pub fn rows(&self, space: Space, now: u64) -> Rows {
        let map = self.0[space].clone().expect("the keyspace exists");
        Rows { map, now, bounds: EVERYTHING }
    }

    pub fn contents(&self, now: u64) -> Contents {
        let spaces = (0..KEYSPACES.len()).filter(|&space| self.0[space].is_some());
        let rows = |space| self.rows(space, now).visible(&EVERYTHING).collect();
        spaces.map(|space| (KEYSPACES[space].to_owned(), rows(space))).collect()
    }
}

/// All the rows of each keyspace.
pub type Contents = BTreeMap<String, Vec<Row>>;

/// Scans the whole store, and makes sure that gets agree.
pub fn contents(db: &Db) -> sievedb::Result<Contents> {
    let mut contents = Contents::new();
    for name in db.keyspace_names()? {
        let keyspace = db.keyspace(&name)?;
        let rows: Vec<Row> = keyspace.iter().collect::<Result<_, _>>()?;
        for (key, value) in &rows {
            assert_eq!(keyspace.get(key)?.as_ref(), Some(value), "get and scan differ on {key:?}");
        }
        let keys: Vec<Bytes> = keyspace.iter().keys().collect::<Result<_, _>>()?;
        assert!(keys.iter().eq(rows.iter().map(|row| &row.0)), "a scan of keys alone differs");
        contents.insert(name, rows);
    }
    Ok(contents)
}

/// Bounds that `BTreeMap::range` would panic on, or find nothing in.
fn is_inverted(bounds: &Bounds) -> bool {
    match bounds {
        (Included(start), Included(end)) => start > end,
        (Included(start) | Excluded(start), Included(end) | Excluded(end)) => start >= end,
        _ => false,
    }
}

/// A part of one keyspace at one moment. As an iterator, it shrinks from both ends.
#[derive(Clone)]
pub struct Rows {
    map: Arc<Map>,
    now: u64,
    bounds: Bounds,
}

/// What a read returned: a row or nothing, for each key asked for or step taken.
pub type Answer = Vec<Option<Row>>;

impl Rows {
    pub fn within(self, bounds: Bounds) -> Self {
        Self { bounds, ..self }
    }

    fn visible(&self, bounds: &Bounds) -> impl DoubleEndedIterator<Item = Row> + use<'_> {
        let range = (!is_inverted(bounds)).then(|| self.map.range(bounds.clone()));
        let live = range.into_iter().flatten().filter(|(_, (_, expiry))| self.now < *expiry);
        live.map(|(key, (value, _))| (key.clone(), value.clone()))
    }

    pub fn get(&self, key: &Bytes) -> Option<Bytes> {
        self.map.get(key).filter(|(_, expiry)| self.now < *expiry).map(|(value, _)| value.clone())
    }

    pub fn take(&mut self, backwards: bool) -> Option<Row> {
        let mut rows = self.visible(&self.bounds);
        let row = if backwards { rows.next_back() } else { rows.next() }?;
        drop(rows);
        *if backwards { &mut self.bounds.1 } else { &mut self.bounds.0 } = Excluded(row.0.clone());
        Some(row)
    }

    pub fn answer(self, read: &Read) -> Answer {
        let row = |key: &Bytes| Some((key.clone(), self.get(key)?));
        match read {
            Read::Get(key) => vec![row(key)],
            Read::ContainsKey(key) => vec![row(key).map(|(key, _)| (key, Bytes::new()))],
            Read::GetMany(keys) => keys.iter().map(row).collect(),
            Read::Scan(span, walk) => {
                let mut rows = self.within(span.bounds());
                walk.backwards().map(|backwards| rows.take(backwards)).collect()
            }
            Read::Roam(span, moves) => {
                let mut cursor = Cursor::new(self.within(span.bounds()));
                moves.iter().map(|step| cursor.go(step)).collect()
            }
        }
    }
}

pub struct Cursor {
    rows: Rows,
    position: Position,
}

enum Position {
    New,
    BeforeFirst,
    At(Bytes),
    AfterLast,
}

impl Cursor {
    pub fn new(rows: Rows) -> Self {
        Self { rows, position: Position::New }
    }

    pub fn go(&mut self, step: &Move) -> Option<Row> {
        let (backwards, from) = match (step, &self.position) {
            (Move::Next, Position::AfterLast) | (Move::Prev, Position::BeforeFirst) => return None,
            (Move::Next, Position::At(key)) => (false, Excluded(key.clone())),
            (Move::Prev, Position::At(key)) => (true, Excluded(key.clone())),
            (Move::First | Move::Next, _) => (false, Unbounded),
            (Move::Last | Move::Prev, _) => (true, Unbounded),
            (Move::Seek(key), _) => (false, Included(key.clone())),
            (Move::SeekBack(key), _) => (true, Included(key.clone())),
        };
        let in_bounds = |row: &Row| self.rows.bounds.contains(&row.0);
        let (row, off_the_end) = if backwards {
            (self.rows.visible(&(Unbounded, from)).rfind(in_bounds), Position::BeforeFirst)
        } else {
            (self.rows.visible(&(from, Unbounded)).find(in_bounds), Position::AfterLast)
        };
        self.position = row.clone().map_or(off_the_end, |(key, _)| Position::At(key));
        row
    }
}

/// The states that a crash may leave: `base` and then any prefix of `commits`.
#[derive(Clone)]
pub struct History {
    base: State,
    commits: Vec<Commit>,
    /// How many of `commits` have been acknowledged as durable.
    durable: usize,
    last_failed: bool,
    /// The state after every commit that succeeded.
    pub current: State,
}

impl History {
    pub fn new() -> Self {
        Self::after(State([Some(Arc::default()), None, None]))
    }

    pub fn after(base: State) -> Self {
        Self { current: base.clone(), base, commits: Vec::new(), durable: 0, last_failed: false }
    }

    /// Records a commit, which a crash may keep even if it reported failure.
    pub fn record(&mut self, commit: Commit, succeeded: bool) {
        if succeeded {
            self.current.apply(&commit);
        }
        self.commits.push(commit);
        self.last_failed = !succeeded;
    }

    /// After a failure, reads show all of the failed commit or none of it.
    pub fn settle(&mut self, found: &Contents, now: u64) {
        let shows = *found != self.current.contents(now);
        if let Some(last) = self.commits.last().filter(|_| shows && self.last_failed) {
            self.current.apply(last);
            self.last_failed = false;
        }
        assert_same(found, &self.current.contents(now));
    }

    /// A store that goes on without a failed commit must never bring it back.
    pub fn forget_failed_commit(&mut self) {
        if std::mem::take(&mut self.last_failed) {
            self.commits.pop();
        }
    }

    /// What a kill may leave: only the latest commit is in doubt.
    pub fn without_power_cuts(&self) -> Self {
        let mut history = Self { durable: self.commits.len().saturating_sub(1), ..self.clone() };
        history.hold_to_promises();
        history
    }

    pub fn mark_durable(&mut self) {
        self.durable = self.commits.len();
    }

    /// From now on, no crash may undo the commits that were marked durable.
    /// Returns whether there were any new ones.
    pub fn hold_to_promises(&mut self) -> bool {
        self.commits.drain(..self.durable).for_each(|commit| self.base.apply(&commit));
        std::mem::take(&mut self.durable) > 0
    }

    /// The prefix rule: `found` must be the state after some whole number of the commits.
    /// Forgets the later ones.
    pub fn rewind_to(&mut self, found: &Contents, now: u64) {
        for kept in (0..=self.commits.len()).rev() {
            let mut state = self.base.clone();
            self.commits[..kept].iter().for_each(|commit| state.apply(commit));
            if state.contents(now) == *found {
                self.commits.truncate(kept);
                (self.current, self.last_failed) = (state, false);
                return;
            }
        }
        panic!(
            "lost or invented data: the store matches no prefix of the {} commits in doubt\n\
             against the first: {}\nagainst the last: {}",
            self.commits.len(),
            difference(found, &self.base.contents(now)),
            difference(found, &self.current.contents(now)),
        );
    }
}

pub fn assert_same(found: &Contents, expected: &Contents) {
    assert!(found == expected, "lost or invented data: {}", difference(found, expected));
}

fn difference(found: &Contents, expected: &Contents) -> String {
    if !found.keys().eq(expected.keys()) {
        return format!("keyspaces {:?}, expected {:?}", found.keys(), expected.keys());
    }
    let first_only_in = |these: &Contents, those: &Contents| {
        these.iter().find_map(|(name, rows)| {
            rows.iter().find(|row| !those[name].contains(row)).map(|row| format!("{name} {row:?}"))
        })
    };
    let (extra, missing) = (first_only_in(found, expected), first_only_in(expected, found));
    format!(
        "extra {:.200}, missing {:.200}",
        extra.unwrap_or_default(),
        missing.unwrap_or_default()
    )
}
