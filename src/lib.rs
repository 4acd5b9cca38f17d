//! An embedded key-value store.
#![warn(missing_docs)]

mod error;
mod fs;

pub use error::{Error, Result};
