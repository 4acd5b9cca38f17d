//! The Raft log, in two keyspaces.
//!
//! | keyspace | key | value |
//! |---|---|---|
//! | `NAME` | an index, as eight big-endian bytes | that entry |
//! | `NAME/state` | `vote`, `committed`, `purged`, `format` | that record |
//!
//! The records are kept apart so that each table of entries lies wholly after the one before. A
//! purge then frees whole tables.

mod entries;
mod tail;
mod writer;

use std::fmt::{self, Debug};
use std::io;
use std::ops::{Bound, Range, RangeBounds};
use std::sync::Arc;

use openraft::entry::RaftEntry;
use openraft::storage::{IOFlushed, LogState, RaftLogReader, RaftLogStorage};
use openraft::type_config::TypeConfigExt;
use openraft::type_config::alias::{LogIdOf, VoteOf};
use openraft::{LogIdOptionExt, OptionalSend, RaftTypeConfig};
use parking_lot::Mutex;
use sievedb::{Batch, Db, Keyspace, KeyspaceOptions};

use self::entries::{decode_entry, encode_entries, has_room, index_of, keys, read_stored};
use self::tail::Tail;
use self::writer::Writer;
use crate::codec::{self, FORMAT, FORMAT_KEY, encode, invalid};

const VOTE: &str = "vote";
const COMMITTED: &str = "committed";
const PURGED: &str = "purged";

/// With more than this waiting for the disk, an append waits too.
const MAX_BACKLOG: usize = 32 << 20;
/// A read for a follower stops at the entry that takes it to this size.
const MAX_MESSAGE: usize = 4 << 20;

/// A Raft log and vote, for any application. Its clones are its readers.
///
/// Appends return at once, and are reported when they are synced, whatever the store's own
/// durability. After a failed write, all later ones fail too, until the log is opened again.
///
/// ```
/// openraft::declare_raft_types!(Chat: D = String, R = ());
///
/// let db = sievedb::Db::temporary()?;
/// let log = sievedb_raft::LogStore::<Chat>::open(&db, "raft")?; // for `Raft::new`
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone)]
pub struct LogStore<C: RaftTypeConfig>(Arc<Shared<C>>);

struct Shared<C: RaftTypeConfig> {
    entries: Keyspace,
    records: Keyspace,
    writer: Arc<Writer>,
    state: Mutex<State<C>>,
}

struct State<C: RaftTypeConfig> {
    tail: Tail,
    vote: Option<VoteOf<C>>,
    committed: Option<LogIdOf<C>>,
    purged: Option<LogIdOf<C>>,
}

impl<C: RaftTypeConfig> LogStore<C> {
    /// Opens the log in the keyspaces `name` and `name/state`, and creates them if need be.
    ///
    /// A store may hold other data, and other logs under other names, which then share their
    /// syncs. Nothing else may write to these two keyspaces, not even a second `LogStore`.
    ///
    /// # Errors
    ///
    /// If the store fails, or the keyspaces hold something other than a log of these types.
    pub fn open(db: &Db, name: &str) -> io::Result<Self> {
        let records = db.keyspace(&format!("{name}/state"))?;
        if !codec::check_format(&records)? {
            if let Ok(existing) = db.existing_keyspace(name)
                && existing.cursor().first()?.is_some()
            {
                return Err(invalid(format!(
                    "the keyspace {name:?} is in use, and is no Raft log"
                )));
            }
            // Entries are only ever scanned, which filters do not help.
            db.keyspace_with(name, KeyspaceOptions::new().filter_bits_per_key(0.0))?;
            records.insert(FORMAT_KEY, encode(&FORMAT)?)?;
        }

        let entries = db.existing_keyspace(name)?;
        let mut cursor = entries.cursor();
        let purged: Option<LogIdOf<C>> = codec::load(&records, PURGED)?;
        let first = cursor.first()?.map(|(key, _)| index_of(key)).transpose()?;
        let last = cursor.last()?.map(|(key, _)| index_of(key)).transpose()?;
        let start = if purged.is_some() { purged.next_index() } else { first.unwrap_or(0) };
        let state = State {
            tail: Tail::new(start..last.map_or(start, |last| last.saturating_add(1).max(start))),
            vote: codec::load(&records, VOTE)?,
            committed: codec::load(&records, COMMITTED)?.flatten(),
            purged,
        };
        let writer = Writer::new(db);
        Ok(Self(Arc::new(Shared { entries, records, writer, state: state.into() })))
    }

    /// The entries that the log has of `wanted`, up to the one that takes them to `limit` bytes.
    async fn read(&self, wanted: Range<u64>, limit: usize) -> io::Result<Vec<C::Entry>> {
        // Older entries come from the store and newer ones from memory. The cursor is made under the
        // lock, so that no truncation or purge can come between the two.
        let (older, newer) = {
            let state = self.0.state.lock();
            let (older, newer) = state.tail.find(wanted);
            let cursor = || self.0.entries.range(keys(&older)).into_cursor();
            let mut size = 0;
            let newer = newer.take_while(|(_, entry)| has_room(&mut size, entry, limit));
            let newer: Vec<_> = newer.map(|(index, entry)| (index, entry.clone())).collect();
            ((!older.is_empty()).then(|| (cursor(), older.clone())), newer)
        };
        let (mut entries, mut size) = match older {
            Some((cursor, indexes)) => {
                C::spawn_blocking(move || read_stored::<C>(cursor, indexes, limit)).await??
            }
            None => (Vec::with_capacity(newer.len()), 0),
        };
        for (index, entry) in newer.iter().take_while(|(_, it)| has_room(&mut size, it, limit)) {
            entries.push(decode_entry::<C>(*index, entry)?);
        }
        Ok(entries)
    }
}

impl<C: RaftTypeConfig> RaftLogReader<C> for LogStore<C> {
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<C::Entry>>
    where
        R: RangeBounds<u64> + Clone + Debug + OptionalSend,
    {
        let start = match range.start_bound() {
            Bound::Included(&index) => index,
            Bound::Excluded(&index) => index.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&index) => index.saturating_add(1),
            Bound::Excluded(&index) => index,
            Bound::Unbounded => u64::MAX,
        };
        self.read(start..end, usize::MAX).await
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<C::Entry>> {
        self.read(start..end, MAX_MESSAGE).await
    }

    async fn read_vote(&mut self) -> io::Result<Option<VoteOf<C>>> {
        Ok(self.0.state.lock().vote.clone())
    }
}

impl<C: RaftTypeConfig> RaftLogStorage<C> for LogStore<C> {
    type LogReader = Self;

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn get_log_state(&mut self) -> io::Result<LogState<C>> {
        let (end, last_purged_log_id) = {
            let state = self.0.state.lock();
            (state.tail.indexes().end, state.purged.clone())
        };
        let last = self.read(end.saturating_sub(1)..end, usize::MAX).await?.pop();
        let last_log_id = last.map(|entry| entry.log_id()).or_else(|| last_purged_log_id.clone());
        Ok(LogState { last_purged_log_id, last_log_id })
    }

    async fn save_vote(&mut self, vote: &VoteOf<C>) -> io::Result<()> {
        let Shared { records, writer, state, .. } = &*self.0;
        let record = encode(vote)?;
        writer.write::<C>(|batch| batch.insert(records, VOTE, record)).await?;
        state.lock().vote = Some(vote.clone());
        Ok(())
    }

    /// This is not synced. If it is lost, the leader sends the commit index again.
    async fn save_committed(&mut self, committed: Option<LogIdOf<C>>) -> io::Result<()> {
        let Shared { records, writer, state, .. } = &*self.0;
        let record = encode(&committed)?;
        state.lock().committed = committed;
        writer.submit::<C>(|batch| batch.insert(records, COMMITTED, record), None)
    }

    async fn read_committed(&mut self) -> io::Result<Option<LogIdOf<C>>> {
        Ok(self.0.state.lock().committed.clone())
    }

    async fn append<I>(&mut self, entries: I, callback: IOFlushed<C>) -> io::Result<()>
    where
        I: IntoIterator<Item = C::Entry> + OptionalSend,
        I::IntoIter: OptionalSend,
    {
        let Shared { entries: keyspace, writer, state, .. } = &*self.0;
        if writer.backlog() > MAX_BACKLOG {
            writer.write::<C>(|_| {}).await?;
        }
        // Keeping these until the end means that they are freed while the disk is at work.
        let originals = Vec::from_iter(entries);
        let entries = encode_entries::<C>(&originals)?;
        let (mark, shared) = (state.lock().tail.extend(&entries)?, self.0.clone());
        let fill = |batch: &mut Batch| {
            for (index, entry) in &entries {
                batch.insert(keyspace, index.to_be_bytes(), entry);
            }
        };
        let done = move |result: io::Result<()>| {
            if result.is_ok() {
                shared.state.lock().tail.release(mark);
            }
            callback.io_completed(result);
        };
        writer.submit::<C>(fill, Some(Box::new(done)))
    }

    async fn truncate_after(&mut self, last: Option<LogIdOf<C>>) -> io::Result<()> {
        let Shared { entries, writer, state, .. } = &*self.0;
        let end = {
            let mut state = state.lock();
            let end = last.next_index().max(state.purged.next_index());
            state.tail.truncate(end);
            end
        };
        writer.write::<C>(|batch| batch.remove_range(entries, keys(&(end..u64::MAX)))).await
    }

    async fn purge(&mut self, last: LogIdOf<C>) -> io::Result<()> {
        let Shared { entries, records, writer, state } = &*self.0;
        let (start, record) = {
            let mut state = state.lock();
            if state.purged.next_index() <= last.index() {
                state.purged = Some(last);
            }
            let start = state.purged.next_index();
            state.tail.purge(start);
            (start, encode(&state.purged)?)
        };
        let fill = |batch: &mut Batch| {
            batch.remove_range(entries, keys(&(0..start)));
            batch.insert(records, PURGED, record);
        };
        writer.write::<C>(fill).await
    }
}

impl<C: RaftTypeConfig> Debug for LogStore<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LogStore")
            .field("keyspace", &self.0.entries.name())
            .field("indexes", &self.0.state.lock().tail.indexes())
            .finish_non_exhaustive()
    }
}
