//! Reading and writing one typed keyspace.

use std::fmt;
use std::marker::PhantomData;
use std::ops::RangeBounds;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::encoding::{self, encode_key, encode_new_key, encode_range, encode_value};
use super::{AsKey, Entries, StartsWith, Writable};
use crate::api::{Batch, Committing, Keyspace, Readable, Watch};
use crate::base::error::Result;

/// A sorted map from `K` to `V`, within a store. Like a [`Keyspace`], it is cheap to clone, can be
/// shared between threads, and keeps the store open.
///
/// The methods that end in `_in` work in a snapshot, a batch or a transaction. For any other call,
/// pass [`raw`](Self::raw) an [encoded key](Self::encode_key).
///
/// # Errors
/// Beside the [errors of any read or write](crate#errors), a key or value that cannot be encoded
/// gives [`InvalidArgument`](crate::Error::InvalidArgument), which in a batch or transaction fails
/// the commit. Stored bytes that cannot be decoded give [`Malformed`](crate::Error::Malformed).
pub struct Typed<K, V> {
    raw: Keyspace,
    types: PhantomData<fn() -> (K, V)>,
}

impl<K: Serialize + DeserializeOwned, V: Serialize + DeserializeOwned> Typed<K, V> {
    pub(super) fn new(raw: Keyspace) -> Self {
        Self { raw, types: PhantomData }
    }

    /// The value of `key`, if it has one.
    pub fn get(&self, key: &(impl AsKey<K> + ?Sized)) -> Result<Option<V>> {
        self.raw.get(encode_key(key)?)?.map(|value| self.decode_value(&value)).transpose()
    }

    /// [`get`](Self::get), as `source` sees the keyspace.
    pub fn get_in(
        &self,
        source: &impl Readable,
        key: &(impl AsKey<K> + ?Sized),
    ) -> Result<Option<V>> {
        let value = source.read(&self.raw).get(encode_key(key)?)?;
        value.map(|value| self.decode_value(&value)).transpose()
    }

    /// Whether `key` has a value.
    pub fn contains_key(&self, key: &(impl AsKey<K> + ?Sized)) -> Result<bool> {
        self.raw.contains_key(encode_key(key)?)
    }

    /// All entries, in key order.
    pub fn iter(&self) -> Entries<K, V> {
        self.range(..)
    }

    /// The entries whose keys are in `range`.
    pub fn range(&self, range: impl RangeBounds<K>) -> Entries<K, V> {
        Entries::new(encode_range(range).map(|range| self.raw.range(range)))
    }

    /// [`range`](Self::range), as `source` sees the keyspace.
    pub fn range_in(&self, source: &impl Readable, range: impl RangeBounds<K>) -> Entries<K, V> {
        Entries::new(encode_range(range).map(|range| source.read(&self.raw).range(range)))
    }

    /// The entries whose keys' first parts equal `prefix`. A string among them must match whole.
    pub fn prefix<P: Serialize>(&self, prefix: &P) -> Entries<K, V>
    where
        K: StartsWith<P>,
    {
        Entries::new(encode_key(prefix).map(|prefix| self.raw.prefix(prefix)))
    }

    /// [`prefix`](Self::prefix), as `source` sees the keyspace.
    pub fn prefix_in<P: Serialize>(&self, source: &impl Readable, prefix: &P) -> Entries<K, V>
    where
        K: StartsWith<P>,
    {
        Entries::new(encode_key(prefix).map(|prefix| source.read(&self.raw).prefix(prefix)))
    }

    /// Sets the value of `key`.
    pub fn insert(&self, key: &(impl AsKey<K> + ?Sized), value: &V) -> Result<()> {
        self.raw.insert(encode_new_key::<K>(key)?, encode_value(value)?)
    }

    /// [`insert`](Self::insert) for async code.
    pub fn insert_async(&self, key: &(impl AsKey<K> + ?Sized), value: &V) -> Committing {
        let mut batch = Batch::new(&self.raw.store);
        self.insert_in(&mut batch, key, value);
        batch.commit_async()
    }

    /// [`insert`](Self::insert), as a part of `writes`.
    pub fn insert_in(&self, writes: &mut impl Writable, key: &(impl AsKey<K> + ?Sized), value: &V) {
        writes.batch().attempt(|batch| {
            batch.insert(&self.raw, encode_new_key::<K>(key)?, encode_value(value)?);
            Ok(())
        });
    }

    /// [`insert_in`](Self::insert_in), until `ttl` has passed.
    pub fn insert_with_ttl_in(
        &self,
        writes: &mut impl Writable,
        key: &(impl AsKey<K> + ?Sized),
        value: &V,
        ttl: Duration,
    ) {
        writes.batch().attempt(|batch| {
            batch.insert_with_ttl(&self.raw, encode_new_key::<K>(key)?, encode_value(value)?, ttl);
            Ok(())
        });
    }

    /// Removes `key`, whether or not it is there.
    pub fn remove(&self, key: &(impl AsKey<K> + ?Sized)) -> Result<()> {
        self.raw.remove(encode_key(key)?)
    }

    /// [`remove`](Self::remove), as a part of `writes`.
    pub fn remove_in(&self, writes: &mut impl Writable, key: &(impl AsKey<K> + ?Sized)) {
        writes.batch().attempt(|batch| encode_key(key).map(|key| batch.remove(&self.raw, key)));
    }

    /// Removes every key in `range`. It costs the same however many there are.
    pub fn remove_range(&self, range: impl RangeBounds<K>) -> Result<()> {
        self.raw.remove_range(encode_range(range)?)
    }

    /// Removes every key whose first parts equal `prefix`. It costs the same however many there are.
    pub fn remove_prefix<P: Serialize>(&self, prefix: &P) -> Result<()>
    where
        K: StartsWith<P>,
    {
        self.raw.remove_prefix(encode_key(prefix)?)
    }

    /// [`Keyspace::watch`] for the keys whose first parts equal `prefix`, or for all with `&()`.
    /// Pass what the events hold to [`decode_key`](Self::decode_key) and
    /// [`decode_value`](Self::decode_value).
    pub fn watch<P: Serialize>(&self, prefix: &P) -> Watch
    where
        K: StartsWith<P>,
    {
        encode_key(prefix).map_or_else(Watch::refused, |prefix| self.raw.watch(prefix))
    }

    /// The same keyspace as bytes. Nothing checks what is written through it.
    pub fn raw(&self) -> &Keyspace {
        &self.raw
    }

    /// The bytes that `key` is stored as.
    pub fn encode_key(&self, key: &(impl AsKey<K> + ?Sized)) -> Result<Vec<u8>> {
        encode_new_key::<K>(key)
    }

    /// The bytes that `value` is stored as.
    pub fn encode_value(&self, value: &V) -> Result<Vec<u8>> {
        encode_value(value)
    }

    /// The key that is stored as `bytes`.
    pub fn decode_key(&self, bytes: &[u8]) -> Result<K> {
        encoding::decode_key(bytes)
    }

    /// The value that is stored as `bytes`.
    pub fn decode_value(&self, bytes: &[u8]) -> Result<V> {
        encoding::decode_value(bytes)
    }
}

impl<K, V> Clone for Typed<K, V> {
    fn clone(&self) -> Self {
        Self { raw: self.raw.clone(), types: PhantomData }
    }
}

impl<K, V> fmt::Debug for Typed<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Typed").field(&self.raw).finish()
    }
}
