//! An embedded key-value store.
#![warn(missing_docs)]

mod envelope;
mod error;
pub mod filter;
mod fs;
mod hash;
mod prefetch;
pub mod sketch;

pub use error::{Error, Result};
