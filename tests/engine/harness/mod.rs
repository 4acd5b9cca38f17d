//! One stream of operations, one model of what they should do, and one driver that compares the
//! store with it. The model test, the crash simulation and the fault injection all use these.

pub mod config;
pub mod driver;
pub mod layout;
mod mirror;
pub mod model;
pub mod ops;
mod readers;
pub mod replay;
pub mod workload;
