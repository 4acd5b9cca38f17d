//! What `to_bytes` gave in any release must stay readable. The files in `data/0.1.0/` and
//! `data/0.2.0/` were written by those releases, and must never change.

use std::ops::Range;

use sievedb::Error;
use sievedb::filter::{AnyFilter, Filter, KeyType, Kind, Shape};
use sievedb::sketch::{Estimate, HyperLogLog};

use crate::damage::resealed;
use crate::support::{KINDS, filled};

/// Each frozen sketch holds the keys of `sketch(0..keys)`, and this is the count that 0.1.0 gave.
/// They are an empty list, a list, a set, registers after a union, and registers that overflow.
const SKETCHES: [(u64, u64); 5] = [(0, 0), (5, 5), (300, 300), (5000, 4997), (400_000, 402_191)];

fn frozen(release: &str, name: &str) -> Vec<u8> {
    let dir = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/filters/data");
    std::fs::read(format!("{dir}/{release}/{name}.bin")).unwrap()
}

fn frozen_sketch(keys: u64) -> HyperLogLog {
    HyperLogLog::from_bytes(&frozen("0.1.0", &format!("distinct-{keys}"))).unwrap()
}

fn sketch(numbers: Range<u64>) -> HyperLogLog {
    let mut sketch = HyperLogLog::new();
    numbers.for_each(|n| sketch.insert(n.to_le_bytes()));
    sketch
}

fn united(mut first: HyperLogLog, second: &HyperLogLog) -> HyperLogLog {
    first.union(second);
    first
}

#[test]
fn old_sketches_give_the_counts_that_they_gave() {
    for (keys, count) in SKETCHES {
        let estimate = frozen_sketch(keys).estimate();
        // A count after a union is worked out anew, by another formula.
        let slack = if keys == 5000 { 10 } else { 0 };
        assert!(estimate.value.abs_diff(count) <= slack, "{keys} keys: {estimate}");
        assert!(estimate.contains(keys));
    }
}

#[test]
fn a_key_in_an_old_sketch_and_a_new_one_is_counted_once() {
    for (keys, _) in SKETCHES {
        let (old, new) = (frozen_sketch(keys), sketch(0..keys));
        // A union of a sketch with itself leaves only the registers, which must all agree.
        let expected = united(new.clone(), &new);
        for both in [united(old.clone(), &old), united(old.clone(), &new)] {
            assert_eq!(both.estimate(), expected.estimate(), "{keys} keys");
            // A few keys are stored in no fixed order.
            assert!(keys < 5000 || both.to_bytes() == expected.to_bytes(), "{keys} keys");
        }

        for later in [sketch(keys / 2..keys + 100), sketch(keys / 2..keys + 9000)] {
            let expected = united(new.clone(), &later).estimate().value;
            for both in [united(old.clone(), &later), united(later.clone(), &old)] {
                assert!(both.estimate().value.abs_diff(expected) <= expected / 100, "{keys} keys");
            }
        }
    }
}

#[test]
fn nonsense_in_an_old_sketch_does_not_panic() {
    for (keys, _) in SKETCHES {
        let bytes = frozen("0.1.0", &format!("distinct-{keys}"));
        let places = (0..bytes.len()).filter(|&at| at < 80 || at + 40 > bytes.len());
        for (at, byte) in places.flat_map(|at| [0, 1, 0x3f, 0x7f, 0xff].map(|byte| (at, byte))) {
            match HyperLogLog::from_bytes(&resealed(&bytes, at, byte)) {
                Ok(read) => {
                    let read = united(read, &sketch(0..50));
                    let Estimate { low, value, high } = read.estimate();
                    assert!(low <= value && value <= high);
                    let again = HyperLogLog::from_bytes(&read.to_bytes()).unwrap();
                    assert_eq!(again.estimate(), read.estimate());
                }
                Err(error) => assert!(matches!(error, Error::Malformed { .. })),
            }
        }
    }
}

#[test]
fn old_filters_have_the_bits_that_their_keys_set_today() {
    for kind in KINDS {
        let old = AnyFilter::from_bytes(&frozen("0.1.0", &kind.to_string())).unwrap();
        let keys = || (0..60).map(|n| "k".repeat(n * 5));
        assert!(keys().all(|key| old.contains(key)));
        let new = filled(Shape::for_bits(kind, 60, 1024).unwrap().with_seed(7), keys());
        assert_eq!(old.to_bytes(), new.to_bytes(), "{kind}");
    }
}

#[test]
fn filters_keep_their_key_types() {
    for key_type in [KeyType::Bytes, KeyType::Int, KeyType::BigInt] {
        let shape = Shape::for_bits(Kind::SplitBlock, 60, 1024).unwrap().with_key_type(key_type);
        let new = filled(shape, (0..60_u64).map(u64::to_le_bytes));
        let old = AnyFilter::from_bytes(&frozen("0.2.0", &key_type.to_string())).unwrap();
        assert_eq!(old.shape().key_type(), Some(key_type));
        assert_eq!(old.to_bytes(), new.to_bytes(), "{key_type}");
    }
}

#[test]
fn sketches_of_the_second_layout_hold_what_their_keys_give_today() {
    // These are marks, registers, and registers that overflow.
    for keys in [300, 5000, 400_000] {
        let old = HyperLogLog::from_bytes(&frozen("0.2.0", &format!("distinct-{keys}"))).unwrap();
        let new = sketch(0..keys);
        assert_eq!(old.estimate(), new.estimate(), "{keys} keys");
        assert_eq!(united(old, &new).estimate(), united(new.clone(), &new).estimate());
    }
}
