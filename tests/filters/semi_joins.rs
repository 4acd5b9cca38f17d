//! Filters built from a store, and pushed down into scans.

use std::collections::BTreeMap;

use sievedb::filter::{Classic, Filter, Kind, Shape};
use sievedb::{Bytes, Iter};

use crate::support::{KINDS, Store, filled, key, uniform};

fn entries(iter: impl Iterator<Item = sievedb::Result<(Bytes, Bytes)>>) -> Vec<(Bytes, Bytes)> {
    iter.map(Result::unwrap).collect()
}

#[test]
fn a_filtered_scan_is_the_plain_scan_less_the_keys_that_fail() {
    for (seed, kind) in (0..).zip(KINDS) {
        // Snapshots keep old versions in the tables, and some keys have enough to span blocks.
        let (db, mut snapshots) = (Store::new(), Vec::new());
        for step in 0..12_000 {
            let draw = uniform(seed, 2 * step);
            let n = (uniform(seed, 2 * step + 1).powi(4) * 3000.0) as u64;
            match draw {
                ..0.0003 => db.remove_range(key(0, n)..key(0, n + 100)).unwrap(),
                ..0.2 => db.remove(key(0, n)).unwrap(),
                _ => db.insert(key(0, n), format!("{step:0>90}")).unwrap(),
            }
            if step % 40 == 0 {
                snapshots.push(db.snapshot());
            }
            if step % 3500 == 3499 {
                db.flush().unwrap();
            }
        }
        let mut transaction = db.begin();
        transaction.insert(&db, key(0, 0), "own");
        let range = || key(0, 100)..key(0, 2500);
        let scans: [&dyn Fn() -> Iter; 4] =
            [&|| db.iter(), &|| db.range(range()), &|| snapshots[130].iter(&db), &|| {
                transaction.iter(&db)
            }];
        for (scan, every) in scans.iter().flat_map(|scan| [1, 3, 200].map(|every| (scan, every))) {
            let shape = Shape::for_rate(kind, 3000 / every, 0.01).unwrap();
            let filter = filled(shape, (0..3000).step_by(every as usize).map(|n| key(0, n)));
            let all = entries(scan());
            let mut expected: Vec<_> =
                all.iter().filter(|(key, _)| filter.contains(key)).cloned().collect();
            assert_eq!(entries(scan().matching(filter.clone())), expected);

            let passing: BTreeMap<_, _> = expected.iter().cloned().collect();
            let mut cursor = scan().matching(filter.clone()).into_cursor();
            for bound in (0..3000).step_by(271).map(|n| Bytes::copy_from_slice(&key(0, n))) {
                let found = cursor.seek(&bound).unwrap().map(|(key, _)| key);
                assert_eq!(found, passing.range(bound.clone()..).next().map(|(key, _)| &key[..]));
                let before = cursor.prev().unwrap().map(|(key, _)| key);
                assert_eq!(before, passing.range(..bound).next_back().map(|(key, _)| &key[..]));
            }

            expected.reverse();
            assert_eq!(entries(scan().matching(filter).rev()), expected);
            // Keys that a filter hid must not be remembered as deleted.
            assert_eq!(entries(scan()), all);
        }
    }
}

#[test]
fn filters_stack_and_apply_to_what_is_left_of_a_scan() {
    let db = Store::new();
    db.ingest((0..600).map(|n| (key(0, n), ""))).unwrap();
    let every = |step| {
        filled(
            Shape::for_rate(Kind::Classic, 1000, 1e-6).unwrap(),
            (0..600).step_by(step).map(|n| key(0, n)),
        )
    };
    let mut iter = db.iter();
    iter.nth(9).unwrap().unwrap();
    iter.nth_back(9).unwrap().unwrap();
    let keys = entries(iter.matching(every(2)).matching(every(3))).into_iter().map(|(key, _)| key);
    assert!(keys.eq((12..590).step_by(6).map(|n| key(0, n).to_vec())));
}

#[test]
fn a_filter_of_a_range_is_sized_for_its_live_keys() {
    let db = Store::new();
    db.ingest((0..10_000).map(|n| (key(0, n), "value"))).unwrap();
    db.remove_range(key(0, 3000)..key(0, 4000)).unwrap();
    let live = || (2000..3000).chain(4000..6000).map(|n| key(0, n));
    let range = || db.range(key(0, 2000)..key(0, 6000));

    let expected = filled(Shape::for_rate(Kind::SplitBlock, 3000, 0.01).unwrap(), live());
    assert_eq!(range().build_filter(0.01).unwrap().to_bytes(), expected.to_bytes());

    let mut classic = Classic::new(5000, 0.01).unwrap();
    assert_eq!(range().insert_into(&mut classic).unwrap(), 3000);
    assert_eq!(classic.to_bytes(), filled(classic.shape(), live()).to_bytes());

    assert!(!db.prefix("none").build_filter(0.01).unwrap().contains(key(0, 0)));
    assert!(range().build_filter(2.0).is_err());
}

#[test]
fn the_exact_form_has_no_false_positives() {
    let db = Store::new();
    db.ingest((0..5000).map(|n| (key(0, 2 * n), ""))).unwrap();
    db.remove(key(0, 4)).unwrap();
    let numbers = || (0..10_000).rev().chain([2, 2]);
    let keys: Vec<_> = numbers().map(|n| key(0, n)).collect();
    let expected: Vec<bool> = numbers().map(|n| n % 2 == 0 && n != 4).collect();
    assert_eq!(db.contains_many(&keys).unwrap(), expected);
}
