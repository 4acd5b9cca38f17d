//! Gives RocksDB's values a time of expiry.
//!
//! ```text
//! never expires   value  0: u8
//! expires         value  milliseconds since 1970: u64  1: u8
//! ```

use std::time::{Duration, SystemTime, UNIX_EPOCH};

pub fn join(stored: &mut Vec<u8>, value: &[u8], deadline: Option<SystemTime>) {
    stored.clear();
    stored.extend_from_slice(value);
    if let Some(deadline) = deadline {
        let millis = deadline.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
        stored.extend((millis as u64).to_le_bytes());
    }
    stored.push(deadline.is_some().into());
}

pub fn split(stored: &[u8]) -> (&[u8], Option<SystemTime>) {
    let (tag, rest) = stored.split_last().unwrap_or((&0, &[]));
    match rest.split_last_chunk().filter(|_| *tag == 1) {
        Some((value, millis)) => {
            (value, Some(UNIX_EPOCH + Duration::from_millis(u64::from_le_bytes(*millis))))
        }
        None => (rest, None),
    }
}
