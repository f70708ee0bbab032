//! Writes scanned values as text: unescaped strings and compact JSON.

use super::escape::unescape;
use super::search::next_special;
use super::tape::{Json, Kind};

/// Appends `value` with no spaces, only the escapes that JSON needs, and numbers as they came.
#[inline]
pub fn push_compact(value: Json, out: &mut Vec<u8>) {
    if is_compact(value) {
        out.extend_from_slice(value.raw_bytes());
    } else {
        push_rewritten(value, out);
    }
}

/// What [`push_compact`] appends. It is written in `buffer` only if the source differs from it.
#[inline]
pub fn compact<'a>(value: Json<'a>, buffer: &'a mut Vec<u8>) -> &'a [u8] {
    if is_compact(value) {
        return value.raw_bytes();
    }
    push_rewritten(value, cleared(buffer));
    buffer
}

#[inline]
fn is_compact(value: Json) -> bool {
    !value.tokens[0].irregular && value.kind() != Kind::NonFinite
}

fn push_rewritten(value: Json, out: &mut Vec<u8>) {
    match value.kind() {
        Kind::String => {
            out.push(b'"');
            unescape(inside_quotes(value), |chunk| {
                push_escaped(chunk.as_bytes(), out)
            });
            out.push(b'"');
        }
        Kind::Array => {
            out.push(b'[');
            for item in value.children() {
                push_compact(item, out);
                out.push(b',');
            }
            close(b']', out);
        }
        Kind::Object => {
            out.push(b'{');
            for (key, member) in value.members() {
                push_member(key, member, out);
            }
            close(b'}', out);
        }
        _ => out.extend_from_slice(b"null"),
    }
}

/// Appends `"key":value,`.
#[inline]
pub fn push_member(key: Json, value: Json, out: &mut Vec<u8>) {
    push_compact(key, out);
    out.push(b':');
    push_compact(value, out);
    out.push(b',');
}

/// Ends a container whose every item was followed by a comma.
#[inline]
pub fn close(bracket: u8, out: &mut Vec<u8>) {
    match out.last_mut() {
        Some(last @ b',') => *last = bracket,
        _ => out.push(bracket),
    }
}

/// Appends the text of a string, or the compact JSON of anything else.
#[inline]
pub fn push_text(value: Json, out: &mut Vec<u8>) {
    if value.kind() == Kind::String {
        push_unescaped(inside_quotes(value), out);
    } else {
        push_compact(value, out);
    }
}

/// Appends the text of a valid string, given without its quotes.
#[inline]
pub fn push_unescaped(inner: &str, out: &mut Vec<u8>) {
    unescape(inner, |chunk| out.extend_from_slice(chunk.as_bytes()));
}

/// Appends `text` as a JSON string.
pub fn push_quoted(text: &str, out: &mut Vec<u8>) {
    out.push(b'"');
    push_escaped(text.as_bytes(), out);
    out.push(b'"');
}

pub fn push_integer(value: impl itoa::Integer, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

/// Empties a reused buffer, without keeping the room that one huge value took.
#[inline]
pub fn cleared(buffer: &mut Vec<u8>) -> &mut Vec<u8> {
    const KEPT_BYTES: usize = 1 << 20;
    buffer.clear();
    buffer.shrink_to(KEPT_BYTES);
    buffer
}

fn push_escaped(mut text: &[u8], out: &mut Vec<u8>) {
    loop {
        let (plain, rest) = text.split_at(next_special(text, 0));
        out.extend_from_slice(plain);
        let Some((&special, rest)) = rest.split_first() else {
            return;
        };
        match special {
            b'"' | b'\\' => out.extend_from_slice(&[b'\\', special]),
            b'\n' => out.extend_from_slice(b"\\n"),
            b'\r' => out.extend_from_slice(b"\\r"),
            b'\t' => out.extend_from_slice(b"\\t"),
            0x08 => out.extend_from_slice(b"\\b"),
            0x0c => out.extend_from_slice(b"\\f"),
            _ => out.extend_from_slice(format!("\\u{special:04X}").as_bytes()),
        }
        text = rest;
    }
}

fn inside_quotes(string: Json<'_>) -> &str {
    let raw = string.raw();
    &raw[1..raw.len() - 1]
}
