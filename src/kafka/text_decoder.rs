//! Reads keys and headers as text. One that is not text does not make its record a bad one.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tracing::warn;

pub struct TextDecoder {
    pub topic: Arc<str>,
    has_warned: AtomicBool,
}

impl TextDecoder {
    pub fn new(topic: Arc<str>) -> Self {
        Self {
            topic,
            has_warned: AtomicBool::new(false),
        }
    }

    /// `part` is `key` or `header`.
    pub fn text<'a>(&self, part: &str, bytes: &'a [u8]) -> Cow<'a, str> {
        let text = String::from_utf8_lossy(bytes);
        if matches!(text, Cow::Owned(_)) && !self.has_warned.swap(true, Relaxed) {
            warn!(
                "Topic {}: a {part} is not UTF-8, so some of its bytes are stored as U+FFFD. To \
                 keep them, set {part}.converter to ByteArrayConverter.",
                self.topic
            );
        }
        text
    }
}
