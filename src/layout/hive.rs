//! A record's value as a piece of a key, in the form that Hive, Spark and DuckDB read back.

use std::fmt::Write;

use crate::digest::sha256_hex;

const MAX_BYTES: usize = 200;
const HASH_DIGITS: usize = 16;
/// Every value that [`push_escaped`] writes fits this.
pub const VALUE_PATTERN: &str = r#"[^/=:?*"'#\\]+"#;

/// Appends `value`, and tells whether it had to be cut.
pub fn push_escaped(value: &str, is_whole_segment: bool, out: &mut String) -> bool {
    let start = out.len();
    // As a folder's whole name, dots would mean this folder or its parent. MinIO ignores spaces around them.
    let escapes_dots = is_whole_segment && matches!(value.trim(), "." | "..");
    let mut cut = start;
    for character in value.chars() {
        if needs_escape(character) || (escapes_dots && character == '.') {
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
