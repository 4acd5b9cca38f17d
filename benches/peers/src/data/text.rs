//! Made-up prose, for keys and values that should compress as real text does.

use crate::random::{Rng, Zipf};

/// A made-up word; the greater the number, the longer.
pub fn word(mut number: u64) -> String {
    const SYLLABLES: [&str; 32] = [
        "the", "and", "ing", "er", "tion", "re", "on", "al", "ent", "st", "com", "pro", "is", "de",
        "ver", "ly", "con", "at", "ment", "or", "ex", "ter", "per", "un", "able", "for", "ight",
        "ou", "with", "sh", "ble", "im",
    ];
    let mut word = String::new();
    loop {
        word.push_str(SYLLABLES[number as usize % 32]);
        number /= 32;
        if number == 0 {
            return word;
        }
    }
}

/// Words whose frequencies follow Zipf's law, as in prose.
pub fn text(len: usize) -> Vec<u8> {
    let (mut rng, vocabulary) = (Rng::new("text"), Zipf::new(5_000));
    let words = std::iter::repeat_with(|| word(vocabulary.rank(&mut rng)) + " ");
    words.flat_map(String::into_bytes).take(len).collect()
}
