//! Writes that are committed together.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;

use super::store::OpenStore;
use super::{Committing, Keyspace};
use crate::base::clock::to_millis;
use crate::base::entry::{Entry, SeqNo};
use crate::base::error::Result;
use crate::base::keys::{KeyRange, Span};
use crate::base::options::Durability;
use crate::base::range_deletes::RangeTombstone;
use crate::base::record::{Record, check_limits};
use crate::engine::updates::{Recipe, Update};
use crate::engine::{Commit, KeyspaceState, QueuedCommit, ReadSet};

/// Writes to any of a store's keyspaces that take effect all at once, in order, or not at all.
///
/// A write that is too large, or is to another store, makes the commit fail.
///
/// ```
/// # let db = sievedb::Db::temporary()?;
/// let users = db.keyspace("users")?;
/// let mut batch = db.batch();
/// batch.insert(&users, "bo", "1990");
/// batch.remove(&db, "stale");
/// batch.commit()?;
/// # Ok::<(), sievedb::Error>(())
/// ```
#[must_use = "a batch does nothing until it is committed"]
pub struct Batch {
    pub(super) record: Record,
    pub(super) updates: Vec<Update>,
    /// Sorted by id.
    pub(super) keyspaces: Vec<Arc<KeyspaceState>>,
    /// The first write that was refused.
    pub(super) status: Result<()>,
    pub(super) store: Arc<OpenStore>,
}

impl Batch {
    pub(crate) fn new(store: &Arc<OpenStore>) -> Self {
        Self {
            record: Record::default(),
            updates: Vec::new(),
            keyspaces: Vec::new(),
            status: Ok(()),
            store: store.clone(),
        }
    }

    /// Sets the value of `key`.
    pub fn insert(&mut self, keyspace: &Keyspace, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) {
        self.push(keyspace, Entry::put(key.as_ref(), value.as_ref()));
    }

    /// Sets the value of `key` until `ttl` has passed, counted from this call.
    pub fn insert_with_ttl(
        &mut self,
        keyspace: &Keyspace,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        ttl: Duration,
    ) {
        let expires = self.store.engine.timeline().clock.after(ttl);
        self.push(keyspace, Entry { expires, ..Entry::put(key.as_ref(), value.as_ref()) });
    }

    /// Sets the value of `key` until `deadline`, which is kept to the millisecond.
    pub fn insert_until(
        &mut self,
        keyspace: &Keyspace,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        deadline: SystemTime,
    ) {
        let expires = to_millis(deadline);
        self.push(keyspace, Entry { expires, ..Entry::put(key.as_ref(), value.as_ref()) });
    }

    /// Removes `key`.
    pub fn remove(&mut self, keyspace: &Keyspace, key: impl AsRef<[u8]>) {
        self.push(keyspace, Entry::tombstone(key.as_ref()));
    }

    /// Removes every key in `range`, those that this batch has set so far included.
    pub fn remove_range(&mut self, keyspace: &Keyspace, range: impl KeyRange) {
        if let Some(tombstone) = RangeTombstone::over(&range) {
            self.push(keyspace, tombstone.entry());
        }
    }

    /// [`remove_range`](Self::remove_range) for the keys that start with `prefix`.
    pub fn remove_prefix(&mut self, keyspace: &Keyspace, prefix: impl AsRef<[u8]>) {
        self.push(keyspace, RangeTombstone { span: Span::prefix(prefix.as_ref()), seq: 0 }.entry());
    }

    /// Adds `amount` to the counter at `key`: eight big-endian bytes, with absence counting as 0.
    ///
    /// The sum is worked out at commit, so it never conflicts, and the key keeps its expiry. If the
    /// value is no such counter, or the sum is out of range, the commit fails with
    /// [`NotACounter`](crate::Error::NotACounter).
    pub fn add(&mut self, keyspace: &Keyspace, key: impl AsRef<[u8]>, amount: i64) {
        self.push_update(keyspace, key.as_ref(), Recipe::Add(amount));
    }

    /// Replaces the value of `key` with what `change` makes of it at commit. `None` stands for
    /// absence, both ways. It never conflicts, and the key keeps its expiry.
    ///
    /// `change` runs once, while all other commits wait, so it should be quick. Any write that it
    /// tries itself fails.
    pub fn update<V: AsRef<[u8]>>(
        &mut self,
        keyspace: &Keyspace,
        key: impl AsRef<[u8]>,
        change: impl FnOnce(Option<&[u8]>) -> Option<V> + Send + Sync + 'static,
    ) {
        let call = |old: Option<&[u8]>| change(old).map(|new| Bytes::copy_from_slice(new.as_ref()));
        self.push_update(keyspace, key.as_ref(), Recipe::Call(Box::new(call)));
    }

    #[inline]
    pub(crate) fn push(&mut self, keyspace: &Keyspace, entry: Entry) {
        self.stage(keyspace, |this| this.record.push(keyspace.state.id, entry));
    }

    /// Makes a write that can fail on its way here. The commit then reports that.
    #[cfg(feature = "serde")]
    pub(crate) fn attempt(&mut self, write: impl FnOnce(&mut Self) -> Result<()>) {
        if self.status.is_ok()
            && let Err(error) = write(self)
        {
            self.status = Err(error);
        }
    }

    fn push_update(&mut self, keyspace: &Keyspace, key: &[u8], recipe: Recipe) {
        self.stage(keyspace, |this| {
            check_limits(&Entry::tombstone(key))?;
            let (offset, keyspace) = (this.record.end().offset, keyspace.state.clone());
            this.updates.push(Update {
                offset,
                keyspace,
                key: Bytes::copy_from_slice(key),
                recipe,
            });
            Ok(())
        });
    }

    #[inline]
    fn stage(
        &mut self,
        Keyspace { state, store, .. }: &Keyspace,
        write: impl FnOnce(&mut Self) -> Result<()>,
    ) {
        if self.status.is_ok() {
            self.status = self.store.check_same(store).and_then(|()| write(self));
        }
        if self.status.is_ok()
            && let Err(place) = self.keyspaces.binary_search_by_key(&state.id, |it| it.id)
        {
            self.keyspaces.insert(place, state.clone());
        }
    }

    /// How many writes it holds.
    pub fn len(&self) -> usize {
        self.record.writes + self.updates.len()
    }

    /// Whether it holds no writes.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The bytes that count towards [`MAX_BATCH_LEN`](crate::MAX_BATCH_LEN).
    pub fn size(&self) -> usize {
        self.record.size
    }

    /// Commits with the store's durability.
    ///
    /// # Errors
    /// [`NotACounter`](crate::Error::NotACounter) if an [`add`](Self::add) fails, or any
    /// [error of a write](crate#errors).
    pub fn commit(self) -> Result<()> {
        let durability = self.store.durability;
        self.commit_with(durability)
    }

    /// Commits with the given durability. `Synced` makes all earlier writes durable too.
    ///
    /// # Errors
    /// Those of [`commit`](Self::commit).
    pub fn commit_with(mut self, durability: Durability) -> Result<()> {
        let seq = self.start_commit(durability, None)?;
        self.store.engine.finish_commit(seq, durability)
    }

    /// [`commit`](Self::commit) for async code.
    pub fn commit_async(self) -> Committing {
        let durability = self.store.durability;
        self.commit_async_with(durability)
    }

    /// [`commit_with`](Self::commit_with) for async code.
    pub fn commit_async_with(self, durability: Durability) -> Committing {
        self.enqueue(durability, || None)
    }

    pub(super) fn enqueue(
        self,
        durability: Durability,
        reads: impl FnOnce() -> Option<(ReadSet, u64)>,
    ) -> Committing {
        let Self { record, updates, keyspaces, status, store } = self;
        // A user's function may own a handle, which must not be the last when it is dropped under the writer's lock.
        let has_functions = updates.iter().any(|it| matches!(it.recipe, Recipe::Call(_)));
        let handle = has_functions.then(|| Box::new(store.clone()) as _);
        let queue = |()| {
            store.engine.enqueue(QueuedCommit {
                record,
                updates,
                keyspaces,
                durability,
                reads: reads(),
                handle,
            })
        };
        Committing(status.and_then(queue))
    }

    pub(super) fn start_commit(
        &mut self,
        durability: Durability,
        reads: Option<&mut ReadSet>,
    ) -> Result<SeqNo> {
        self.status.clone()?;
        self.store.engine.start_commit(Commit {
            record: &mut self.record,
            updates: &mut self.updates,
            keyspaces: &self.keyspaces,
            durability,
            reads,
        })
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch").field("len", &self.len()).finish_non_exhaustive()
    }
}
