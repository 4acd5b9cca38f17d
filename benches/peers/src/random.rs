//! Seeded random numbers, the same for every engine, and YCSB's Zipfian distribution.

pub const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;

/// The SplitMix64 finalizer: no two inputs give the same output.
#[inline]
pub const fn mix(x: u64) -> u64 {
    let x = x.wrapping_add(GOLDEN);
    let x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}

/// Maps random bits onto `0..limit`.
#[inline]
pub fn scale(bits: u64, limit: u64) -> u64 {
    ((u128::from(bits) * u128::from(limit)) >> 64) as u64
}

pub struct Rng(u64);

impl Rng {
    /// Each name has its own stream, so that no row finds another's keys in a cache.
    pub fn new(name: &str) -> Self {
        Self(name.bytes().fold(0, |seed, byte| mix(seed ^ u64::from(byte))))
    }

    #[inline]
    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(GOLDEN);
        mix(self.0)
    }

    #[inline]
    pub fn below(&mut self, limit: u64) -> u64 {
        scale(self.bits(), limit)
    }

    pub fn percent(&mut self, chance: u64) -> bool {
        self.below(100) < chance
    }
}

/// Draws ranks by the method of Gray et al. (SIGMOD 1994), with YCSB's skew.
pub struct Zipf {
    len: u64,
    zeta: f64,
    zeta_of_two: f64,
    eta: f64,
}

impl Zipf {
    const THETA: f64 = 0.99;

    pub fn new(len: u64) -> Self {
        let rest = 1.0 - Self::THETA;
        let zeta = |n: u64| {
            // Past the first terms, the integral is as good as the sum.
            let head = n.min(10_000);
            let sum: f64 = (1..=head).map(|rank| (rank as f64).powf(-Self::THETA)).sum();
            sum + ((n as f64 + 0.5).powf(rest) - (head as f64 + 0.5).powf(rest)) / rest
        };
        let eta = (1.0 - (2.0 / len as f64).powf(rest)) / (1.0 - zeta(2) / zeta(len));
        Self { len, zeta: zeta(len), zeta_of_two: zeta(2), eta }
    }

    /// A number below `len`; 0 is the most likely.
    pub fn rank(&self, rng: &mut Rng) -> u64 {
        let uniform = rng.bits() as f64 / u64::MAX as f64;
        if uniform * self.zeta < self.zeta_of_two {
            return u64::from(uniform * self.zeta >= 1.0);
        }
        let share = (self.eta * (uniform - 1.0) + 1.0).powf(1.0 / (1.0 - Self::THETA));
        ((self.len as f64 * share) as u64).min(self.len - 1)
    }

    /// The same, with the popular numbers scattered over the whole range.
    pub fn scattered(&self, rng: &mut Rng) -> u64 {
        scale(mix(self.rank(rng)), self.len)
    }
}
