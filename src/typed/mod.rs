//! Keyspaces of Rust values, with the `serde` feature. Start at [`Db::typed`].
//!
//! ```
//! #[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
//! struct Message {
//!     from: String,
//! }
//!
//! # let db = sievedb::Db::temporary()?;
//! let mail = db.typed::<(u32, String), Message>("mail")?;
//! mail.insert(&(7, "hello".into()), &Message { from: "ada".into() })?;
//! let ((_, subject), message) = mail.prefix(&(7,)).next().unwrap()?;
//! assert_eq!((&*subject, &*message.from), ("hello", "ada"));
//! assert!(db.typed::<u64, Message>("mail").is_err());
//! # Ok::<(), sievedb::Error>(())
//! ```
//!
//! # Keys
//! Keys sort as a derived `Ord` would sort them. They can be made of integers, floats, `bool`,
//! `char`, strings, options, sequences, tuples, structs, and enums of up to 256 variants, but not of
//! maps or untagged enums. An integer takes its own width, so a prefix filter of 4 bytes suits keys
//! that start with a `u32`.
//!
//! # Values
//! Values are MessagePack with field names, so serde's attributes all work. As in JSON, addresses
//! and UUIDs are stored as text, and `Some(None)` and `Some(())` are read back as `None`.
//! A `Vec<u8>` takes least room if it is serialized as bytes,
//! as with `serde_bytes`.
//!
//! # Changing the types
//! The keyspace records a fingerprint of what serde sees of both types: their primitives and
//! collections, and the names and order of their fields and variants. Renaming or moving a type, or
//! wrapping it in a newtype, does not change that. After any other change to the values' type, call
//! [`Db::retype`]. To change the keys' type, copy the entries to a new keyspace.
//!
//! The fingerprint cannot see into an untagged or internally tagged enum or a struct with a flattened
//! field, nor past a tuple member or map key that refuses made-up data, such as a URL. A mismatch in
//! such a part of a value shows as [`Error::Malformed`] when it is read.

mod encoding;
mod entries;
mod keyspace;
mod probe;
mod shape;

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::entries::Entries;
pub use self::keyspace::Typed;
use crate::api::{Batch, Db, Transaction};
use crate::base::error::{Error, Result};
use crate::base::options::KeyspaceOptions;

impl Db {
    /// The keyspace of this name, with keys of type `K` and values of type `V`. It is created if
    /// need be. For other settings, call [`keyspace_with`](Self::keyspace_with) too.
    ///
    /// # Errors
    /// [`Error::WrongTypes`] if it has [other types](crate::typed#changing-the-types), already holds
    /// plain bytes, or is the default keyspace. Otherwise those of [`keyspace`](Self::keyspace).
    pub fn typed<K, V>(&self, name: &str) -> Result<Typed<K, V>>
    where
        K: Serialize + DeserializeOwned,
        V: Serialize + DeserializeOwned,
    {
        let options = KeyspaceOptions::new().types(shape::fingerprint::<K, V>());
        self.keyspace_with(name, options).map(Typed::new)
    }

    /// [`typed`](Self::typed), but if the values were stored as another type, it checks that each
    /// can be read as a `V` and then records that type. No value is rewritten.
    ///
    /// That lets an enum gain a variant, or a struct a field with a default. Stop writing through
    /// handles of the old type first.
    ///
    /// # Errors
    /// [`Error::Malformed`] if a value cannot be read as a `V`, which leaves the keyspace as it
    /// was. Otherwise those of `typed`.
    pub fn retype<K, V>(&self, name: &str) -> Result<Typed<K, V>>
    where
        K: Serialize + DeserializeOwned,
        V: Serialize + DeserializeOwned,
    {
        let refusal = match self.typed(name) {
            Err(refusal @ Error::WrongTypes { .. }) => refusal,
            outcome => return outcome,
        };
        let (raw, new) = (self.existing_keyspace(name)?, shape::fingerprint::<K, V>());
        if !raw.options()?.types.is_some_and(|old| shape::have_same_keys(old, new)) {
            return Err(refusal);
        }
        let typed = Typed::new(raw);
        typed.iter().try_for_each(|entry| entry.map(drop))?;
        self.engine().replace_types(&typed.raw().state, new).map(|()| typed)
    }
}

/// A type that is stored just as the key type `K` is: `K` itself, `str` for a `String`, or a slice
/// for a `Vec`. A slice cannot stand for an array, whose length is not stored.
///
/// ```compile_fail
/// # let db = sievedb::Db::temporary()?;
/// let files = db.typed::<[u8; 4], ()>("files")?;
/// files.get(&[1u8, 2, 3, 4][..]);
/// # Ok::<(), sievedb::Error>(())
/// ```
pub trait AsKey<K>: Serialize {}

impl<K: Serialize> AsKey<K> for K {}
impl<T: Serialize + ?Sized> AsKey<Box<T>> for T {}
impl<T: Serialize> AsKey<Vec<T>> for [T] {}
impl AsKey<String> for str {}
impl AsKey<PathBuf> for Path {}

/// A key type whose first parts are `P`: a tuple and any shorter tuple of its first members, or any
/// key and `()`.
///
/// ```compile_fail
/// # let db = sievedb::Db::temporary()?;
/// let mail = db.typed::<(u32, String), ()>("mail")?;
/// mail.prefix(&(7u64,));
/// # Ok::<(), sievedb::Error>(())
/// ```
///
/// A struct that is a key can implement it, for a tuple of the types of its first fields.
pub trait StartsWith<P> {}

impl<K> StartsWith<()> for K {}

macro_rules! prefixes {
    ([$($taken:ident)*]) => {};
    ([$($taken:ident)*] $next:ident $($rest:ident)*) => {
        impl<$($taken,)* $next, $($rest),*> StartsWith<($($taken,)* $next,)>
            for ($($taken,)* $next, $($rest,)*) {}
        prefixes!([$($taken)* $next] $($rest)*);
    };
}
prefixes!([] A B);
prefixes!([] A B C);
prefixes!([] A B C D);
prefixes!([] A B C D E);
prefixes!([] A B C D E F);

/// A [`Batch`] or a [`Transaction`].
#[expect(private_bounds, reason = "a transaction's batch must stay out of users' reach")]
pub trait Writable: HasBatch {}

impl Writable for Batch {}
impl Writable for Transaction {}

trait HasBatch {
    fn batch(&mut self) -> &mut Batch;
}

impl HasBatch for Batch {
    fn batch(&mut self) -> &mut Batch {
        self
    }
}

impl HasBatch for Transaction {
    fn batch(&mut self) -> &mut Batch {
        Transaction::batch(self)
    }
}
