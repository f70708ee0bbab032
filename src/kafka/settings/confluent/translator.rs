//! Moves one setting at a time from Confluent's name to ours, and keeps a record for `check`.

use serde_json::Value;

use crate::error::Error;
use crate::kafka::settings::flat::Flat;

const SECRETS: [&str; 4] = [
    "access_key_id",
    "secret_access_key",
    "role_external_id",
    "sse_customer_key",
];

pub struct Translator<'a> {
    pub config: &'a mut Flat,
    pub warnings: &'a mut Vec<String>,
    pub report: Translations,
    pub ignored: Vec<String>,
}

/// What became of Confluent's settings.
#[derive(Default)]
pub struct Translations {
    pub lines: Vec<String>,
    /// Each of our settings that was made, with what it was made of.
    origins: Vec<(&'static str, String)>,
}

impl Translator<'_> {
    /// Sets one of ours, unless the config does. Tells whether it did. `origin` names Confluent's.
    pub fn set(&mut self, origin: &str, ours: &'static str, value: impl Into<Value>) -> bool {
        if self.is_overruled(origin, ours) {
            return false;
        }
        let value = value.into();
        self.note(
            origin,
            &match &value {
                _ if SECRETS.contains(&ours) => ours.to_owned(),
                Value::String(text) => format!("{ours} = {text}"),
                other => format!("{ours} = {other}"),
            },
        );
        self.report.origins.push((ours, origin.to_owned()));
        self.config.0.insert(ours.to_owned(), value);
        true
    }

    pub fn is_overruled(&mut self, origin: &str, ours: &str) -> bool {
        let is_set =
            self.config.has(ours) || (ours == "format" && self.config.has("format.format_type"));
        if is_set {
            self.note(origin, &format!("nothing, since {ours} is set"));
        }
        is_set
    }

    pub fn rename(&mut self, theirs: &str, ours: &'static str) -> crate::error::Result<()> {
        if let Some(value) = self.config.take(theirs)? {
            self.set(theirs, ours, value);
        }
        Ok(())
    }

    pub fn note(&mut self, origin: &str, outcome: &str) {
        self.report
            .lines
            .push(format!("{origin} becomes {outcome}"));
    }

    /// A name that ends in `*` stands for all that start so.
    pub fn ignore(&mut self, names: &[&str]) {
        self.ignored.extend(self.config.remove_any(names));
    }
}

impl Translations {
    /// An error about one of our settings must lead to the one that the user wrote.
    pub fn explain(&self, mut error: Error) -> Error {
        let is_named = |(ours, _): &&(&str, String)| {
            let is_part = |character: char| character.is_ascii_alphanumeric() || character == '_';
            error
                .message
                .split(|character| !is_part(character))
                .any(|word| word == *ours)
        };
        if let Some((ours, origin)) = self.origins.iter().find(is_named) {
            error.message += &format!(" Here {ours} comes from {origin}.");
        }
        error
    }
}

/// A class's name without its package.
pub fn simple_name(class: &str) -> &str {
    class.rsplit('.').next().unwrap_or(class)
}
