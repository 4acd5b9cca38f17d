//! Filters that have been pushed down into a scan.

use std::sync::Arc;

use super::interface::Filter;

/// The part of [`Filter`] that a scan needs, without the generics.
trait Probe: Send + Sync {
    fn one(&self, key: &[u8]) -> bool;
    fn many(&self, keys: &[&[u8]]) -> Vec<bool>;
}

impl<F: Filter + Send + Sync> Probe for F {
    fn one(&self, key: &[u8]) -> bool {
        self.contains(key)
    }

    fn many(&self, keys: &[&[u8]]) -> Vec<bool> {
        self.contains_many(keys)
    }
}

/// The filters that a key must pass. Nearly every scan has none.
#[derive(Clone, Default)]
pub(crate) struct Sieve(Vec<Arc<dyn Probe>>);

impl Sieve {
    pub fn add(&mut self, filter: impl Filter + Send + Sync + 'static) {
        self.0.push(Arc::new(filter));
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline(always)]
    pub fn passes(&self, key: &[u8]) -> bool {
        self.0.iter().all(|filter| filter.one(key))
    }

    /// Probes for all the items' keys at once, and drops those that fail, but never the first.
    #[inline(never)]
    pub fn thin<'k, T>(&self, items: &mut Vec<T>, key_of: impl Fn(&T) -> &'k [u8]) {
        for filter in &self.0 {
            let keys: Vec<&[u8]> = items.iter().skip(1).map(&key_of).collect();
            let mut passed = std::iter::once(true).chain(filter.many(&keys));
            items.retain(|_| passed.next() == Some(true));
        }
    }
}
