//! What `v1/` holds: a compacted table, one with every kind of entry and with versions that a
//! snapshot kept, an ingested one, and a log with every kind again.

use std::collections::BTreeMap;

use sievedb::{Bytes, Db};

use crate::{assert_holds, key};

fn value(n: u32) -> String {
    format!("value {n} ").repeat(n as usize % 7)
}

pub fn assert_contents(db: &Db, hour: u32) {
    let plain = |n| (Bytes::from(key(n)), Bytes::from(value(n)));
    let mut expected: BTreeMap<_, _> =
        [0].into_iter().chain(6..10).chain(20..590).map(plain).collect();
    expected.insert(key(1).into(), "overwritten twice".into());
    expected.insert("".into(), "the empty key".into());
    expected.insert(vec![0xff; 3].into(), vec![0, 1, 0xff].into());
    expected.extend((hour < 1).then(|| (key(3).into(), "expires in a table".into())));
    expected.extend((hour < 3).then(|| (key(5).into(), "expires in the log".into())));

    assert_eq!(db.keyspace_names().unwrap(), ["default", "other", "empty"]);
    assert_holds(db, &expected);
    assert_holds(&db.keyspace("empty").unwrap(), &BTreeMap::new());
    let other = db.keyspace("other").unwrap();
    assert_holds(&other, &(0..90).map(plain).collect());
    assert_eq!(other.prefix("key/00").count(), 90);
    assert_eq!(db.approximate_len().unwrap().value, expected.len() as u64);
}
