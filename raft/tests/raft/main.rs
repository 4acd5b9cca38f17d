//! All of the package's tests, as one program.

#[path = "../../node/client.rs"]
mod client;
#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only `faults` kills nodes"))]
#[path = "../../node/cluster.rs"]
mod cluster;

mod support;

mod commands;
mod crashes;
mod log;
mod node;
mod snapshots;
mod suite;

// These pause nodes by signals, and read their memory use from `/proc`.
#[cfg(target_os = "linux")]
mod faults;
