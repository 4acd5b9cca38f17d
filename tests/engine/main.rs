//! Shows that no crash, I/O error, race or damaged byte loses or invents data.
//! `docs/durability.md` has the promises, and the commands for longer runs.

mod harness;
mod support;

mod backups;
mod compaction;
mod contention;
mod costs;
mod crashes;
mod damage;
mod endings;
mod errors;
mod expiry;
mod faults;
mod followers;
mod full_disk;
mod futures;
mod fuzz;
mod growth;
mod interleavings;
mod large_values;
#[cfg(unix)]
mod limits;
mod log;
mod model;
mod operations;
#[cfg(unix)]
mod ownership;
mod processes;
mod savepoints;
mod soak;
mod space;
mod stalls;
mod tables;
mod threads;
mod transactions;
mod updates;
mod watching;
