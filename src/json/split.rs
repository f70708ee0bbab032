//! Reads a JSON text of any size, such as `{"streams": [...]}`, without holding all of it at once.

use std::io::{self, BufRead};
use std::ops::Range;

use super::document::{CompressedJson, Document};
use super::tape::{Json, Kind};

/// How many containers lie around a part.
const PART_DEPTH: usize = 2;

/// A text whose containers at the third level, the parts, are cut out and compressed. Nothing is
/// validated yet.
#[derive(Default)]
pub struct SplitJson {
    /// The rest of the text, with `[N]` in the place of part N.
    outline: Vec<u8>,
    parts: Vec<(Range<usize>, CompressedJson)>,
}

impl SplitJson {
    pub fn read(mut input: impl BufRead) -> io::Result<Self> {
        let mut split = Self::default();
        let (mut nesting, mut part) = (Nesting::default(), Vec::new());
        while let buffer @ [_, ..] = input.fill_buf()? {
            for &byte in buffer {
                let was_in_part = nesting.depth > PART_DEPTH;
                nesting.step(byte);
                let is_in_part = nesting.depth > PART_DEPTH;
                if was_in_part || is_in_part {
                    part.push(byte)
                } else {
                    split.outline.push(byte)
                }
                if was_in_part && !is_in_part {
                    split.push_part(&part)?;
                    part.clear();
                }
            }
            let length = buffer.len();
            input.consume(length);
        }
        // A part that never ends stays in the outline, which is then found to be cut short.
        split.outline.append(&mut part);
        Ok(split)
    }

    fn push_part(&mut self, text: &[u8]) -> io::Result<()> {
        let start = self.outline.len();
        self.outline
            .extend_from_slice(format!("[{}]", self.parts.len()).as_bytes());
        self.parts
            .push((start..self.outline.len(), CompressedJson::new(text)?));
        Ok(())
    }

    /// The outline, if the whole text is valid JSON in UTF-8.
    pub fn validate(&self) -> Option<Document> {
        let outline = str::from_utf8(&self.outline)
            .ok()?
            .trim_start_matches('\u{feff}');
        let outline = Document::parse(outline.to_owned()).ok()?;
        self.parts
            .iter()
            .all(|(_, part)| part.parse().is_ok())
            .then_some(outline)
    }

    /// Parses the part that a value at the third level of the outline stands for.
    pub fn expand(&self, value: Json) -> io::Result<Document> {
        let number = value
            .children()
            .next()
            .filter(|_| value.kind() == Kind::Array);
        match number.and_then(|number| self.parts.get(number.raw().parse::<usize>().ok()?)) {
            Some((_, part)) => part.parse(),
            None => Document::parse(value.raw().to_owned())
                .map_err(|error| io::Error::other(error.kind)),
        }
    }

    /// The text as it was read.
    pub fn join(&self) -> io::Result<Vec<u8>> {
        let (mut text, mut copied) = (Vec::new(), 0);
        for (range, part) in &self.parts {
            text.extend_from_slice(&self.outline[copied..range.start]);
            text.append(&mut part.text()?);
            copied = range.end;
        }
        text.extend_from_slice(&self.outline[copied..]);
        Ok(text)
    }
}

#[derive(Default)]
struct Nesting {
    depth: usize,
    is_in_string: bool,
    is_escaped: bool,
}

impl Nesting {
    fn step(&mut self, byte: u8) {
        match byte {
            _ if self.is_escaped => self.is_escaped = false,
            b'"' => self.is_in_string = !self.is_in_string,
            _ if self.is_in_string => self.is_escaped = byte == b'\\',
            b'{' | b'[' => self.depth += 1,
            b'}' | b']' => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(text: &str) -> SplitJson {
        SplitJson::read(io::BufReader::with_capacity(3, text.as_bytes())).unwrap()
    }

    #[test]
    fn parts_come_back_whole_whatever_their_strings_hold() {
        let entries = [r#"{"a":"}]\"\\","b":[{}]}"#, "[0]", "0", r#""[""#];
        let text = format!("\u{feff}{{\"streams\": [{}]}}\r\n", entries.join(", "));
        let split = split(&text);
        let outline = split.validate().unwrap();
        let found = outline.root().get("streams").unwrap().children();
        assert!(
            found
                .map(|entry| split.expand(entry).unwrap().root().raw().to_owned())
                .eq(entries)
        );
        assert_eq!(split.join().unwrap(), text.as_bytes());
    }

    #[test]
    fn a_syntax_error_inside_or_outside_a_part_is_found_and_the_text_survives() {
        for text in [
            r#"{"s":[{"a":1,}]}"#,
            r#"{"s":[{"a":1},]}"#,
            r#"{"s":[{"a":1"#,
            r#"{"s":[{"a":1]}}"#,
            "]]",
        ] {
            assert!(split(text).validate().is_none(), "{text}");
            assert_eq!(split(text).join().unwrap(), text.as_bytes());
        }
    }
}
