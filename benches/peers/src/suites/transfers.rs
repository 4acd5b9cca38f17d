//! Transactions that move money between accounts.

use anyhow::{Result, ensure};

use crate::data::{Data, Scratch};
use crate::engines::Bank;
use crate::job::Job;
use crate::random::Rng;
use crate::timing;

pub fn run<B: Bank>(job: &Job) -> Result<()> {
    job.row("transfer", || transfers::<B>(job, 1))?;
    job.row("transfer-2", || transfers::<B>(job, 2))
}

/// Times transfers between random accounts, then checks every balance.
fn transfers<B: Bank>(job: &Job, threads: usize) -> Result<f64> {
    let (dir, accounts) = (job.scratch()?, Data::random(job.records.min(50_000)));
    let bank = B::open(dir.path(), job.setup())?;
    let transfer = |pair: [u64; 2], amount, [a, b]: &mut [Scratch; 2]| {
        bank.transfer([accounts.key(pair[0], a), accounts.key(pair[1], b)], amount)
    };
    let pairs = || (0..accounts.len / 2).map(|pair| [2 * pair, 2 * pair + 1]);
    let mut buffers = Default::default();
    pairs().try_for_each(|pair| transfer(pair, 0, &mut buffers).map(drop))?;

    let tellers = (0..threads).map(|thread| {
        let ledger = vec![0_i64; accounts.len as usize];
        (ledger, Rng::new(&format!("teller {thread}")), Default::default())
    });
    let (each, tellers) = timing::together(job.time_box(), tellers, |(ledger, rng, buffers)| {
        let from = rng.below(accounts.len);
        let to = (from + 1 + rng.below(accounts.len - 1)) % accounts.len;
        ledger[from as usize] -= 1;
        ledger[to as usize] += 1;
        transfer([from, to], 1, buffers).map(drop)
    })?;

    for pair in pairs() {
        let due = pair.map(|account| tellers.iter().map(|teller| teller.0[account as usize]).sum());
        ensure!(
            transfer(pair, 0, &mut buffers)? == due.map(i64::to_le_bytes),
            "a balance is wrong"
        );
    }
    Ok(each)
}
