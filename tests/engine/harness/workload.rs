//! Makes up workloads from seeds.
//!
//! Each seed turns a random part of the operations off and others up, since a fault often needs
//! one thing to happen many times with another never getting in its way.

use std::collections::BTreeMap;
use std::ops::{Bound, Range};

use fastrand::Rng;
use sievedb::{Bytes, Durability, MAX_KEY_LEN};

use super::config::{Config, pick};
use super::ops::*;

#[derive(Clone)]
pub struct Workload {
    pub config: Config,
    pub ops: Vec<Op>,
}

impl Workload {
    /// Long and rich in reads, under any options.
    pub fn for_model(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let config = Config {
            durability: pick(&mut rng, &[Durability::Synced, Durability::Buffered]),
            threads: seed % 8 == 7,
            memtable_bytes: pick(&mut rng, &[2 << 10, 8 << 10, 16 << 10, 32 << 10, 1 << 20]),
            ..Config::TINY
        };
        Generator::new(rng, config, false).workload(2000, seed % 5 == 4)
    }

    /// Short and rich in I/O, and the same calls every time that it runs. Odd seeds are buffered.
    pub fn for_crashes(seed: u64) -> Self {
        Self::short(seed, 60, false)
    }

    /// The same, from a store of format version 1. That store is large, so less is done to it.
    pub fn for_crashes_in_an_upgrade(seed: u64) -> Self {
        Self::short(seed, 10, true)
    }

    fn short(seed: u64, len: usize, upgrades: bool) -> Self {
        let config = if seed % 2 == 1 { Config::TINY.buffered() } else { Config::TINY };
        Generator::new(Rng::with_seed(seed), config, true).workload(len, upgrades)
    }
}

type Make = fn(&mut Generator) -> Op;

/// Each kind of operation, with its weight in the model test and in the crash simulation.
const MIX: &[(u32, u32, Make)] = &[
    (300, 100, |g| Op::Write(g.write())),
    (80, 100, Generator::batch),
    (30, 10, Generator::enqueue),
    (30, 10, Generator::dequeue),
    (60, 0, Generator::peek),
    (8, 12, |g| Op::Write(g.remove_range())),
    (15, 10, |g| Op::Update(g.space(), g.key(), g.maybe(Generator::value))),
    (15, 10, |g| {
        let (space, key, guess_right) = (g.space(), g.key(), g.rng.bool());
        Op::CompareAndSwap { space, key, guess_right, new: g.maybe(Generator::value) }
    }),
    (4, 12, |g| Op::Ingest(g.space(), g.rows())),
    (1, 5, |g| Op::IngestEverywhere(g.rows())),
    (10, 0, |g| Op::Futures(g.several(8, |g| g.several(8, Generator::any_write)))),
    (0, 8, |g| Op::Futures(vec![g.several(8, Generator::any_write)])),
    (2, 0, |g| Op::Rename(g.rng.usize(1..KEYSPACES.len()))),
    (3, 6, |g| Op::CompactRange(g.space(), g.bounds())),
    (15, 6, |_| Op::CatchUp),
    (10, 4, |_| Op::Watch),
    (6, 15, |g| Op::CreateKeyspace(g.rng.usize(1..KEYSPACES.len()), g.config.vary(&mut g.rng))),
    (1, 5, |g| Op::ClearKeyspace(g.space())),
    (1, 6, |g| Op::DropKeyspace(g.rng.usize(1..KEYSPACES.len()))),
    (200, 10, |g| Op::Read(g.source(), g.space(), Read::Get(g.probe()))),
    (20, 2, |g| Op::Read(g.source(), g.space(), Read::ContainsKey(g.probe()))),
    (25, 5, |g| Op::Read(g.source(), g.space(), Read::GetMany(g.several(70, Generator::probe)))),
    (80, 10, |g| Op::Read(g.source(), g.space(), Read::Scan(g.span(), g.walk()))),
    (12, 4, |g| Op::OpenIter {
        slot: g.slot(),
        source: g.source(),
        space: g.space(),
        span: g.span(),
    }),
    (40, 6, |g| Op::Advance { slot: g.slot(), walk: Walk { steps: g.rng.u32(1..6), ..g.walk() } }),
    (12, 3, |g| {
        let span = g.maybe(Generator::span);
        Op::OpenCursor { slot: g.slot(), source: g.source(), space: g.space(), span }
    }),
    (50, 5, |g| Op::Move { slot: g.slot(), moves: g.several(12, Generator::cursor_move) }),
    (12, 6, |g| Op::Snapshot(g.slot())),
    (4, 4, |_| Op::OpenReadOnly),
    (8, 5, |g| Op::Release(g.slot())),
    (100, 50, Generator::transact),
    (10, 10, |g| Op::AdvanceClock { seconds: g.rng.u64(1..5) }),
    (1, 0, |_| Op::AdvanceClock { seconds: YEAR }),
    (4, 0, |g| Op::SetClockBack {
        seconds: pick(&mut g.rng, &[1, 3, 10, YEAR]),
        while_closed: g.rng.u8(..4) == 0,
    }),
    (1, 0, |g| Op::Contend(g.space(), g.key(), g.rng.u64(2..6))),
    (50, 80, |_| Op::Step),
    (4, 8, |_| Op::Tick),
    (4, 10, |_| Op::Sync),
    (6, 15, |_| Op::Flush),
    (1, 5, |_| Op::Compact),
    (2, 5, |_| Op::WaitIdle),
    (1, 6, |_| Op::Checkpoint),
    (3, 15, Generator::restart),
];

struct Generator {
    rng: Rng,
    config: Config,
    for_crashes: bool,
    keys: Vec<Bytes>,
    /// Stamped into values, so that a stale one cannot pass for a fresh one.
    values_made: u32,
    largest_value: usize,
    /// Out of a hundred writes.
    removes: u8,
    expiring: u8,
    /// The items that have been enqueued and not yet dequeued.
    queue: Range<u32>,
    in_transaction: [bool; SLOTS],
}

impl Generator {
    fn new(mut rng: Rng, config: Config, for_crashes: bool) -> Self {
        let key_count = pick(&mut rng, if for_crashes { &[8, 40] } else { &[6, 40, 200, 600] });
        let stem = vec![b'p'; pick(&mut rng, &[3, 7, 8, 15, 16, 40, 300])];
        let families = rng.u8(1..16);
        let mut keys: Vec<_> = (0..key_count).map(|_| new_key(&mut rng, &stem, families)).collect();
        if !for_crashes && rng.u8(..40) == 0 {
            keys.extend([b'p', 0xFF].map(|byte| Bytes::from(vec![byte; MAX_KEY_LEN])));
        }
        Self {
            config: config.vary(&mut rng),
            for_crashes,
            keys,
            values_made: 0,
            largest_value: pick(
                &mut rng,
                if for_crashes { &[20, 300] } else { &[8, 8, 100, 100, 600, 5000] },
            ),
            removes: pick(&mut rng, &[5, 25, 60]),
            expiring: pick(&mut rng, &[0, 10, 50]),
            queue: 0..0,
            in_transaction: [false; SLOTS],
            rng,
        }
    }

    fn workload(mut self, len: usize, upgrades: bool) -> Workload {
        let mut total = 0;
        let mut thresholds = Vec::new();
        for (index, &(in_model, in_crashes, _)) in MIX.iter().enumerate() {
            let scale = if index == 0 { 1 } else { pick(&mut self.rng, &[0, 1, 1, 1, 3]) };
            total += scale * if self.for_crashes { in_crashes } else { in_model };
            thresholds.push(total);
        }
        let mut ops = vec![if upgrades { Op::Upgrade } else { Op::CreateKeyspace(1, self.config) }];
        if upgrades {
            let old_keys =
                (0..6).chain((10..600).step_by(29)).map(|n| format!("key/{n:04}").into());
            self.keys.splice(2..2, old_keys);
        }
        while ops.len() < len {
            let roll = self.rng.u32(..total);
            ops.push(MIX[thresholds.partition_point(|&threshold| threshold <= roll)].2(&mut self));
        }
        Workload { config: self.config, ops }
    }

    fn maybe<T>(&mut self, make: fn(&mut Self) -> T) -> Option<T> {
        (self.rng.u8(..4) > 0).then(|| make(self))
    }

    /// Usually a few, and up to `most`.
    fn several<T>(&mut self, most: usize, make: fn(&mut Self) -> T) -> Vec<T> {
        let most = pick(&mut self.rng, &[4, 4, most]);
        (0..self.rng.usize(..=most)).map(|_| make(self)).collect()
    }

    fn slot(&mut self) -> usize {
        self.rng.usize(..SLOTS)
    }

    fn space(&mut self) -> Space {
        pick(&mut self.rng, &[0, 0, 0, 0, 0, 1, 1, 2])
    }

    fn source(&mut self) -> Source {
        match self.rng.u8(..10) {
            0..6 => Source::Live,
            6..9 => Source::Snapshot(self.slot()),
            _ => Source::ReadOnly,
        }
    }

    fn key(&mut self) -> Bytes {
        match self.rng.u8(..10) {
            0 if self.queue.end > 0 => queue_key(self.rng.u32(..self.queue.end)),
            0..3 => pick(&mut self.rng, &self.keys[..4]),
            _ => pick(&mut self.rng, &self.keys),
        }
    }

    /// A key, or one right beside it.
    fn probe(&mut self) -> Bytes {
        let key = self.key();
        match self.rng.u8(..8) {
            0 if key.len() < MAX_KEY_LEN => [&key[..], &[0]].concat().into(),
            1 => key.slice(..key.len().saturating_sub(1)),
            _ => key,
        }
    }

    fn value(&mut self) -> Bytes {
        self.values_made += 1;
        let mut value = format!("v{}", self.values_made).into_bytes();
        let most = pick(&mut self.rng, &[0, 8, self.largest_value.min(100), self.largest_value]);
        let stamp_len = value.len();
        value.resize(stamp_len + self.rng.usize(..=most), b'.');
        if self.rng.bool() {
            self.rng.fill(&mut value[stamp_len..]);
        }
        value.into()
    }

    fn bounds(&mut self) -> Bounds {
        let mut ends = [self.probe(), self.probe()];
        if self.rng.u8(..10) > 0 {
            ends.sort();
        }
        let bound = |key| match self.rng.u8(..7) {
            0 => Bound::Unbounded,
            1..4 => Bound::Included(key),
            _ => Bound::Excluded(key),
        };
        ends.map(bound).into()
    }

    fn span(&mut self) -> Span {
        match self.rng.u8(..6) {
            0 => Span::Range(EVERYTHING),
            1..4 => Span::Range(self.bounds()),
            _ => {
                let key = self.probe();
                let any_len = self.rng.usize(..=key.len());
                Span::Prefix(key.slice(..pick(&mut self.rng, &[1, 3, 8, any_len]).min(key.len())))
            }
        }
    }

    fn walk(&mut self) -> Walk {
        let mixed = self.rng.u32(..);
        let steps = pick(&mut self.rng, &[1, 1, 3, 3, 10, 10, 40, 300]);
        Walk { steps, ends: pick(&mut self.rng, &[0, 0, u32::MAX, mixed]) }
    }

    fn cursor_move(&mut self) -> Move {
        match self.rng.u8(..14) {
            0 => Move::First,
            1 => Move::Last,
            2 | 3 => Move::Seek(self.probe()),
            4 | 5 => Move::SeekBack(self.probe()),
            6..10 => Move::Next,
            _ => Move::Prev,
        }
    }

    fn insert(&mut self, key: Bytes) -> Change {
        if self.rng.u8(..100) < self.expiring {
            return Change::InsertFor { key, value: self.value(), seconds: self.rng.u64(..12) };
        }
        Change::Insert(key, if self.rng.u8(..20) == 0 { Bytes::new() } else { self.value() })
    }

    fn write(&mut self) -> Write {
        let key = self.key();
        let removes = self.rng.u8(..100) < self.removes;
        let change = if removes { Change::Remove(key) } else { self.insert(key) };
        Write { space: self.space(), change }
    }

    fn remove_range(&mut self) -> Write {
        let bounds = if self.rng.bool() { self.bounds() } else { self.span().bounds() };
        Write { space: self.space(), change: Change::RemoveRange(bounds) }
    }

    fn any_write(&mut self) -> Write {
        match self.rng.u8(..50) {
            0 => self.remove_range(),
            1..6 => self.blind_update(),
            _ => self.write(),
        }
    }

    fn blind_update(&mut self) -> Write {
        Write { space: self.space(), change: Change::Prepend(self.key(), self.value()) }
    }

    fn batch(&mut self) -> Op {
        let modes = [None, None, None, Some(Durability::Synced), Some(Durability::Buffered)];
        Op::Batch(self.several(30, Self::any_write), pick(&mut self.rng, &modes))
    }

    fn rows(&mut self) -> Vec<(Bytes, Bytes)> {
        let rows = BTreeMap::from_iter(self.several(60, |g| (g.key(), g.value())));
        rows.into_iter().collect()
    }

    fn enqueue(&mut self) -> Op {
        let room = if self.for_crashes { 20 } else { 200 } - self.queue.len() as u32;
        let items = self.queue.end..self.queue.end + self.rng.u32(..=room.min(60));
        self.queue.end = items.end;
        let writes = items.map(|item| Write { space: 0, change: self.insert(queue_key(item)) });
        Op::Batch(writes.collect(), None)
    }

    /// Leaves a stretch of tombstones, usually at the queue's head and sometimes at its tail.
    fn dequeue(&mut self) -> Op {
        let Range { start, end } = self.queue;
        let split = self.rng.u32(start..=end);
        let (gone, left) = if self.rng.u8(..4) > 0 {
            (start..split, split..end)
        } else {
            (split..end, start..split)
        };
        self.queue = left;
        let writes = gone.map(|item| Write { space: 0, change: Change::Remove(queue_key(item)) });
        Op::Batch(writes.collect(), None)
    }

    fn peek(&mut self) -> Op {
        let walk = Walk { steps: self.rng.u32(1..4), ..self.walk() };
        Op::Read(self.source(), 0, Read::Scan(Span::Prefix(QUEUE.into()), walk))
    }

    fn transact(&mut self) -> Op {
        let slot = if self.for_crashes { 0 } else { self.slot() };
        if !std::mem::replace(&mut self.in_transaction[slot], true) {
            return Op::Begin(slot);
        }
        let (source, space) = (Source::Transaction(slot), self.space());
        match self.rng.u8(..20) {
            0..5 => {
                self.in_transaction[slot] = false;
                Op::Commit(slot)
            }
            5 => Op::Undo(slot, self.several(8, Self::any_write)),
            // The model has one time for a whole commit, and an update's is not its transaction's.
            6 if self.expiring == 0 => Op::Stage(slot, self.blind_update()),
            6..11 => Op::Stage(slot, self.write()),
            11 => Op::Stage(slot, self.remove_range()),
            12..15 => Op::Read(source, space, Read::Get(self.probe())),
            15 => Op::Read(source, space, Read::GetMany(self.several(8, Self::probe))),
            16 => Op::Read(source, space, Read::ContainsKey(self.probe())),
            17 => Op::OpenCursor { slot, source, space, span: self.maybe(Self::span) },
            18 => {
                Op::Read(source, space, Read::Roam(self.span(), self.several(8, Self::cursor_move)))
            }
            _ => Op::Read(source, space, Read::Scan(self.span(), self.walk())),
        }
    }

    fn restart(&mut self) -> Op {
        let exits = [Exit::Close, Exit::Drop, Exit::Kill, Exit::PowerCut(self.rng.u64(..))];
        Op::Restart(pick(&mut self.rng, &exits), self.config.vary(&mut self.rng))
    }
}

const YEAR: u64 = 365 * 24 * 3600;
const QUEUE: &str = "queue";

fn queue_key(item: u32) -> Bytes {
    format!("{QUEUE}{item:05}").into()
}

/// A key from one of the families whose bit is set.
fn new_key(rng: &mut Rng, stem: &[u8], families: u8) -> Bytes {
    let family = rng.choice(Vec::from_iter((0..4).filter(|bit| families >> bit & 1 == 1)));
    let tail: Vec<u8> = (0..rng.u8(..5)).map(|_| pick(rng, &[0, b'a', b'b', 0xFF])).collect();
    match family {
        Some(0) => tail,
        Some(1) => [stem, &tail].concat(),
        Some(2) => [vec![0xFF; rng.usize(..18)], tail].concat(),
        _ => (0..rng.u8(1..20)).map(|_| rng.u8(..)).collect(),
    }
    .into()
}
