//! Turns stored bytes into text that cannot move a cursor, break a line or reorder a page.

use std::io::Write;

/// The most characters that [`shorten`] leaves.
const BRIEF_LEN: usize = 48;

/// Whether a terminal or a browser would act on `c` instead of showing it.
pub fn is_hazard(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}')
        || matches!(c, '\u{2066}'..='\u{2069}' | '\u{feff}')
}

/// Whether `bytes` are all printable ASCII other than the backslash and `special`.
#[inline(never)]
pub fn is_plain(bytes: &[u8], special: u8) -> bool {
    let odd = |b: u8| (b.wrapping_sub(b' ') > b'~' - b' ') | (b == b'\\') | (b == special);
    // With no early exit, and out of line, this compiles to vector instructions.
    bytes.iter().fold(true, |plain, &b| plain & !odd(b))
}

/// Appends `bytes` as text. Backslashes, hazards and bytes that are not UTF-8 are escaped,
/// so different bytes never look alike.
#[inline]
pub fn push_text(line: &mut Vec<u8>, bytes: &[u8]) {
    if is_plain(bytes, b'\\') { line.extend_from_slice(bytes) } else { push_escaped(line, bytes) }
}

fn push_escaped(line: &mut Vec<u8>, bytes: &[u8]) {
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            match c {
                '\\' | '\0'..' ' | '\x7f' => line.extend((c as u8).escape_ascii()),
                _ if is_hazard(c) => write!(line, "{}", c.escape_unicode()).expect("in memory"),
                _ => line.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes()),
            }
        }
        for byte in chunk.invalid() {
            line.extend(byte.escape_ascii());
        }
    }
}

/// Appends `bytes` in hexadecimal.
pub fn push_hex(line: &mut Vec<u8>, bytes: &[u8]) {
    let start = line.len();
    line.resize(start + 2 * bytes.len(), 0);
    const_hex::encode_to_slice(bytes, &mut line[start..]).expect("there are two digits a byte");
}

/// `bytes` as [`push_text`] writes them.
pub fn text(bytes: impl AsRef<[u8]>) -> String {
    let mut line = Vec::new();
    push_text(&mut line, bytes.as_ref());
    String::from_utf8(line).expect("escaped text is UTF-8")
}

/// Undoes [`text`]. `None` if a backslash starts no escape.
pub fn parse(text: &str) -> Option<Vec<u8>> {
    let (mut bytes, mut rest) = (Vec::with_capacity(text.len()), text.as_bytes());
    while !rest.is_empty() {
        let (byte, len) = match *rest {
            [b'\\', b'x', high, low, ..] => (hex_digit(high)? << 4 | hex_digit(low)?, 4),
            [b'\\', b'\\', ..] => (b'\\', 2),
            [b'\\', b't', ..] => (b'\t', 2),
            [b'\\', b'n', ..] => (b'\n', 2),
            [b'\\', b'r', ..] => (b'\r', 2),
            [b'\\', ..] => {
                let escape = &text[text.len() - rest.len()..];
                let (digits, after) = escape.strip_prefix(r"\u{")?.split_once('}')?;
                let c = char::from_u32(u32::from_str_radix(digits, 16).ok()?)?;
                bytes.extend(c.encode_utf8(&mut [0; 4]).bytes());
                rest = after.as_bytes();
                continue;
            }
            _ => (rest[0], 1),
        };
        bytes.push(byte);
        rest = &rest[len..];
    }
    Some(bytes)
}

/// With no branch on whether it is a letter, which in binary data cannot be predicted.
#[inline]
fn hex_digit(digit: u8) -> Option<u8> {
    digit.is_ascii_hexdigit().then_some((digit & 15) + 9 * (digit >> 6))
}

/// Like [`text`], but short enough for a message.
pub fn brief(bytes: impl AsRef<[u8]>) -> String {
    // Only the two ends are shown, so the middle of a huge value is never escaped.
    match bytes.as_ref() {
        long if long.len() > 16 * BRIEF_LEN => {
            shorten(text([&long[..8 * BRIEF_LEN], &long[long.len() - 8 * BRIEF_LEN..]].concat()))
        }
        bytes => shorten(text(bytes)),
    }
}

/// Cuts out the middle of a long text, since keys often differ only at their ends.
pub fn shorten(text: String) -> String {
    let len = text.chars().count();
    if len <= BRIEF_LEN {
        return text;
    }
    let (head, tail) =
        (text.chars().take(BRIEF_LEN / 2 - 1), text.chars().skip(len - BRIEF_LEN / 2));
    head.chain(['…']).chain(tail).collect()
}

/// A message or a path with only its hazards escaped.
pub fn message(message: &(impl ToString + ?Sized)) -> String {
    let escape = |c: char| if is_hazard(c) { text(c.to_string()) } else { c.to_string() };
    message.to_string().chars().map(escape).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_what_a_terminal_would_obey() {
        assert_eq!(text("café 'a' \"b\" <i>"), "café 'a' \"b\" <i>");
        assert_eq!(text(b"\x1b[2J\t\n\\\x7f\xff"), r"\x1b[2J\t\n\\\x7f\xff");
        assert_eq!(text("\u{9b}\u{202e}"), r"\u{9b}\u{202e}");
    }

    #[test]
    fn finds_an_odd_byte_at_any_position() {
        for len in 1..50 {
            assert!(is_plain(&vec![b'a'; len], b'"'));
            for (at, odd) in (0..len).flat_map(|at| b"\x1f\x7f\x80\\\"".map(|odd| (at, odd))) {
                let mut bytes = vec![b'a'; len];
                bytes[at] = odd;
                assert!(!is_plain(&bytes, b'"'), "{bytes:?}");
            }
        }
    }
}
