//! Reads the option `(confluent.field_meta)`, in which Connect's types leave their parameters.

use std::sync::LazyLock;

use protox::prost_reflect::prost_types::UninterpretedOption;
use regex_lite::Regex;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct FieldMeta {
    pub precision: Option<u32>,
    pub scale: Option<i32>,
    /// Set if `connect.type` is int8 or int16.
    pub bits: Option<u8>,
}

/// A string, a word or a bracket of Protobuf's text format.
static TOKEN: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#""(?:[^"\\]|\\.)*"|\w+|[{}<>]"#).ok());

impl FieldMeta {
    pub fn read(options: &[UninterpretedOption]) -> Self {
        let mut meta = Self::default();
        for option in options {
            let name = option.name.first().map(|part| &*part.name_part);
            if let Some("confluent.field_meta" | ".confluent.field_meta") = name {
                meta.read_params(option.aggregate_value());
            }
        }
        meta
    }

    /// Each parameter is a pair such as `{ key: "scale", value: "2" }`, in either order.
    fn read_params(&mut self, text: &str) {
        let tokens = TOKEN.iter().flat_map(|token| token.find_iter(text));
        let (mut previous, mut key, mut value) = ("", None, None);
        for token in tokens.map(|token| token.as_str()) {
            match (previous, token) {
                (_, "{" | "}" | "<" | ">") => (key, value) = (None, None),
                ("key", _) => key = Some(token.trim_matches('"')),
                ("value", _) => value = Some(token.trim_matches('"')),
                _ => {}
            }
            match (key, value) {
                (Some("precision"), Some(digits)) => self.precision = digits.parse().ok(),
                (Some("scale"), Some(digits)) => self.scale = digits.parse().ok(),
                (Some("connect.type"), Some("int8")) => self.bits = Some(8),
                (Some("connect.type"), Some("int16")) => self.bits = Some(16),
                _ => {}
            }
            previous = token;
        }
    }
}
