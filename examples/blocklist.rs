//! A URL blocklist: a small filter in memory clears nearly every URL, and the store confirms the rest.
//!
//! The filter counts, so that a URL can be taken off the list without building it anew.

use sievedb::filter::{Counting, Filter};
use sievedb::{Db, Keyspace, Result};

const LISTED: u32 = 20_000;
const VISITS: u32 = 200_000;

struct Blocklist {
    store: Keyspace,
    filter: Counting,
    store_reads: u32,
}

impl Blocklist {
    /// Builds the filter from the store, with room for the list to double.
    fn open(store: Keyspace) -> Result<Self> {
        let mut filter = Counting::new(2 * store.approximate_len()?.high + 1000, 0.01)?;
        store.iter().insert_into(&mut filter)?;
        Ok(Self { store, filter, store_reads: 0 })
    }

    fn is_blocked(&mut self, url: &str) -> Result<bool> {
        if !self.filter.contains(url) {
            return Ok(false);
        }
        self.store_reads += 1;
        self.store.contains_key(url)
    }

    fn list(&mut self, url: &str) -> Result<()> {
        // The filter counts insertions, so each URL must go in only once.
        if !self.is_blocked(url)? {
            self.store.insert(url, "")?;
            self.filter.insert(url);
        }
        Ok(())
    }

    fn unlist(&mut self, url: &str) -> Result<()> {
        // Ask the store first. Removing a false positive from the filter would lower the counters
        // of URLs that really are listed, and could let them through.
        if self.is_blocked(url)? {
            self.store.remove(url)?;
            self.filter.remove(url);
        }
        Ok(())
    }
}

fn bad(number: u32) -> String {
    format!("https://malware.example/{number:06}")
}

fn good(number: u32) -> String {
    format!("https://news.example/{number:06}")
}

pub fn main() -> Result<()> {
    let db = Db::temporary()?;
    let store = db.keyspace("blocklist")?;
    store.ingest((0..LISTED).map(|n| (bad(n), "")))?;
    let mut blocklist = Blocklist::open(store)?;
    let kib = blocklist.filter.shape().bits() / 8 / 1024;
    println!("{LISTED} URLs listed, in a filter of {kib} KiB");

    for visit in 0..VISITS {
        assert!(!blocklist.is_blocked(&good(visit))?);
    }
    println!("{VISITS} harmless visits needed {} reads of the store", blocklist.store_reads);

    blocklist.list("https://phishing.example/")?;
    assert!(blocklist.is_blocked("https://phishing.example/")?);
    blocklist.unlist(&bad(0))?;
    assert!(!blocklist.is_blocked(&bad(0))?);
    println!("listed one more URL, and unlisted {}", bad(0));

    for visit in 0..VISITS {
        blocklist.unlist(&good(visit))?;
    }
    for number in 1..LISTED {
        assert!(blocklist.is_blocked(&bad(number))?);
    }
    println!("unlisting {VISITS} URLs that were never listed let no listed one through");
    Ok(())
}
