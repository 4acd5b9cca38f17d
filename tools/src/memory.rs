//! Turns a lack of memory into an error. A failed allocation would abort the process instead.

use std::hint::black_box;

use anyhow::{Result, anyhow, ensure};

use crate::units;

/// What the memory is for, wherever a row of the input needs more.
pub const LONG_ROW: &str = "a row this long";

/// Checks that `bytes` more can be had, without touching or keeping them.
pub fn check(bytes: usize, purpose: &str) -> Result<()> {
    let mut trial = Vec::<u8>::new();
    let is_available = trial.try_reserve_exact(bytes).is_ok();
    // An allocation that nothing uses may be optimised away.
    black_box(trial);
    ensure!(
        is_available,
        "there is not enough memory for {purpose}: it needs {} or more",
        units::bytes(bytes as u64)
    );
    Ok(())
}

/// Makes room for `more` bytes of a row.
#[inline]
pub fn reserve(buffer: &mut Vec<u8>, more: usize) -> Result<()> {
    buffer.try_reserve(more).map_err(|_| anyhow!("there is not enough memory for {LONG_ROW}"))
}

/// Follows a list of small records as it grows, and checks ahead that there is room for more.
#[derive(Default)]
pub struct Growth {
    held: usize,
    checked: usize,
}

impl Growth {
    /// What a record takes besides its bytes, while it is held and sorted.
    pub const OVERHEAD: usize = 128;
    /// What the store that the records are for takes.
    pub const RESERVE: usize = 64 << 20;

    pub fn add(&mut self, bytes: usize, purpose: &str) -> Result<()> {
        self.held += bytes + Self::OVERHEAD;
        if self.held <= self.checked {
            return Ok(());
        }
        self.checked = self.held + self.held / 2;
        check(self.held + Self::RESERVE, purpose)
    }
}
