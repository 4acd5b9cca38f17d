//! Measured false-positive rates and counts against the predicted ones.

use sievedb::filter::{Filter, Kind, Shape};

use crate::support::{KINDS, Trials, filled, key};

/// Each of `parts` parts of `keys` fills a filter in turn, and the other parts probe it.
fn check_rates(keys: &[impl AsRef<[u8]>], parts: usize) {
    let held = keys.len() / parts;
    let keys = &keys[..held * parts];
    let probes = ((parts - 1) * keys.len()) as f64;
    for kind in KINDS {
        let hasher = filled(Shape::new(kind, 256, 8).unwrap(), [""]);
        let hashes: Vec<u64> = keys.iter().map(|key| hasher.hash(key.as_ref())).collect();
        let mut answers = vec![false; keys.len()];
        for target in [0.1, 0.01, 0.001, 0.0001] {
            let shape = Shape::for_rate(kind, held as u64, target).unwrap();
            let (mut passed, mut by_fill) = (0, Vec::new());
            for (part, members) in keys.chunks(held).enumerate() {
                let filter = filled(shape, members);
                filter.contains_hashes(&hashes, &mut answers);
                assert!(!answers[part * held..][..held].contains(&false), "a false negative");
                passed += answers.iter().filter(|&&answer| answer).count() - held;
                by_fill.push(filter.false_positive_rate());
            }
            let (measured, predicted) = (passed as f64 / probes, shape.rate(held as u64));
            let mean = by_fill.iter().sum::<f64>() / parts as f64;
            let spread = by_fill.iter().map(|rate| (rate - mean).powi(2)).sum::<f64>();
            // Chance enters twice: in which keys probe, and in how each filter happened to fill.
            let probing = predicted * (1.0 - predicted) / probes;
            let filling = spread / (parts * (parts - 1)) as f64;
            let errors = (measured - predicted) / (probing + filling).sqrt();
            let report =
                format!("{kind}: {measured:.6} for {predicted:.6}, {errors:.1} errors off");
            println!("{report}");
            assert!(errors.abs() < 4.0, "{report}");
            assert!((measured - mean).abs() < 4.0 * probing.sqrt(), "{report}; by fill {mean}");
        }
    }
}

#[test]
fn on_sequential_keys() {
    check_rates(&(0..240_000).map(|n| key(0, n)).collect::<Vec<_>>(), 8);
    check_rates(&(0..240_000).map(|n| format!("user:{n}")).collect::<Vec<_>>(), 8);
}

#[test]
fn on_english_word_pairs() {
    let text = include_str!("data/words.txt");
    let words = || text.split_whitespace();
    let pairs = words().flat_map(|first| words().map(move |second| format!("{first} {second}")));
    check_rates(&pairs.collect::<Vec<_>>(), 8);
}

#[test]
#[ignore = "needs a large /usr/share/dict/words, such as Debian's wamerican-insane"]
fn on_a_dictionary() {
    let text = std::fs::read_to_string("/usr/share/dict/words").unwrap();
    check_rates(&text.lines().collect::<Vec<_>>(), 8);
}

#[test]
#[ignore = "fills a filter of 180 MB"]
fn on_a_filter_near_the_reach_of_sparks_first_version() {
    let (keys, probes) = (100_000_000, 4_000_000);
    let shape = Shape::new(Kind::Classic, 1_450_000_000, 2).unwrap();
    let filter = filled(shape, (0..keys).map(|n| key(0, n)));
    let measured = (0..probes).filter(|&n| filter.contains(key(1, n))).count() as f64;
    for predicted in [shape.rate(keys), filter.false_positive_rate()] {
        let expected = predicted * probes as f64;
        assert!((measured - expected).abs() < 4.0 * expected.sqrt(), "{measured} for {expected}");
    }
    assert!(
        filter.estimated_len().value.abs_diff(keys) < keys / 1000,
        "{}",
        filter.estimated_len()
    );
}

#[test]
fn the_estimated_count_has_honest_bounds() {
    for (kind, keys) in KINDS.into_iter().flat_map(|kind| [300, 1000, 3000].map(|n| (kind, n))) {
        let shape = Shape::for_rate(kind, 1000, 0.01).unwrap();
        let estimate = |seed| filled(shape, (0..keys).map(|n| key(seed, n))).estimated_len();
        let trials = Trials((0..400).map(|seed| (estimate(seed), keys)).collect());
        trials.assert_calibrated(&format!("{kind} with {keys} keys"));
    }
}
