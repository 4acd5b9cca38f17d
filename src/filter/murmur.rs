//! Murmur3 x86-32 as Spark has it.
//!
//! No library will do: Spark sign-extends each of the last one to three bytes and gives it a whole
//! round, where the standard hash packs them into one word.

#[inline]
pub(super) fn spark_murmur(item: &[u8], seed: u32) -> u32 {
    let (words, tail) = item.as_chunks();
    let hash = words.iter().map(|&word| u32::from_le_bytes(word)).fold(seed, round);
    let hash = tail.iter().map(|&byte| i32::from(byte as i8) as u32).fold(hash, round);

    let hash = hash ^ item.len() as u32;
    let hash = (hash ^ (hash >> 16)).wrapping_mul(0x85ebca6b);
    let hash = (hash ^ (hash >> 13)).wrapping_mul(0xc2b2ae35);
    hash ^ (hash >> 16)
}

#[inline]
fn round(hash: u32, word: u32) -> u32 {
    let mixed = word.wrapping_mul(0xcc9e2d51).rotate_left(15).wrapping_mul(0x1b873593);
    (hash ^ mixed).rotate_left(13).wrapping_mul(5).wrapping_add(0xe6546b64)
}
