//! A table's summary section, from which counts are estimated without reading its data.

use crate::entry::Entry;

pub(super) struct SummaryBuilder;

impl SummaryBuilder {
    /// `keyspace_keys` is a lower bound on the distinct keys in the table's keyspace.
    pub fn new(_keyspace_keys: u64) -> Self {
        Self
    }

    /// Takes the table's newest version of each key, in key order.
    #[inline]
    pub fn add(&mut self, _entry: &Entry, _hash: u64) {}

    /// The section's contents. Empty for no section.
    pub fn finish(self) -> Vec<u8> {
        Vec::new()
    }
}
