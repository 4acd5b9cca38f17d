//! All of the package's tests, as one program.

#[path = "../../node/client.rs"]
mod client;
#[path = "../../node/cluster.rs"]
mod cluster;

mod support;

mod commands;
mod crashes;
mod log;
mod node;
mod snapshots;
mod suite;

// Pausing a process takes a signal.
#[cfg(unix)]
mod faults;
