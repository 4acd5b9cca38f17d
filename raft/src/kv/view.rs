//! Reading the state.

use std::sync::Arc;
use std::time::SystemTime;
use std::{fmt, io, iter};

use openraft::type_config::alias::LogIdOf;
use sievedb::{Bytes, Expiry, KeyRange};

use super::config::TypeConfig;
use super::state::{APPLIED, State, TIME};
use super::time::to_time;
use crate::codec::decode;

/// What a key holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Value {
    /// The value itself.
    pub bytes: Bytes,
    /// The log's time from which the key is absent, if there is one.
    pub expires: Option<SystemTime>,
}

impl Value {
    fn new(bytes: Bytes, expiry: Option<Expiry>) -> Self {
        match expiry {
            Some(Expiry::At(time)) => Self { bytes, expires: Some(time) },
            _ => Self { bytes, expires: None },
        }
    }

    /// Whether the key is absent once the log's time is `time`.
    pub fn has_expired(&self, time: SystemTime) -> bool {
        self.expires.is_some_and(|expires| expires <= time)
    }
}

/// This replica's keys after one entry of the log. Its reads may wait for the disk.
///
/// It goes on showing that moment, even if a snapshot is installed meanwhile.
pub struct View {
    snapshot: sievedb::Snapshot,
    time: SystemTime,
    /// Last, so that the store is closed before its files can be deleted.
    state: Arc<State>,
}

impl View {
    pub(super) fn new(state: Arc<State>) -> io::Result<Self> {
        let snapshot = state.db.snapshot();
        let time = snapshot.get(&state.records, TIME)?.map(|it| decode(&it, "the log's time"));
        Ok(Self { snapshot, time: to_time(time.transpose()?.unwrap_or(0)), state })
    }

    /// The log's time.
    pub fn time(&self) -> SystemTime {
        self.time
    }

    /// The last entry that had been applied.
    ///
    /// # Errors
    ///
    /// If the store cannot be read.
    pub fn applied(&self) -> io::Result<Option<LogIdOf<TypeConfig>>> {
        let record = self.snapshot.get(&self.state.records, APPLIED)?;
        record.map(|record| decode(&record, "the last applied entry")).transpose()
    }

    /// The value of `key`, if it has one.
    ///
    /// # Errors
    ///
    /// If the store cannot be read.
    pub fn get(&self, key: impl AsRef<[u8]>) -> io::Result<Option<Value>> {
        Ok(self.stored(key.as_ref())?.filter(|value| !value.has_expired(self.time)))
    }

    /// [`Self::get`], but the value may have expired.
    pub(super) fn stored(&self, key: &[u8]) -> io::Result<Option<Value>> {
        let Some(bytes) = self.snapshot.get(&self.state.db, key)? else { return Ok(None) };
        Ok(Some(Value::new(bytes, self.snapshot.expiry(&self.state.db, key)?)))
    }

    /// The keys in `range` and their values, in key order. It ends after an error.
    pub fn range(&self, range: impl KeyRange) -> impl Iterator<Item = io::Result<(Bytes, Value)>> {
        let mut cursor = Some(self.snapshot.range(&self.state.db, range).into_cursor());
        let entries = iter::from_fn(move || {
            let mut at = cursor.take()?;
            let (key, bytes) = match at.next().transpose()? {
                Ok((key, bytes)) => (Bytes::copy_from_slice(key), Bytes::copy_from_slice(bytes)),
                Err(error) => return Some(Err(error.into())),
            };
            Some(Ok((key, Value::new(bytes, cursor.insert(at).expiry()))))
        });
        entries.filter(|entry| !matches!(entry, Ok((_, value)) if value.has_expired(self.time)))
    }
}

impl fmt::Debug for View {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("View").field("time", &self.time).finish_non_exhaustive()
    }
}
