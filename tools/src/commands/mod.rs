//! One module a command. Each has its `Args` and a `run`.

pub mod backup;
pub mod bench;
pub mod compact;
pub mod completions;
pub mod count;
pub mod delete;
pub mod diff;
pub mod dump;
pub mod estimate;
pub mod explain;
pub mod export;
pub mod filter;
pub mod get;
pub mod keyspaces;
pub mod load;
pub mod put;
pub mod repair;
pub mod report;
pub mod scan;
pub mod stats;
pub mod verify;
