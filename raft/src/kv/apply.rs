//! Applies entries to the state.
//!
//! What an entry does depends only on the entries before it: not on the machine's clock, and not on
//! how entries were grouped into calls. An error here stops the node, so whatever a client can cause
//! is a [`Refusal`] instead.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use openraft::type_config::alias::{EntryOf, LogIdOf};
use openraft::{EntryPayload, StoredMembership};
use sievedb::{Batch, Bytes};

use super::command::{Command, Op, Refusal, Reply};
use super::config::TypeConfig;
use super::state::{APPLIED, MEMBERSHIP, State, TIME};
use super::time::{Millis, after, to_time};
use super::view::{Value, View};
use crate::codec::encode;

/// Entries share a batch until it is this large.
const BATCH_BYTES: usize = 1 << 20;

/// Returns a reply for each entry, once reads can see them all.
pub(super) fn apply(
    state: &Arc<State>,
    entries: Vec<EntryOf<TypeConfig>>,
) -> io::Result<Vec<Reply>> {
    let mut applier = Applier { state, batch: state.db.batch(), last: None, time: state.time()? };
    let replies =
        entries.into_iter().map(|entry| applier.entry(entry)).collect::<io::Result<_>>()?;
    applier.commit().map(|()| replies)
}

struct Applier<'a> {
    state: &'a Arc<State>,
    batch: Batch,
    /// The last entry in the batch.
    last: Option<LogIdOf<TypeConfig>>,
    time: Millis,
}

impl Applier<'_> {
    fn entry(&mut self, entry: EntryOf<TypeConfig>) -> io::Result<Reply> {
        let reply = match entry.payload {
            EntryPayload::Blank => Ok(Vec::new()),
            EntryPayload::Membership(members) => {
                let record = encode(&StoredMembership::new(Some(entry.log_id), members))?;
                self.batch.insert(&self.state.records, MEMBERSHIP, record);
                Ok(Vec::new())
            }
            EntryPayload::Normal(command) => self.command(command)?,
        };
        self.last = Some(entry.log_id);
        if self.batch.size() >= BATCH_BYTES {
            self.commit()?;
        }
        Ok(reply)
    }

    fn command(&mut self, command: Command) -> io::Result<Reply> {
        // A command that was deserialized has not been checked.
        if let Err(refusal) = command.check_limits() {
            return Ok(Err(refusal));
        }
        let mut view = None;
        if command.ops.iter().any(Op::reads) {
            self.commit()?;
            view = Some(View::new(self.state.clone())?);
        }
        self.time = self.time.max(command.time);

        let mut draft = Draft { view, time: self.time, ..Draft::default() };
        for (position, op) in command.ops.into_iter().enumerate() {
            if let Err(refusal) = draft.run(position, op)? {
                return Ok(Err(refusal));
            }
        }
        let db = &self.state.db;
        for (start, end) in draft.removed {
            self.batch.remove_range(db, start..end);
        }
        for (key, value) in draft.written {
            match value {
                Some(Value { bytes, expires: Some(time) }) => {
                    self.batch.insert_until(db, key, bytes, time);
                }
                Some(Value { bytes, expires: None }) => self.batch.insert(db, key, bytes),
                None => self.batch.remove(db, key),
            }
        }
        Ok(Ok(draft.totals))
    }

    fn commit(&mut self) -> io::Result<()> {
        let Some(last) = self.last.take() else { return Ok(()) };
        let mut batch = std::mem::replace(&mut self.batch, self.state.db.batch());
        batch.insert(&self.state.records, APPLIED, encode(&last)?);
        batch.insert(&self.state.records, TIME, encode(&self.time)?);
        Ok(batch.commit()?)
    }
}

/// What one command has done so far: it has removed these ranges, and then written these keys.
#[derive(Default)]
struct Draft {
    removed: Vec<(Vec<u8>, Vec<u8>)>,
    written: BTreeMap<Vec<u8>, Option<Value>>,
    totals: Vec<i64>,
    time: Millis,
    /// The state before the command, if it reads.
    view: Option<View>,
}

impl Draft {
    fn run(&mut self, position: usize, op: Op) -> io::Result<Result<(), Refusal>> {
        let (key, value) = match op {
            Op::Insert { key, value, ttl } => {
                let expires = ttl.map(|ttl| to_time(after(self.time, ttl)));
                (key, Some(Value { bytes: value.into(), expires }))
            }
            Op::Remove { key } => (key, None),
            Op::RemoveRange { start, end } => {
                if start < end {
                    while let Some((key, _)) = self.written.range::<Vec<u8>, _>(&start..&end).next()
                    {
                        self.written.remove(&key.clone());
                    }
                    self.removed.push((start, end));
                }
                return Ok(Ok(()));
            }
            Op::Add { key, delta } => {
                let old = self.get(&key)?;
                let Ok(count) = old.as_ref().map_or(Ok([0; 8]), |it| it.bytes[..].try_into())
                else {
                    return Ok(Err(Refusal::NotACounter { op: position }));
                };
                let Some(total) = i64::from_be_bytes(count).checked_add(delta) else {
                    return Ok(Err(Refusal::Overflow { op: position }));
                };
                self.totals.push(total);
                let bytes = Bytes::copy_from_slice(&total.to_be_bytes());
                (key, Some(Value { bytes, expires: old.and_then(|it| it.expires) }))
            }
            Op::Swap { key, expected, new } => {
                let old = self.get(&key)?;
                let found = old.as_ref().map(|it| &it.bytes[..]);
                if found != expected.as_deref() {
                    let found = found.map(<[u8]>::to_vec);
                    return Ok(Err(Refusal::Mismatch { op: position, found }));
                }
                let expires = old.and_then(|it| it.expires);
                (key, new.map(|new| Value { bytes: new.into(), expires }))
            }
        };
        self.written.insert(key, value);
        Ok(Ok(()))
    }

    fn get(&self, key: &[u8]) -> io::Result<Option<Value>> {
        let is_removed = || self.removed.iter().any(|(start, end)| **start <= *key && *key < **end);
        let value = match self.written.get(key) {
            Some(value) => value.clone(),
            None if is_removed() => None,
            None => self.view.as_ref().expect("a command that reads has a view").stored(key)?,
        };
        Ok(value.filter(|value| !value.has_expired(to_time(self.time))))
    }
}
