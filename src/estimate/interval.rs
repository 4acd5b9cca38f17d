//! Arithmetic on quantities that are known to 95%.

use crate::sketch::{Estimate, Z95};

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Interval {
    pub low: f64,
    pub value: f64,
    pub high: f64,
}

impl Interval {
    pub fn exact(value: f64) -> Self {
        Self { low: value, value, high: value }
    }

    pub fn between(low: u64, high: u64) -> Self {
        Self { low: low as f64, value: low.midpoint(high) as f64, high: high as f64 }
    }

    /// How many there are, if each was sampled with chance `rate` and `found` were.
    ///
    /// This and [`Self::share`] are score intervals, which hold even when nothing was found.
    pub fn population(found: f64, rate: f64) -> Self {
        let doubt = Z95 * Z95 * (1.0 - rate);
        let (centre, reach) = (found + doubt / 2.0, (doubt * (found + doubt / 4.0)).sqrt());
        Self { low: (centre - reach) / rate, value: found / rate, high: (centre + reach) / rate }
    }

    /// The share that has some quality, if `hits` of `sampled` have it, sampled with chance `rate`.
    pub fn share(hits: f64, sampled: f64, rate: f64) -> Self {
        let (value, doubt) = (hits / sampled, Z95 * Z95 * (1.0 - rate));
        let (centre, reach) =
            (hits + doubt / 2.0, (doubt * (hits * (1.0 - value) + doubt / 4.0)).sqrt());
        let [low, high] = [centre - reach, centre + reach].map(|bound| bound / (sampled + doubt));
        Self { low, value, high }
    }

    /// The product of two quantities whose errors are independent, and so partly cancel.
    pub fn times(self, other: Self) -> Self {
        let value = self.value * other.value;
        let reach = |ours: f64, theirs: f64| {
            let (ours, theirs) = (ours - self.value, theirs - other.value);
            (ours * other.value).hypot(theirs * self.value).hypot(ours * theirs)
        };
        let low = (value - reach(self.low, other.low)).max(self.low * other.low);
        Self { low, value, high: value + reach(self.high, other.high) }
    }

    /// Combines two independent estimates of one quantity, trusting the narrower more.
    pub fn blend(self, other: Self) -> Self {
        let [ours, theirs] = [self, other].map(|it| it.width().max(1.0).powi(-2));
        let value = (ours * self.value + theirs * other.value) / (ours + theirs);
        let reach = (ours + theirs).powf(-0.5) / 2.0;
        Self { low: value - reach, value, high: value + reach }
    }

    /// Applies `change` to the bounds and the values of both, pair by pair.
    pub fn zip(self, other: Self, change: impl Fn(f64, f64) -> f64) -> Self {
        let [low, value] = [change(self.low, other.low), change(self.value, other.value)];
        Self { low, value, high: change(self.high, other.high) }
    }

    pub fn width(self) -> f64 {
        self.high - self.low
    }

    pub fn rounded(self) -> Estimate {
        Estimate::rounded(self.low, self.value, self.high)
    }
}

impl From<Estimate> for Interval {
    fn from(Estimate { value, low, high }: Estimate) -> Self {
        Self { low: low as f64, value: value as f64, high: high as f64 }
    }
}
