//! Everything that a workload can ask for. Any subsequence of a workload is a workload too: an
//! operation on something that is not there does nothing. That is what lets failures shrink.

use std::ops::{Bound, RangeBounds};

use sievedb::{Bytes, Durability};

use super::config::Config;

/// The names are those in the frozen store of format version 1.
pub const KEYSPACES: [&str; 3] = ["default", "other", "empty"];

/// An index into [`KEYSPACES`].
pub type Space = usize;

/// How many snapshots, transactions, iterators and cursors may be alive, of each.
pub const SLOTS: usize = 3;

pub type Bounds = (Bound<Bytes>, Bound<Bytes>);

pub const EVERYTHING: Bounds = (Bound::Unbounded, Bound::Unbounded);

#[derive(Clone, Debug)]
pub enum Op {
    Write(Write),
    Batch(Vec<Write>, Option<Durability>),
    /// Batches that are all under way as futures before any is awaited.
    Futures(Vec<Vec<Write>>),
    /// Puts something before the value, or removes the key if given nothing.
    Update(Space, Bytes, Option<Bytes>),
    CompareAndSwap {
        space: Space,
        key: Bytes,
        guess_right: bool,
        new: Option<Bytes>,
    },
    Ingest(Space, Vec<(Bytes, Bytes)>),
    /// The same rows into every keyspace, all or nothing.
    IngestEverywhere(Vec<(Bytes, Bytes)>),
    CreateKeyspace(Space, Config),
    /// Renames the keyspace, and then gives it its name back.
    Rename(Space),
    ClearKeyspace(Space),
    DropKeyspace(Space),

    Read(Source, Space, Read),
    OpenIter {
        slot: usize,
        source: Source,
        space: Space,
        span: Span,
    },
    Advance {
        slot: usize,
        walk: Walk,
    },
    OpenCursor {
        slot: usize,
        source: Source,
        space: Space,
        span: Option<Span>,
    },
    Move {
        slot: usize,
        moves: Vec<Move>,
    },
    Snapshot(usize),
    OpenReadOnly,
    CatchUp,
    /// Starts to watch the first keyspace, or checks all that was seen since.
    Watch,
    /// Drops whatever is in this slot, and the read-only handle.
    Release(usize),

    Begin(usize),
    Stage(usize, Write),
    /// Stages writes after a savepoint, and rolls them back.
    Undo(usize, Vec<Write>),
    Commit(usize),

    AdvanceClock {
        seconds: u64,
    },
    /// Sets the clock back, while the store is open or between a close and an open.
    SetClockBack {
        seconds: u64,
        while_closed: bool,
    },
    /// This many threads each add one to the key a few times, all at once.
    Contend(Space, Bytes, u64),
    Step,
    Tick,
    Sync,
    Flush,
    Compact,
    CompactRange(Space, Bounds),
    WaitIdle,
    Checkpoint,
    Restart(Exit, Config),
    /// Starts over from the store that release 0.1 left when it was killed.
    Upgrade,
}

#[derive(Clone, Debug)]
pub struct Write {
    pub space: Space,
    pub change: Change,
}

#[derive(Clone, Debug)]
pub enum Change {
    Insert(Bytes, Bytes),
    InsertFor {
        key: Bytes,
        value: Bytes,
        seconds: u64,
    },
    /// Sets a value, and keeps the key's expiry. Only updates and swaps do this.
    Replace(Bytes, Bytes),
    /// A blind update, which puts these bytes before the start of the value.
    Prepend(Bytes, Bytes),
    Remove(Bytes),
    RemoveRange(Bounds),
}

#[derive(Clone, Copy, Debug)]
pub enum Source {
    Live,
    Snapshot(usize),
    Transaction(usize),
    ReadOnly,
}

#[derive(Clone, Debug)]
pub enum Read {
    Get(Bytes),
    ContainsKey(Bytes),
    GetMany(Vec<Bytes>),
    Scan(Span, Walk),
    Roam(Span, Vec<Move>),
}

#[derive(Clone, Debug)]
pub enum Span {
    Range(Bounds),
    Prefix(Bytes),
}

/// Steps of a double-ended iterator. Each bit of `ends`, in rotation, picks an end.
#[derive(Clone, Copy, Debug)]
pub struct Walk {
    pub steps: u32,
    pub ends: u32,
}

#[derive(Clone, Debug)]
pub enum Move {
    First,
    Last,
    Seek(Bytes),
    SeekBack(Bytes),
    Next,
    Prev,
}

#[derive(Clone, Copy, Debug)]
pub enum Exit {
    Close,
    Drop,
    Kill,
    PowerCut(u64),
}

impl Walk {
    /// For each step, whether it is taken from the back.
    pub fn backwards(self) -> impl Iterator<Item = bool> {
        (0..self.steps).map(move |step| self.ends.rotate_right(step) & 1 == 1)
    }
}

impl Span {
    pub fn bounds(&self) -> Bounds {
        match self {
            Self::Range(bounds) => bounds.clone(),
            Self::Prefix(prefix) => {
                let end = prefix
                    .iter()
                    .rposition(|&byte| byte < 0xFF)
                    .map(|last| Bytes::from([&prefix[..last], &[prefix[last] + 1]].concat()));
                (Bound::Included(prefix.clone()), end.map_or(Bound::Unbounded, Bound::Excluded))
            }
        }
    }
}

pub fn prepended(prefix: &[u8], old: Option<&[u8]>) -> Bytes {
    let old = old.unwrap_or_default();
    [prefix, &old[..old.len().min(20)]].concat().into()
}

pub fn point(key: &Bytes) -> Bounds {
    (Bound::Included(key.clone()), Bound::Included(key.clone()))
}

/// Whether some key could lie within both.
pub fn overlap(a: &Bounds, b: &Bounds) -> bool {
    let least = |bounds: &Bounds| match &bounds.0 {
        Bound::Included(key) => key.clone(),
        Bound::Excluded(key) => [&key[..], &[0]].concat().into(),
        Bound::Unbounded => Bytes::new(),
    };
    let candidate = least(a).max(least(b));
    a.contains(&candidate) && b.contains(&candidate)
}

impl Change {
    /// Whether it removes a range that can hold no key.
    pub fn is_void(&self) -> bool {
        !overlap(&self.bounds(), &self.bounds())
    }

    pub fn bounds(&self) -> Bounds {
        match self {
            Self::Insert(key, _)
            | Self::Replace(key, _)
            | Self::Prepend(key, _)
            | Self::InsertFor { key, .. }
            | Self::Remove(key) => point(key),
            Self::RemoveRange(bounds) => bounds.clone(),
        }
    }
}

impl Read {
    /// All that the read could have looked at.
    pub fn footprint(&self) -> Vec<Bounds> {
        match self {
            Self::Get(key) | Self::ContainsKey(key) => vec![point(key)],
            Self::GetMany(keys) => keys.iter().map(point).collect(),
            Self::Scan(span, _) | Self::Roam(span, _) => vec![span.bounds()],
        }
    }
}
