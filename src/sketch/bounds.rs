//! A number with error bounds.

use std::fmt;

/// A normal variable lies within this many standard deviations of its mean 95% of the time.
pub(crate) const Z95: f64 = 1.96;

/// An approximate count. The true one lies in `low..=high` about 95% of the time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Estimate {
    /// The best guess.
    pub value: u64,
    /// The lower bound.
    pub low: u64,
    /// The upper bound.
    pub high: u64,
}

impl Estimate {
    /// Whether `count` is within the bounds.
    pub fn contains(self, count: u64) -> bool {
        (self.low..=self.high).contains(&count)
    }

    /// Rounds to whole numbers, none below zero.
    pub(crate) fn rounded(low: f64, value: f64, high: f64) -> Self {
        let [low, value, high] = [low.min(value), value, high.max(value)].map(|n| n.round() as u64);
        Self { value, low, high }
    }

    pub(crate) fn normal(value: f64, deviation: f64) -> Self {
        Self::rounded(value - Z95 * deviation, value, value + Z95 * deviation)
    }
}

impl fmt::Display for Estimate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { value, low, high } = self;
        if low == high { write!(f, "{value}") } else { write!(f, "{value} ({low} to {high})") }
    }
}
