//! Which entries the log has, with the newest of them in memory.
//!
//! ```text
//!   purged     only in the store     in memory, and in the store once synced
//! ──────────┬─────────────────────┬──────────────────────────────────────────┐
//!         start                 first                                       end
//! ```
//!
//! openraft reads an entry as soon as it has appended it, but the store shows a write only when it
//! is synced. So an entry stays here at least until then.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::ops::Range;

use sievedb::Bytes;

/// So many bytes stay in memory after they are synced, so that followers and the state machine
/// seldom read the store.
const CACHE_BYTES: usize = 4 << 20;

pub(super) struct Tail {
    start: u64,
    first: u64,
    slots: VecDeque<Slot>,
    bytes: usize,
    /// How many entries were ever pushed. Unlike an index, this count does not go back at a truncation.
    pushed: u64,
}

struct Slot {
    entry: Bytes,
    /// What `pushed` was before it.
    serial: u64,
}

impl Tail {
    pub fn new(stored: Range<u64>) -> Self {
        Self { start: stored.start, first: stored.end, slots: VecDeque::new(), bytes: 0, pushed: 0 }
    }

    pub fn indexes(&self) -> Range<u64> {
        self.start..self.first + self.slots.len() as u64
    }

    /// Adds all of `entries` or none. Returns a mark for [`Self::release`].
    pub fn extend(&mut self, entries: &[(u64, Bytes)]) -> io::Result<u64> {
        let Some(&(from, _)) = entries.first() else { return Ok(self.pushed) };
        let held = self.indexes();
        // A log that has had nothing purged and holds nothing may start anywhere.
        let next = if held.end == 0 { from } else { held.end };
        let is_misplaced = |&(n, &(index, _)): &(u64, &(u64, Bytes))| {
            index == u64::MAX || next.checked_add(n) != Some(index)
        };
        if let Some((n, (index, _))) = (0..).zip(entries).find(is_misplaced) {
            let why = format!("cannot append entry {index}: the next is {}", next + n);
            return Err(io::Error::new(ErrorKind::InvalidInput, why));
        }
        if held.end == 0 {
            (self.start, self.first) = (from, from);
        }
        for (_, entry) in entries {
            self.slots.push_back(Slot { entry: entry.clone(), serial: self.pushed });
            self.bytes += entry.len();
            self.pushed += 1;
        }
        Ok(self.pushed)
    }

    /// Frees memory, given that the store shows all that was pushed before `mark`.
    pub fn release(&mut self, mark: u64) {
        while self.bytes > CACHE_BYTES && self.slots.front().is_some_and(|it| it.serial < mark) {
            self.pop_front();
        }
    }

    /// Forgets the entries from `end` on.
    pub fn truncate(&mut self, end: u64) {
        let kept = end.saturating_sub(self.first).min(self.slots.len() as u64);
        self.bytes -= self.slots.drain(kept as usize..).map(|it| it.entry.len()).sum::<usize>();
        self.first = self.first.min(end);
        self.start = self.start.min(end);
    }

    /// Forgets the entries before `start`.
    pub fn purge(&mut self, start: u64) {
        while self.first < start && !self.slots.is_empty() {
            self.pop_front();
        }
        self.first = self.first.max(start);
        self.start = self.start.max(start);
    }

    /// Divides the entries that it has of `wanted` into those to read from the store, and the rest.
    pub fn find(&self, wanted: Range<u64>) -> (Range<u64>, impl Iterator<Item = (u64, &Bytes)>) {
        let held = self.indexes();
        let start = wanted.start.clamp(held.start, held.end);
        let end = wanted.end.clamp(start, held.end);
        let split = self.first.clamp(start, end);
        let slot = |index: u64| (index, &self.slots[(index - self.first) as usize].entry);
        (start..split, (split..end).map(slot))
    }

    fn pop_front(&mut self) {
        self.bytes -= self.slots.pop_front().map_or(0, |slot| slot.entry.len());
        self.first += 1;
    }
}
