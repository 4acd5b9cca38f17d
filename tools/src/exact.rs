//! A spelling of bytes that can be read back, and that leaves ordinary text alone.
//!
//! Lists of keys come both from this tool and from people, and `C:\new` must mean the same in
//! either. So text is written as it is, backslashes included, unless it would not survive as a
//! line. Then each odd byte and each backslash becomes `\xNN`. A reader undoes that only where it
//! finds exactly what the writer would have written.

use crate::escape;

/// Where the text goes.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    /// A line of its own, whose spaces at the end a reader drops.
    Line,
    /// A cell of CSV, which can hold tabs and line feeds.
    Cell,
}

impl Place {
    fn is_odd(self, c: char) -> bool {
        escape::is_hazard(c) && !(self == Self::Cell && matches!(c, '\t' | '\n'))
    }

    fn needs_escapes(self, bytes: &[u8]) -> bool {
        let ends_in_space = self == Self::Line && bytes.ends_with(b" ");
        let is_odd = |text: &str| text.chars().any(|c| self.is_odd(c)) || unescape(text).is_some();
        ends_in_space
            || !escape::is_plain(bytes, b'\\') && str::from_utf8(bytes).ok().is_none_or(is_odd)
    }
}

#[inline]
pub fn push(line: &mut Vec<u8>, bytes: &[u8], place: Place) {
    if !place.needs_escapes(bytes) {
        return line.extend_from_slice(bytes);
    }
    match str::from_utf8(bytes) {
        Ok(text) => text.chars().for_each(|c| match c {
            _ if c != '\\' && !place.is_odd(c) => line.extend(c.encode_utf8(&mut [0; 4]).bytes()),
            ..='\x7f' => push_binary(line, &[c as u8]),
            _ => line.extend(c.escape_unicode().map(|it| it as u8)),
        }),
        Err(_) => push_binary(line, bytes),
    }
    if place == Place::Line && bytes.ends_with(b" ") {
        line.pop();
        line.extend_from_slice(br"\x20");
    }
}

/// Spells all but printable ASCII, and the backslash too, as `\xNN`. Which bytes those are cannot
/// be predicted, so it writes four bytes for each, and then moves on by as many as it needs.
fn push_binary(line: &mut Vec<u8>, bytes: &[u8]) {
    let mut end = line.len();
    line.resize(end + 4 * bytes.len(), 0);
    for &byte in bytes {
        let is_plain = matches!(byte, b' '..=b'~') & (byte != b'\\');
        let [high, low] = [byte >> 4, byte & 15].map(|it| b"0123456789abcdef"[usize::from(it)]);
        let first = std::hint::select_unpredictable(is_plain, byte, b'\\');
        line[end..end + 4].copy_from_slice(&[first, b'x', high, low]);
        end += 4 - 3 * usize::from(is_plain);
    }
    line.truncate(end);
}

/// The bytes that [`push`] would spell as `text`, unless they are the text itself.
#[inline]
pub fn read(text: &str, place: Place) -> Option<Vec<u8>> {
    let (bytes, mut again) = (unescape(text)?, Vec::new());
    push(&mut again, &bytes, place);
    (again == text.as_bytes()).then_some(bytes)
}

/// `None` unless there are backslashes, and each starts `\xNN` or `\u{N}`.
#[inline]
fn unescape(text: &str) -> Option<Vec<u8>> {
    let rest = &text.as_bytes()[text.find('\\')?..];
    let is_other = |(&first, &next): (&u8, &u8)| (first == b'\\') & (next != b'x') & (next != b'u');
    let has_others = rest.iter().zip(&rest[1..]).fold(false, |any, pair| any | is_other(pair));
    (!has_others).then(|| escape::parse(text))?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bytes_are_read_back() {
        let pieces: [&[u8]; _] =
            [b"\\", b"x", b"5c", b"ff", b"\xff", b"\n", b"\t", b" ", b"u{9b}", "\u{9b}".as_bytes()];
        let mut rng = fastrand::Rng::with_seed(1);
        for place in [Place::Line, Place::Cell].repeat(20_000) {
            let bytes: Vec<u8> =
                (0..rng.usize(1..8)).flat_map(|_| rng.choice(pieces).unwrap()).copied().collect();
            let mut line = Vec::new();
            push(&mut line, &bytes, place);
            let text = String::from_utf8(line).unwrap();
            assert_eq!(read(&text, place).unwrap_or_else(|| text.clone().into()), bytes, "{text}");
            assert_eq!(escape::parse(&escape::text(&bytes)).unwrap(), bytes);
        }
    }
}
