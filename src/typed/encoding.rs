//! Keys are stored in MyRocks' memcomparable format, and values as MessagePack with field names.

use std::fmt::Display;
use std::ops::{Bound, RangeBounds};

use bytes::Buf;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::base::error::{Error, Result};

pub(super) fn encode_key(key: &(impl Serialize + ?Sized)) -> Result<Vec<u8>> {
    memcomparable::to_vec(&key).map_err(|why| cannot_store("key", why))
}

/// Some types can be written in this format but not read, and one such key would break every scan.
pub(super) fn encode_new_key<K: DeserializeOwned>(
    key: &(impl Serialize + ?Sized),
) -> Result<Vec<u8>> {
    let bytes = encode_key(key)?;
    decode_key::<K>(&bytes).map_err(|why| cannot_store("key", why))?;
    Ok(bytes)
}

pub(super) type Bounds = (Bound<Vec<u8>>, Bound<Vec<u8>>);

pub(super) fn encode_range<K: Serialize>(range: impl RangeBounds<K>) -> Result<Bounds> {
    let encode = |bound: Bound<&K>| match bound {
        Bound::Included(key) => encode_key(key).map(Bound::Included),
        Bound::Excluded(key) => encode_key(key).map(Bound::Excluded),
        Bound::Unbounded => Ok(Bound::Unbounded),
    };
    Ok((encode(range.start_bound())?, encode(range.end_bound())?))
}

/// Within a tagged enum or a flattened field, serde reads only the human-readable form of a type
/// that has two, such as an IP address.
pub(super) fn encode_value(value: &impl Serialize) -> Result<Vec<u8>> {
    let mut out = rmp_serde::Serializer::new(Vec::new()).with_struct_map().with_human_readable();
    value.serialize(&mut out).map_err(|why| cannot_store("value", why))?;
    Ok(out.into_inner())
}

pub(super) fn decode_key<K: DeserializeOwned>(bytes: &[u8]) -> Result<K> {
    let mut input = Padded { rest: bytes, has_overrun: false };
    let key = K::deserialize(&mut memcomparable::Deserializer::new(&mut input));
    let why = match key {
        _ if input.has_overrun => "it ends too soon".into(),
        Ok(key) if input.rest.is_empty() => return Ok(key),
        Ok(_) => "it is too long".into(),
        Err(why) => why.to_string(),
    };
    let why = format!("\"{}\": {why}", bytes.escape_ascii());
    Err(Error::Malformed { what: "key of this type", why })
}

pub(super) fn decode_value<V: DeserializeOwned>(mut bytes: &[u8]) -> Result<V> {
    let value = V::deserialize(&mut rmp_serde::Deserializer::new(&mut bytes).with_human_readable());
    let why = match value {
        Ok(value) if bytes.is_empty() => return Ok(value),
        Ok(_) => "it is too long".into(),
        Err(why) => why.to_string(),
    };
    Err(Error::Malformed { what: "value of this type", why })
}

fn cannot_store(what: &str, why: impl Display) -> Error {
    Error::InvalidArgument(format!("the {what} cannot be stored: {why}"))
}

/// A key with endless padding after it, because the decoder panics if its input runs out.
/// The padding is no valid tag, so it ends any string, sequence or enum with an error.
struct Padded<'a> {
    rest: &'a [u8],
    has_overrun: bool,
}

impl Buf for Padded<'_> {
    fn remaining(&self) -> usize {
        usize::MAX
    }

    fn chunk(&self) -> &[u8] {
        if self.rest.is_empty() { &[0xff; 16] } else { self.rest }
    }

    fn advance(&mut self, len: usize) {
        self.has_overrun |= len > self.rest.len();
        self.rest = self.rest.get(len..).unwrap_or_default();
    }
}
