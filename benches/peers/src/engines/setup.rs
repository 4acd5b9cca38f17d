//! The settings that a suite chooses, which each adapter puts in its engine's terms.

use super::Name;

/// How to open a store.
#[derive(Clone, Copy)]
pub struct Setup {
    /// Which set-up of its engine to use.
    pub engine: Name,
    /// Whether a write must survive power loss, rather than only a killed process.
    pub synced: bool,
    /// All of sievedb's memory, and the cache alone of a peer.
    pub budget: usize,
    /// Whether RocksDB must keep to that budget too, filters and indexes included.
    pub is_tight: bool,
    pub prefix_filter: Option<usize>,
    /// Whether to keep values apart from keys, as the peers advise for large ones.
    pub large_values: bool,
    /// Whether the peers may spare themselves trying to compress those values.
    pub incompressible: bool,
    /// Whether scans from either end stop early, so that RocksDB should cache what they read.
    pub short_scans: bool,
    /// Whether RocksDB needs its merge operator for counters.
    pub counters: bool,
}

impl Setup {
    pub fn new(engine: Name, budget: usize) -> Self {
        Self {
            engine,
            synced: false,
            budget,
            is_tight: false,
            prefix_filter: None,
            large_values: false,
            incompressible: false,
            short_scans: false,
            counters: false,
        }
    }

    /// The size of each of a peer's write buffers, which it has on top of its cache.
    pub fn buffer_bytes(self) -> usize {
        self.budget / if self.is_tight { 4 } else { 3 }
    }
}
