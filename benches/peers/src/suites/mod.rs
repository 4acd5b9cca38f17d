//! The workloads.

mod breadth;
mod calls;
mod core;
mod prefixes;
mod range_deletes;
mod ranges;
mod real;
mod scale;
mod service;
mod shrink;
mod transfers;
mod upkeep;
mod values;
mod writes;
mod ycsb;

use anyhow::{Result, bail};

use crate::engines::{self, Engine, Lsm, Name, Service};
use crate::job::Job;
use crate::plan::Suite;

pub fn run(job: Job) -> Result<()> {
    match job.engine.family() {
        #[cfg(feature = "sievedb")]
        Name::Sievedb | Name::SievedbZstd | Name::Baseline => {
            run_service::<engines::sieve::Sieve>(&job)
        }
        #[cfg(feature = "others")]
        Name::Rocksdb | Name::RocksdbZstd | Name::Ribbon => {
            run_service::<engines::rocks::Rocks>(&job)
        }
        #[cfg(feature = "others")]
        Name::Fjall => run_lsm::<engines::fjall::Fjall>(&job),
        #[cfg(feature = "others")]
        Name::Surrealkv => run_any::<engines::surreal::Surreal>(&job),
        #[cfg(feature = "others")]
        Name::BfTree => run_any::<engines::bf::BfTree>(&job),
        #[cfg(feature = "others")]
        Name::Lmdb => run_any::<engines::lmdb::Lmdb>(&job),
        #[cfg(feature = "others")]
        Name::Redb => run_any::<engines::redb::Redb>(&job),
        other => bail!("this program was built without {}", other.label()),
    }
}

fn run_service<E: Service + Lsm>(job: &Job) -> Result<()> {
    run_lsm::<E>(job)?;
    match job.suite {
        Suite::Service => service::counters_and_followers::<E>(job),
        Suite::Breadth => calls::run_for_servers::<E>(job),
        _ => Ok(()),
    }
}

fn run_lsm<E: Lsm>(job: &Job) -> Result<()> {
    match job.suite {
        Suite::Real => real::run::<E>(job),
        Suite::Ranges => ranges::run::<E>(job),
        Suite::Values => values::run::<E>(job),
        Suite::Upkeep => upkeep::run::<E>(job),
        Suite::Features => {
            range_deletes::tombstone_cost::<E>(job)?;
            prefixes::blocks_needed::<E>(job)?;
            shrink::run::<E>(job)
        }
        Suite::Scale => scale::run::<E>(job),
        Suite::Breadth => breadth::run::<E>(job),
        Suite::Main | Suite::Mixes | Suite::Service => run_any::<E>(job),
    }
}

fn run_any<E: Engine>(job: &Job) -> Result<()> {
    match job.suite {
        Suite::Main => core::run::<E>(job),
        Suite::Mixes => ycsb::alone::<E>(job),
        Suite::Service => service::tasks::<E>(job),
        _ => bail!("this suite does not run {}", job.engine.label()),
    }
}
