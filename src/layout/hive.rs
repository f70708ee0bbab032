//! A record's value as a piece of a key, in the form that Hive, Spark and DuckDB read back.

use std::fmt::Write;

use crate::digest::sha256_hex;

const MAX_BYTES: usize = 200;
const HASH_DIGITS: usize = 16;
/// Every value that [`push_escaped`] writes fits this.
pub const VALUE_PATTERN: &str = r#"[^/=:?*"'#\\]+"#;

/// Stands in a key for a partition value that is missing or unreadable.
pub const DEFAULT_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";
/// Fits [`DEFAULT_PARTITION`] with and without its escape.
pub const DEFAULT_PATTERN: &str = "(?:_|%5F)_HIVE_DEFAULT_PARTITION__";

/// Where in a segment of the key a value stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Position {
    /// Readers skip a file or a folder whose name starts with `_` or `.`.
    Start,
    /// After a dot or another variable, with which it could make `.` or `..`.
    Unlabelled,
    Labelled,
}

/// Appends the marker of a missing value to a path.
pub fn push_default(path: &mut String) {
    let position = if path.is_empty() || path.ends_with('/') {
        Position::Start
    } else {
        Position::Labelled
    };
    push_escaped(DEFAULT_PARTITION, position, path);
}

/// A segment as it was written before a leading `_` or `.` was escaped.
pub fn with_plain_start(segment: &str) -> String {
    match segment.split_at_checked(3) {
        Some(("%5F", rest)) => format!("_{rest}"),
        Some(("%2E", rest)) => format!(".{rest}"),
        _ => segment.to_owned(),
    }
}

/// Appends `value`, and tells whether it had to be cut.
pub fn push_escaped(value: &str, position: Position, out: &mut String) -> bool {
    let start = out.len();
    // As a folder's whole name, dots would mean this folder or its parent. MinIO ignores spaces
    // around them.
    let escapes_dots = position != Position::Labelled && matches!(value.trim(), "." | "..");
    let mut cut = start;
    for character in value.chars() {
        let would_hide =
            position == Position::Start && out.len() == start && matches!(character, '_' | '.');
        if needs_escape(character) || would_hide || (escapes_dots && character == '.') {
            for byte in character.encode_utf8(&mut [0; 4]).bytes() {
                // Writing to a `String` cannot fail.
                let _ = write!(out, "%{byte:02X}");
            }
        } else {
            out.push(character);
        }
        if out.len() - start < MAX_BYTES - HASH_DIGITS {
            cut = out.len();
        } else if out.len() - start > MAX_BYTES {
            out.truncate(cut);
            out.push('-');
            out.push_str(&sha256_hex(value, HASH_DIGITS));
            return true;
        }
    }
    false
}

fn needs_escape(character: char) -> bool {
    // The last two cannot stand in XML, so a listing would not give the key back.
    character.is_ascii_control() || "\"#%'*/:=?\\{[]^\u{fffe}\u{ffff}".contains(character)
}
