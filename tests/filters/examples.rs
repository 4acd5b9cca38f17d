//! Runs the examples, which check their own results.

#[path = "../../examples/blocklist.rs"]
mod blocklist;
#[path = "../../examples/semi_join.rs"]
mod semi_join;
#[path = "../../examples/unique_visitors.rs"]
mod unique_visitors;

#[test]
fn blocklist() {
    blocklist::main().unwrap();
}

#[test]
fn semi_join() {
    semi_join::main().unwrap();
}

#[test]
fn unique_visitors() {
    unique_visitors::main().unwrap();
}
