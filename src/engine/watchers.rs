//! Passes commits on to those who watch a prefix.
//!
//! A commit is put in each interested watcher's inbox under the writer's lock, which gives commit
//! order, and is released to it once it is visible. An inbox has a bound, and past that only notes
//! what it missed. So a writer never waits for a watcher.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Poll, Waker};

use bytes::Bytes;
use parking_lot::Mutex;

use crate::base::entry::{Entry, Kind, Millis, SeqNo};
use crate::base::error::{Error, Result};
use crate::base::keys::Span;
use crate::base::record::{self, KeyspaceId, Record};

/// How much an inbox holds. It takes one commit of any size when it is empty.
const INBOX_BYTES: usize = 8 << 20;
/// About what a write takes in an inbox, apart from its bytes.
const WRITE_OVERHEAD: usize = 128;

#[derive(Clone)]
pub(crate) enum Seen {
    Insert(Bytes, Bytes, Millis),
    Remove(Bytes),
    RemoveRange(Span),
    Ingest(Span),
}

/// What one commit did under a watcher's prefix.
pub(crate) struct Notice {
    pub seq: SeqNo,
    /// Empty if this and maybe earlier commits were missed.
    pub writes: Vec<Seen>,
    bytes: usize,
}

#[derive(Default)]
pub(crate) struct Inbox {
    notices: VecDeque<Notice>,
    bytes: usize,
    released: SeqNo,
    waker: Option<Waker>,
    /// `Some` once nothing more will come, with the error to report if it has not been yet.
    end: Option<Option<Error>>,
}

impl Inbox {
    /// The next notice, or `None` at the end.
    pub fn poll(&mut self, waker: &Waker) -> Poll<Option<Result<Notice>>> {
        if self.notices.front().is_some_and(|next| next.seq <= self.released)
            && let Some(notice) = self.notices.pop_front()
        {
            self.bytes -= notice.bytes;
            let through = notice.seq;
            return Poll::Ready(Some(if notice.writes.is_empty() {
                Err(Error::Lagged { through })
            } else {
                Ok(notice)
            }));
        }
        if let Some(error) = &mut self.end {
            return Poll::Ready(error.take().map(Err));
        }
        self.waker = Some(waker.clone());
        Poll::Pending
    }

    fn push(&mut self, mut notice: Notice) {
        // Once it has missed one, it misses all until it has taken those before the gap. The gap
        // must stop growing then, or under constant writes its end would never be visible.
        let was_missing =
            self.bytes > 0 && self.notices.back().is_some_and(|last| last.writes.is_empty());
        if was_missing {
            self.notices.pop_back();
        }
        if was_missing || (self.bytes > 0 && self.bytes + notice.bytes > INBOX_BYTES) {
            (notice.writes, notice.bytes) = Default::default();
        }
        self.bytes += notice.bytes;
        self.notices.push_back(notice);
    }
}

/// A watcher's keyspace and prefix, and a number that tells it from others of the same.
pub(crate) type WatcherId = (KeyspaceId, Bytes, u64);

#[derive(Default)]
pub(crate) struct Watchers {
    /// While it is not set, commits pay one load.
    is_used: AtomicBool,
    registry: Mutex<Registry>,
}

#[derive(Default)]
struct Registry {
    inboxes: BTreeMap<WatcherId, Arc<Mutex<Inbox>>>,
    /// How many watchers have a prefix of each length.
    lengths: BTreeMap<usize, usize>,
    next_number: u64,
    /// The inboxes that hold a commit which is not visible yet, in commit order.
    unreleased: VecDeque<(SeqNo, Arc<Mutex<Inbox>>)>,
}

impl Watchers {
    /// The writer's lock must be held.
    pub(super) fn add(
        &self,
        keyspace: KeyspaceId,
        prefix: &[u8],
    ) -> (WatcherId, Arc<Mutex<Inbox>>) {
        let mut registry = self.registry.lock();
        registry.next_number += 1;
        let (id, inbox) =
            ((keyspace, Bytes::copy_from_slice(prefix), registry.next_number), Arc::default());
        registry.inboxes.insert(id.clone(), Arc::clone(&inbox));
        *registry.lengths.entry(prefix.len()).or_default() += 1;
        self.is_used.store(true, Relaxed);
        (id, inbox)
    }

    pub fn remove(&self, id: &WatcherId) {
        let mut registry = self.registry.lock();
        if let Some(inbox) = registry.inboxes.remove(id) {
            registry.unreleased.retain(|it| !Arc::ptr_eq(&it.1, &inbox));
        }
        registry.lengths.entry(id.1.len()).and_modify(|count| *count -= 1);
        registry.lengths.retain(|_, count| *count > 0);
        self.is_used.store(!registry.inboxes.is_empty(), Relaxed);
    }

    /// Tells of a commit whose last write is `seq`. The writer's lock must be held.
    #[inline]
    pub(super) fn post_commit(&self, record: &Record, seq: SeqNo) {
        if self.is_used.load(Relaxed) {
            let writes = record::writes(record.body()).flatten();
            self.post(writes.map(|write| (write.keyspace, write.entry)), seq, Seen::RemoveRange);
        }
    }

    /// Posts `writes`, and for each range among them what `for_range` makes of a watcher's part of it.
    pub(super) fn post<'a>(
        &self,
        writes: impl Iterator<Item = (KeyspaceId, Entry<'a>)>,
        seq: SeqNo,
        for_range: fn(Span) -> Seen,
    ) {
        let Registry { inboxes, lengths, unreleased, .. } = &mut *self.registry.lock();
        let mut notices: BTreeMap<u64, (&Arc<Mutex<Inbox>>, Notice)> = BTreeMap::new();
        for (keyspace, entry) in writes {
            let mut add = |id: &WatcherId, inbox, seen| {
                let (_, notice) = notices
                    .entry(id.2)
                    .or_insert((inbox, Notice { seq, writes: Vec::new(), bytes: 0 }));
                notice.bytes += WRITE_OVERHEAD + entry.key.len() + entry.value.len();
                notice.writes.push(seen);
            };
            let from = |prefix: Bytes| {
                inboxes.range((keyspace, prefix, 0)..).take_while(|(id, _)| id.0 == keyspace)
            };
            if entry.kind == Kind::RangeTombstone {
                let span = Span::written_by(&entry);
                for (id, inbox) in from(Bytes::new()) {
                    let part = span.intersection(&Span::prefix(&id.1));
                    if !part.is_empty() {
                        add(id, inbox, for_range(part));
                    }
                }
                continue;
            }
            let (key, mut seen) = (Bytes::copy_from_slice(entry.key), None);
            for prefix in
                lengths.keys().take_while(|&&len| len <= key.len()).map(|&len| key.slice(..len))
            {
                for (id, inbox) in from(prefix.clone()).take_while(|(id, _)| id.1 == prefix) {
                    let seen = seen.get_or_insert_with(|| match entry.kind {
                        Kind::Value => Seen::Insert(
                            key.clone(),
                            Bytes::copy_from_slice(entry.value),
                            entry.expires,
                        ),
                        _ => Seen::Remove(key.clone()),
                    });
                    add(id, inbox, seen.clone());
                }
            }
        }
        for (inbox, notice) in notices.into_values() {
            inbox.lock().push(notice);
            unreleased.push_back((seq, inbox.clone()));
        }
    }

    /// Lets watchers have the commits up to `visible`.
    #[inline]
    pub(super) fn release_through(&self, visible: SeqNo) {
        if !self.is_used.load(Relaxed) {
            return;
        }
        let (mut registry, mut wakers) = (self.registry.lock(), Vec::new());
        let due = registry.unreleased.partition_point(|next| next.0 <= visible);
        for (seq, inbox) in registry.unreleased.drain(..due) {
            let mut inbox = inbox.lock();
            inbox.released = seq;
            wakers.extend(inbox.waker.take());
        }
        drop(registry);
        wakers.into_iter().for_each(Waker::wake);
    }

    /// Tells the watchers of the keyspaces that `picks` chooses that nothing more will come.
    pub(super) fn end(&self, picks: impl Fn(KeyspaceId) -> bool, error: Option<Error>) {
        let mut wakers = Vec::new();
        for (_, inbox) in self.registry.lock().inboxes.iter().filter(|(id, _)| picks(id.0)) {
            let mut inbox = inbox.lock();
            inbox.end.get_or_insert_with(|| error.clone());
            wakers.extend(inbox.waker.take());
        }
        wakers.into_iter().for_each(Waker::wake);
    }
}
