//! Filters, sketches, estimates and semi-joins, through the public API.

mod damage;
mod interop;
mod operations;
mod rates;
mod sizing;
mod sketches;
mod support;
