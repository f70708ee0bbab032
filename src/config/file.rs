//! Reads a JSON file as people's editors save it.

use std::path::Path;

use crate::failure::{Failure, Result};
use crate::record::{Json, Scanner};

/// Hands the file's value to `read`. Errors name the file as the `role` that it plays.
pub fn read_json_file<T>(role: &str, path: &Path, read: impl FnOnce(Json) -> Result<T>) -> Result<T> {
    let file = format!("The {role} file {}", path.display());
    let bytes = std::fs::read(path)
        .map_err(|error| Failure::config(format!("{file} cannot be read: {error}. Check the path after --{role}.")))?;
    let text = decode(bytes).map_err(|before| {
        Failure::config(format!("{file} is not UTF-8 text, at {}. Save it as UTF-8.", place(&before)))
    })?;
    let text = text.trim_start_matches('\u{feff}');
    if text.trim().is_empty() {
        return Err(Failure::config(format!("{file} is empty. It must hold a JSON object.")));
    }
    match Scanner::default().scan(text, usize::MAX) {
        Ok(scanned) => read(scanned.root),
        Err(error) => {
            let place = place(text.get(..error.offset).unwrap_or(text));
            let rules = "JSON takes no comments, trailing commas or single quotes";
            Err(Failure::config(format!(
                "{file} is not valid JSON: {} at {place}. Mend it there; {rules}.",
                error.fault
            )))
        }
    }
}

/// Windows tools write UTF-16. The error is the text before the first bad byte.
fn decode(bytes: Vec<u8>) -> Result<String, String> {
    let from_pair = match bytes[..] {
        [0xff, 0xfe, ..] | [1..=255, 0, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] | [0, 1..=255, ..] => u16::from_be_bytes,
        _ => {
            return String::from_utf8(bytes).map_err(|error| {
                String::from_utf8_lossy(&error.as_bytes()[..error.utf8_error().valid_up_to()]).into_owned()
            });
        }
    };
    let units: Vec<u16> = bytes.as_chunks().0.iter().copied().map(from_pair).collect();
    Ok(String::from_utf16_lossy(&units))
}

fn place(before: &str) -> String {
    let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
    format!("line {}, column {column}", before.matches('\n').count() + 1)
}
