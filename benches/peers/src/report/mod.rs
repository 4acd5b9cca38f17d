//! Turns results into a table and a chart.

mod chart;
mod table;

pub use self::{chart::chart, table::table};
