//! JSON texts that are kept: ready to read, or compressed until they are needed.

use std::io;

use super::scan::{Scanner, SyntaxError};
use super::tape::{Json, Token};

/// A text that owns its tokens.
pub struct Document {
    text: String,
    tokens: Vec<Token>,
}

impl Document {
    pub fn parse(text: String) -> Result<Self, SyntaxError> {
        let mut scanner = Scanner::default();
        scanner.scan(&text, usize::MAX)?;
        Ok(Self {
            tokens: scanner.into_tokens(),
            text,
        })
    }

    #[cfg(any(test, feature = "fuzzing"))]
    pub fn of(value: &serde_json::Value) -> Self {
        Self::parse(value.to_string()).unwrap()
    }

    pub fn root(&self) -> Json<'_> {
        Json {
            source: &self.text,
            tokens: &self.tokens,
        }
    }
}

/// A catalog's schemas can be larger than the memory limit, and compress to a few percent.
#[derive(Default)]
pub struct CompressedJson {
    bytes: Box<[u8]>,
    length: usize,
}

impl CompressedJson {
    pub fn new(text: &[u8]) -> io::Result<Self> {
        const FASTEST: i32 = 1;
        Ok(Self {
            bytes: zstd::bulk::compress(text, FASTEST)?[..].into(),
            length: text.len(),
        })
    }

    pub fn text(&self) -> io::Result<Vec<u8>> {
        zstd::bulk::decompress(&self.bytes, self.length)
    }

    pub fn parse(&self) -> io::Result<Document> {
        let text = String::from_utf8(self.text()?).map_err(io::Error::other)?;
        Document::parse(text).map_err(|error| io::Error::other(error.kind))
    }
}
