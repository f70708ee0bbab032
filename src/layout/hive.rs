//! A record's value as a piece of a key, in the form that Hive, Spark and DuckDB read back.

use std::fmt::Write;

use sha2::{Digest, Sha256};

const MAX_BYTES: usize = 200;
const HASH_DIGITS: usize = 16;
/// Every value that [`push_escaped`] writes fits this.
pub const VALUE_PATTERN: &str = r#"[^/=:?*"'#\\]+"#;

/// Appends `value`, and tells whether it had to be cut.
pub fn push_escaped(value: &str, is_whole_segment: bool, out: &mut String) -> bool {
    let start = out.len();
    // As a folder's whole name, dots would mean this folder or its parent.
    let escapes_dots = is_whole_segment && matches!(value, "." | "..");
    let mut cut = start;
    for character in value.chars() {
        if needs_escape(character) || escapes_dots {
            // Writing to a `String` cannot fail.
            let _ = write!(out, "%{:02X}", u32::from(character));
        } else {
            out.push(character);
        }
        if out.len() - start < MAX_BYTES - HASH_DIGITS {
            cut = out.len();
        } else if out.len() - start > MAX_BYTES {
            out.truncate(cut);
            out.push('-');
            out.extend(Sha256::digest(value)[..HASH_DIGITS / 2].iter().map(|byte| format!("{byte:02x}")));
            return true;
        }
    }
    false
}

fn needs_escape(character: char) -> bool {
    matches!(
        character,
        '\0'..='\u{1f}'
            | '\u{7f}'
            | '"'
            | '#'
            | '%'
            | '\''
            | '*'
            | '/'
            | ':'
            | '='
            | '?'
            | '\\'
            | '{'
            | '['
            | ']'
            | '^'
    )
}
