//! Storage for [openraft] on [sievedb].
//!
//! - [`LogStore`] keeps the Raft log of any application.
//! - [`kv`] is a replicated key-value state machine, for those who need no other.
//!
//! The network is the application's. Every call fails with an [`std::io::Error`], as openraft's
//! traits require. If the store was the cause, its [`sievedb::Error`] is inside.
#![warn(missing_docs, missing_debug_implementations)]

mod codec;

pub mod kv;
mod log;

pub use crate::log::LogStore;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Manual;
