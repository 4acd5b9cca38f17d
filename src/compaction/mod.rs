//! Turns memtables and tables into new tables.
//!
//! [`pick`] says what to merge, [`retain`] which entries survive, and [`plan`] how large
//! their filters are; none of these does I/O. [`rewrite`] does the work, for a flush,
//! a compaction and a checkpoint alike. [`survey`] looks for space worth reclaiming.

pub(crate) mod bits;
mod job;
pub(crate) mod pick;
pub(crate) mod plan;
mod retain;
mod rewrite;
mod run_writer;
pub(crate) mod survey;

pub(crate) use self::job::{Action, Job};
pub(crate) use self::retain::Horizon;
pub(crate) use self::rewrite::Rewrite;
pub(crate) use self::run_writer::{RunWriter, Sizes};
