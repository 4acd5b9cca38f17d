//! Counts a keyspace's reads by key, when asked to.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::bounds::Estimate;
use super::frequent::FrequentKeys;

#[derive(Default)]
pub(crate) struct ReadTracker {
    /// Spares reads the lock while there is no sketch.
    is_on: AtomicBool,
    sketch: Mutex<Option<Box<FrequentKeys>>>,
}

impl ReadTracker {
    pub fn restart(&self, sketch: Option<FrequentKeys>) {
        let mut current = self.sketch.lock();
        self.is_on.store(sketch.is_some(), Relaxed);
        *current = sketch.map(Box::new);
    }

    #[inline(always)]
    pub fn note(&self, keys: &[impl AsRef<[u8]>]) {
        if self.is_on.load(Relaxed) {
            self.count(keys);
        }
    }

    #[cold]
    fn count(&self, keys: &[impl AsRef<[u8]>]) {
        if let Some(sketch) = &mut *self.sketch.lock() {
            keys.iter().for_each(|key| sketch.insert(key));
        }
    }

    pub fn top(&self) -> Vec<(Vec<u8>, Estimate)> {
        self.sketch.lock().as_ref().map(|sketch| sketch.top()).unwrap_or_default()
    }
}
