//! The sizing formulas, forwards and back.

use sievedb::filter::{Kind, Shape};

use crate::support::{KINDS, assert_fails};

#[test]
fn known_sizes() {
    let sized = |kind, rate| {
        let shape = Shape::for_rate(kind, 1_000_000, rate).unwrap();
        ((shape.bits() as f64 / 1e5).round() / 10.0, shape.probes())
    };
    let rates = [0.1, 0.01, 0.001, 0.0001];
    let classic = [(4.8, 3), (9.6, 7), (14.4, 10), (19.2, 13)];
    assert_eq!(rates.map(|rate| sized(Kind::Classic, rate)), classic);
    assert_eq!(sized(Kind::Counting, 0.01), (38.3, 7));
    let split_block = [(6.0, 8), (10.5, 8), (16.9, 8), (26.3, 8)];
    assert_eq!(rates.map(|rate| sized(Kind::SplitBlock, rate)), split_block);
}

#[test]
fn a_shape_meets_its_rate_and_holds_its_keys() {
    for kind in KINDS {
        for keys in [1, 7, 1000, 1_000_000, 150_000_000] {
            for rate in [0.99, 0.7, 0.35, 0.1, 0.01, 1e-4] {
                let shape = Shape::for_rate(kind, keys, rate).unwrap();
                assert!(shape.rate(keys) <= rate * 1.01, "{shape} for {keys} keys at {rate}");
                assert!(keys < 1_000_000 || shape.rate(keys) > rate * 0.9, "{shape} is wasteful");

                let capacity = shape.capacity(rate).unwrap();
                assert!(shape.rate(capacity) <= rate && shape.rate(capacity + 1) > rate);
                assert_eq!(shape.rate(0), 0.0);
            }
        }
    }
}

#[test]
fn sizing_allows_for_the_uneven_reach_of_sparks_first_version() {
    let shape = Shape::new(Kind::Classic, 1_500_000_000, 7).unwrap();
    let ratio = shape.rate(150_000_000) / shape.with_spark_v2().rate(150_000_000);
    assert!((1.3..1.5).contains(&ratio), "{ratio}");
}

#[test]
fn impossible_parameters_are_errors() {
    for kind in KINDS {
        for rate in [0.0, 1.0, -0.1, 2.0, 1e-300, f64::NAN, f64::INFINITY] {
            assert_fails(Shape::for_rate(kind, 1000, rate), "false-positive rate");
            assert_fails(Shape::new(kind, 256, 8).unwrap().capacity(rate), "false-positive rate");
        }
        assert_fails(Shape::for_rate(kind, 0, 0.01), "at least one key");
        assert_fails(Shape::for_bits(kind, 0, 1024), "at least one key");
        assert_fails(Shape::for_rate(kind, u64::MAX, 0.01), "over the limit");
        assert_fails(Shape::for_bits(kind, 1000, 0), "bits");
        assert_fails(Shape::for_bits(kind, 1000, u64::MAX), "bits");
        assert_fails(Shape::new(kind, 1024, 0), "probes");
    }
    assert_fails(Shape::new(Kind::SplitBlock, 1024, 7), "8 probes");
}
