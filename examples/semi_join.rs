//! Joins a few customers in one store with many orders in another, as if over a network.
//!
//! Instead of asking for every order, the customers' side sends a filter of its keys. The orders'
//! side sends back only what passes, and the few false positives are dropped on arrival.

use sievedb::filter::{Filter, SplitBlock};
use sievedb::{Db, Result};

const ACCOUNTS: u32 = 200_000;
/// One account in this many belongs to a premium customer.
const PREMIUM_EVERY: usize = 50;

fn account(number: u32) -> String {
    format!("account/{number:07}")
}

pub fn main() -> Result<()> {
    let (customers, orders) = (Db::temporary()?, Db::temporary()?);
    let premium = (0..ACCOUNTS).step_by(PREMIUM_EVERY);
    customers.ingest(premium.clone().map(|n| (account(n), "premium")))?;
    orders.ingest((0..ACCOUNTS).map(|n| {
        (account(n), format!(r#"{{"latest_order":{n},"items":{},"status":"shipped"}}"#, n % 7 + 1))
    }))?;

    // On the customers' side.
    let request = customers.iter().build_filter(0.01)?.to_bytes();

    // On the orders' side.
    let filter = SplitBlock::from_bytes(&request)?;
    let expected = orders.estimate_matching(.., &filter)?;
    let reply: Vec<_> = orders.iter().matching(filter).collect::<Result<_>>()?;

    // Back on the customers' side.
    let keys: Vec<_> = reply.iter().map(|(key, _)| key).collect();
    let joined = customers.contains_many(&keys)?.into_iter().filter(|&present| present).count();
    assert_eq!(joined, premium.len(), "a filter never loses a match");

    let size = |(key, value): &(sievedb::Bytes, sievedb::Bytes)| key.len() + value.len();
    let shipped = request.len() + reply.iter().map(size).sum::<usize>();
    let everything = orders.iter().map(|entry| Ok(size(&entry?))).sum::<Result<usize>>()?;
    assert!(shipped < everything / 10);

    println!("filter sent:    {} bytes for {} customers", request.len(), premium.len());
    println!("rows expected:  {}", expected.keys);
    println!("rows returned:  {}, of which {joined} joined", reply.len());
    println!("bytes shipped:  {shipped}, against {everything} for all {ACCOUNTS} rows");
    let saved = everything - shipped;
    println!("bytes saved:    {saved} ({:.1}%)", 100.0 * saved as f64 / everything as f64);
    Ok(())
}
