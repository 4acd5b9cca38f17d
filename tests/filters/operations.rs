//! Batch probes, union, removal and serialisation.

use sievedb::filter::{AnyFilter, Counting, Filter, Kind, Shape, SplitBlock};

use crate::support::{KINDS, assert_fails, filled, key};

#[test]
fn a_batch_answers_as_single_probes_do() {
    // The larger size takes the path that fetches ahead.
    for (kind, bits) in KINDS.into_iter().flat_map(|kind| [(kind, 1 << 12), (kind, 1 << 22)]) {
        let shape = Shape::for_bits(kind, bits / 10, bits).unwrap();
        let filter = filled(shape, (0..1500).step_by(3).map(|n| key(0, n)));
        for len in [0, 1, 31, 32, 33, 64, 511, 512, 513, 1500] {
            let keys: Vec<_> = (0..len).map(|n| key(0, n)).collect();
            let singly: Vec<bool> = keys.iter().map(|key| filter.contains(key)).collect();
            assert_eq!(filter.contains_many(&keys), singly, "{shape}, {len} keys");
        }
    }
}

#[test]
fn a_union_equals_one_filter_of_all_the_keys() {
    for kind in KINDS {
        // Overloaded, so that some counters fill.
        let shape = Shape::for_rate(kind, 100, 0.01).unwrap().with_seed(7);
        let of = |numbers: std::ops::Range<u64>| filled(shape, numbers.map(|n| key(0, n)));
        for keys in [100, 2000] {
            let mut union = of(0..keys / 2);
            union.union(&of(keys / 2..keys)).unwrap();
            assert_eq!(union, of(0..keys));
        }
    }
}

#[test]
fn a_union_needs_equal_shapes() {
    let classic = Shape::new(Kind::Classic, 1024, 8).unwrap();
    let mut shapes = KINDS.map(|kind| Shape::new(kind, 1024, 8).unwrap()).to_vec();
    shapes.extend(KINDS.map(|kind| Shape::new(kind, 2048, 8).unwrap()));
    shapes.extend(KINDS.map(|kind| Shape::new(kind, 1024, 8).unwrap().with_seed(1)));
    shapes.extend([classic.with_spark_v2(), Shape::new(Kind::Classic, 1024, 7).unwrap()]);
    for (place, &ours) in shapes.iter().enumerate() {
        for &theirs in &shapes[place + 1..] {
            let mut filter = filled(ours, ["ada"]);
            assert_fails(filter.union(&filled(theirs, ["bo"])), "cannot unite");
            assert_eq!(filter, filled(ours, ["ada"]));
        }
    }
    assert_fails(SplitBlock::with_shape(classic), "for a classic filter");
}

#[test]
fn bytes_come_back_the_same_and_are_compressed_only_when_that_helps() {
    for kind in KINDS {
        let shape = Shape::for_rate(kind, 10_000, 0.01).unwrap().with_seed(3);
        let raw = shape.bits() as usize / 8;
        for (keys, limit) in [(0, raw / 50), (50, raw / 4), (10_000, raw + 27)] {
            let filter = filled(shape, (0..keys).map(|n| key(0, n)));
            let bytes = filter.to_bytes();
            assert!(bytes.len() <= limit, "{shape}, {keys} keys: {} bytes", bytes.len());
            assert_eq!(AnyFilter::from_bytes(&bytes).unwrap(), filter);
        }
    }
}

#[test]
fn an_empty_filter_and_a_full_one_say_so() {
    for kind in KINDS {
        let shape = Shape::for_bits(kind, 10, 256).unwrap();
        let empty = AnyFilter::with_shape(shape).unwrap();
        assert_eq!((empty.estimated_len().high, empty.false_positive_rate()), (0, 0.0));
        assert!(!empty.contains(""));

        let full = filled(shape, (0..5000).map(|n| key(0, n)));
        assert_eq!((full.estimated_len().high, full.false_positive_rate()), (u64::MAX, 1.0));
    }
}

#[test]
fn removal_undoes_insertion() {
    let mut filter = Counting::new(1000, 0.01).unwrap();
    (0..500).for_each(|n| filter.insert(key(0, n)));
    let before = filter.clone();
    (500..1000).for_each(|n| filter.insert(key(0, n)));
    assert!((500..1000).all(|n| filter.remove(key(0, n))));
    assert_eq!(filter, before);

    assert!(!filter.remove("never inserted"));
    assert_eq!(filter, before);
}

#[test]
fn overflow_causes_no_false_negative() {
    let mut filter = Counting::new(20, 0.1).unwrap();
    (0..2000).for_each(|n| filter.insert(key(0, n)));
    assert!((20..2000).all(|n| filter.remove(key(0, n))));
    assert!((0..20).all(|n| filter.contains(key(0, n))));
}

#[test]
fn removing_a_false_positive_can_lose_a_key_as_documented() {
    let mut filter = Counting::new(100, 0.1).unwrap();
    (0..100).for_each(|n| filter.insert(key(0, n)));
    (100..1000).for_each(|n| _ = filter.remove(key(0, n)));
    assert!((0..100).any(|n| !filter.contains(key(0, n))));
}
