//! The workloads.

mod breadth;
mod calls;
mod commands;
mod core;
mod features;
mod scale;
mod writes;
mod ycsb;

use anyhow::Result;

use crate::engines::{Fjall, Lmdb, Name, Redb, Rocks, Sieve};
use crate::job::{Job, Suite};

pub fn run(job: Job) -> Result<()> {
    match (job.suite, job.engine) {
        (Suite::Main, Name::Sievedb) => core::run::<Sieve>(&job),
        (Suite::Main, Name::Rocksdb) => core::run::<Rocks<false>>(&job),
        (Suite::Main, Name::Ribbon) => core::run::<Rocks<true>>(&job),
        (Suite::Main, Name::Fjall) => core::run::<Fjall>(&job),
        (Suite::Main, Name::Lmdb) => core::run::<Lmdb>(&job),
        (Suite::Main, Name::Redb) => core::run::<Redb>(&job),
        (Suite::Features, Name::Sievedb) => features::alone(&job),
        (Suite::Scale, Name::Sievedb) => scale::sievedb(&job),
        (Suite::Scale, Name::Rocksdb) => scale::rocksdb(&job),
        (Suite::Breadth, Name::Sievedb) => breadth::run::<Sieve>(&job),
        (Suite::Breadth, Name::Rocksdb) => breadth::run::<Rocks<false>>(&job),
        (Suite::Breadth, Name::Fjall) => breadth::run::<Fjall>(&job),
        _ => unreachable!("a suite runs only the engines of its plan"),
    }
}
