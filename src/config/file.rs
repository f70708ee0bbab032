//! Reads a JSON file in UTF-8 or UTF-16, with or without a byte order mark.

use std::fs::File;
use std::io::{self, BufReader};
use std::path::Path;

use crate::error::{Error, Result};
use crate::json::{Document, SplitJson};

/// Errors say what the file is for, and which flag or variable names it.
pub struct JsonFile<'a> {
    pub role: &'a str,
    pub named_by: &'a str,
    pub path: &'a Path,
}

impl JsonFile<'_> {
    pub fn read(&self) -> Result<Document> {
        self.parse_text(&self.read_text()?)
    }

    /// `None` if the file is missing, or holds only white space.
    pub fn read_unless_empty(&self) -> Result<Option<Document>> {
        let text = match std::fs::read(self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            Err(error) => return Err(self.unreadable(error)),
            Ok(bytes) => self.decode(bytes)?,
        };
        if text.trim().is_empty() {
            return Ok(None);
        }
        self.parse_text(&text).map(Some)
    }

    /// Reads a file that may be too large to hold in memory, and also returns its outline.
    pub fn read_split(&self) -> Result<(SplitJson, Document)> {
        let unreadable = |error| self.unreadable(error);
        let mut split = File::open(self.path)
            .and_then(|file| SplitJson::read(BufReader::new(file)))
            .map_err(unreadable)?;
        let mut outline = split.validate();
        if outline.is_none() {
            // It is UTF-16, or has a syntax error whose line only the whole text can tell.
            let whole = self.parse(split.join().map_err(unreadable)?)?;
            split = SplitJson::read(whole.root().raw_bytes()).map_err(unreadable)?;
            outline = split.validate();
        }
        Ok((
            split,
            outline.ok_or_else(|| self.invalid("is not valid JSON"))?,
        ))
    }

    /// The file's text, whether or not that is JSON.
    pub fn read_text(&self) -> Result<String> {
        self.decode(std::fs::read(self.path).map_err(|error| self.unreadable(error))?)
    }

    fn parse(&self, bytes: Vec<u8>) -> Result<Document> {
        self.parse_text(&self.decode(bytes)?)
    }

    fn decode(&self, bytes: Vec<u8>) -> Result<String> {
        let mut text = decode_text(bytes).map_err(|before| {
            self.invalid(&format!(
                "is not UTF-8 text, at {}. Save it as UTF-8",
                line_and_column(&before)
            ))
        })?;
        text.drain(..text.len() - text.trim_start_matches('\u{feff}').len());
        Ok(text)
    }

    pub fn parse_text(&self, text: &str) -> Result<Document> {
        if text.trim().is_empty() {
            return Err(self.invalid("is empty. It must hold a JSON object"));
        }
        Document::parse(text.to_owned()).map_err(|error| {
            let place = line_and_column(text.get(..error.offset).unwrap_or(text));
            let rules = if has_json_lines(text) {
                "it must be one JSON value, not the messages that a source prints"
            } else {
                "JSON takes no comments, trailing commas or single quotes"
            };
            self.invalid(&format!(
                "is not valid JSON: {} at {place}. Fix it there; {rules}",
                error.kind
            ))
            .caused_by(error)
        })
    }

    fn unreadable(&self, error: io::Error) -> Error {
        self.invalid(&format!(
            "cannot be read: {error}. Check the path after {}",
            self.named_by
        ))
        .caused_by(error)
    }

    pub fn invalid(&self, reason: &str) -> Error {
        Error::config(format!(
            "The {} file {} {reason}.",
            self.role,
            self.path.display()
        ))
    }
}

/// Decodes UTF-8, or the UTF-16 that Windows tools write. The error is the text before the first
/// bad byte.
pub fn decode_text(bytes: Vec<u8>) -> Result<String, String> {
    let from_pair = match bytes[..] {
        [0xff, 0xfe, ..] | [1..=255, 0, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] | [0, 1..=255, ..] => u16::from_be_bytes,
        _ => {
            return String::from_utf8(bytes).map_err(|error| {
                String::from_utf8_lossy(&error.as_bytes()[..error.utf8_error().valid_up_to()])
                    .into_owned()
            });
        }
    };
    let units: Vec<u16> = bytes.as_chunks().0.iter().copied().map(from_pair).collect();
    Ok(String::from_utf16_lossy(&units))
}

/// Whether the text starts with two lines that are each a whole object.
fn has_json_lines(text: &str) -> bool {
    let is_object =
        |line: &&str| line.starts_with('{') && Document::parse((*line).to_owned()).is_ok();
    text.lines().take(2).filter(is_object).count() == 2
}

fn line_and_column(before: &str) -> String {
    let column = before
        .rsplit('\n')
        .next()
        .unwrap_or_default()
        .chars()
        .count()
        + 1;
    format!("line {}, column {column}", before.matches('\n').count() + 1)
}
