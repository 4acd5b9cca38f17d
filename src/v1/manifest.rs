//! A version 1 manifest was one record, with lists where version 2 has tagged changes:
//!
//! ```text
//! │ magic: 8 │ version: u32 │ store id │ three counters │ logs │ keyspaces │ crc32 │
//! ```
//!
//! A keyspace had its settings and a list of runs, and a run its level and a list of tables.

use crate::base::codec::{Damage, Decoder, put_varints};
use crate::base::format::{change, put_field};

/// The version 2 edit that says what the manifest's `body` does.
pub(crate) fn as_edit(body: &[u8]) -> Result<Vec<u8>, Damage> {
    let (input, mut edit) = (&mut Decoder(body), Vec::new());
    let mut put = |tag, numbers: &[u64], rest: &[u8]| {
        put_field(&mut edit, tag, |out| {
            put_varints(out, numbers.iter().copied());
            out.extend_from_slice(rest);
        });
    };
    put(change::IDENTITY, &[input.varint()?, 0], &[]);
    put(change::NUMBERING, &[input.varint()?, input.varint()?, input.varint()?, 0], &[]);
    for _log in 0..input.varint()? {
        put(change::SET_LOG, &[], take(input, "nn")?);
    }
    for _keyspace in 0..input.varint()? {
        let id = input.varint()?;
        put(change::SET_KEYSPACE, &[id], take(input, "bnnn")?);
        for age in (0..input.varint()?).rev() {
            let level = input.byte()?.into();
            for _table in 0..input.varint()? {
                let run = if level == 0 { age } else { 0 };
                put(change::ADD_TABLE, &[id, level, run], take(input, "nnnnnnbbnnnnnnnn")?);
            }
        }
    }
    if input.is_empty() { Ok(edit) } else { Err("the manifest goes on past its end") }
}

/// The bytes of the next few fields. `layout` has an `n` for each number and a `b` for each byte string.
fn take<'a>(input: &mut Decoder<'a>, layout: &str) -> Result<&'a [u8], Damage> {
    let before = input.0;
    for field in layout.chars() {
        if field == 'n' { input.varint().map(drop) } else { input.bytes().map(drop) }?;
    }
    Ok(&before[..before.len() - input.0.len()])
}
