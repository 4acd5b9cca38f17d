//! Sketches: "about how many", in fixed memory.
//!
//! [`HyperLogLog`] counts distinct keys, and [`FrequentKeys`] finds the commonest. Both answer with
//! an [`Estimate`], which carries its 95% bounds.

mod bounds;
mod distinct;
mod frequent;

pub use bounds::Estimate;
pub use distinct::HyperLogLog;
pub use frequent::FrequentKeys;
