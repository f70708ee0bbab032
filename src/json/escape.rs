//! Undoes the escapes in JSON strings.

use super::search::next_special;

pub(super) fn unescaped(inner: &str) -> String {
    let mut text = String::with_capacity(inner.len());
    unescape(inner, |chunk| text.push_str(chunk));
    text
}

/// Gives `emit` the text of a string that the scanner has accepted, in chunks.
#[inline]
pub(super) fn unescape(mut rest: &str, mut emit: impl FnMut(&str)) {
    loop {
        let (plain, escape) = rest.split_at(next_special(rest.as_bytes(), 0));
        emit(plain);
        let Some(&letter) = escape.as_bytes().get(1) else {
            return;
        };
        let (character, length) = match letter {
            b'u' => code_point(escape),
            b'n' => ('\n', 2),
            b'r' => ('\r', 2),
            b't' => ('\t', 2),
            b'b' => ('\u{8}', 2),
            b'f' => ('\u{c}', 2),
            _ => (char::from(letter), 2),
        };
        emit(character.encode_utf8(&mut [0; 4]));
        rest = &escape[length..];
    }
}

/// Reads `\uXXXX`, or a surrogate pair. A lone surrogate becomes U+FFFD.
fn code_point(escape: &str) -> (char, usize) {
    let unit =
        |at: usize| u16::from_str_radix(escape.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let units = [0, 6].into_iter().map_while(unit);
    match char::decode_utf16(units).next() {
        Some(Ok(character)) => (character, 6 * character.len_utf16()),
        _ => (char::REPLACEMENT_CHARACTER, 6),
    }
}
