//! A replicated key-value store, as a state machine for openraft.
//!
//! Write by passing a [`Command`] to `Raft::client_write`. Read through [`StateMachine::view`],
//! after `Raft::ensure_linearizable` if the answer must be current.

// Each module imports only from those before it.
mod time;

mod command;
mod config;
mod disk;

mod home;
mod state;
mod view;

mod apply;
mod archive;
mod snapshot;

mod machine;

pub use self::command::{Command, MAX_COMMAND_LEN, MAX_OPS, Op, Refusal, Reply};
pub use self::config::TypeConfig;
pub use self::machine::StateMachine;
pub use self::snapshot::{Snapshot, SnapshotFiles};
pub use self::view::{Value, View};
