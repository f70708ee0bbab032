//! Reads one object of a validated config. Errors name the setting, and a blank one is unset.

use std::cell::RefCell;
use std::fmt::Display;
use std::ops::RangeInclusive;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::validate::is_blank;
use crate::error::{Error, Result};

/// What is collected while a config is read, besides its values.
#[derive(Default)]
pub(super) struct Findings {
    pub warnings: RefCell<Vec<String>>,
    pub moved_keys: RefCell<Vec<String>>,
    /// The full name of every setting that was looked for.
    pub read: RefCell<Vec<String>>,
}

pub(super) struct Section<'a> {
    /// The start of each full name, such as `format.compression.`.
    prefix: String,
    values: &'a Map<String, Value>,
    findings: &'a Findings,
}

impl<'a> Section<'a> {
    /// `values` must have been through [`validate`](super::validate::validate).
    pub fn root(values: &'a Map<String, Value>, findings: &'a Findings) -> Self {
        Self {
            prefix: String::new(),
            values,
            findings,
        }
    }

    pub fn is_root(&self) -> bool {
        self.prefix.is_empty()
    }

    pub fn name(&self, key: &str) -> String {
        format!("{}{key}", self.prefix)
    }

    pub fn invalid(&self, key: &str, reason: impl Display) -> Error {
        Error::config(format!("The setting {} {reason}.", self.name(key)))
    }

    pub fn warn(&self, key: &str, reason: impl Display) {
        self.findings
            .warnings
            .borrow_mut()
            .push(self.invalid(key, reason).message);
    }

    /// Notes a blank that Airbyte's connector takes literally.
    pub fn note_if_blank(&self, key: &str, blank: Value, effect: &str) {
        if self.values.get(key) == Some(&blank) {
            self.findings.moved_keys.borrow_mut().push(format!(
                "{} is {blank}, which here means {effect}",
                self.name(key)
            ));
        }
    }

    pub fn has(&self, key: &str) -> bool {
        self.values.contains_key(key)
    }

    /// Only null and `""` count as unset here, for settings in which a space or a tab is a value.
    fn exact(&self, key: &str) -> Option<&'a Value> {
        self.findings.read.borrow_mut().push(self.name(key));
        self.values
            .get(key)
            .filter(|value| !value.is_null() && *value != "")
    }

    /// The setting's value, unless it is blank.
    pub fn value(&self, key: &str) -> Option<&'a Value> {
        self.exact(key).filter(|value| !is_blank(value))
    }

    /// The setting as a `T`. This fails only if the spec allows a value that `T` cannot hold.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        self.deserialize(key, self.value(key))
    }

    fn deserialize<T: DeserializeOwned>(
        &self,
        key: &str,
        value: Option<&Value>,
    ) -> Result<Option<T>> {
        value.map(T::deserialize).transpose().map_err(|error| {
            self.invalid(key, "has a value that this connector cannot use")
                .caused_by(error)
        })
    }

    /// Text that may be only a space or a tab.
    pub fn text_or_whitespace(&self, key: &str) -> Result<Option<String>> {
        self.deserialize(key, self.exact(key))
    }

    /// Text with the spaces around it, which count in a key.
    pub fn verbatim(&self, key: &str) -> Result<Option<String>> {
        self.get(key)
    }

    /// Text without the spaces that pasting leaves around it.
    pub fn text(&self, key: &str) -> Result<Option<String>> {
        Ok(self.verbatim(key)?.map(|text| text.trim().to_owned()))
    }

    pub fn required_text(&self, key: &str) -> Result<String> {
        self.text(key)?.ok_or_else(|| self.missing(key))
    }

    pub fn missing(&self, key: &str) -> Error {
        let is_misspelling = |given: &&String| {
            *given != key
                && strsim::damerau_levenshtein(&given.to_lowercase(), key) <= 2
                && !self.was_read(given)
        };
        match self.values.keys().find(is_misspelling) {
            Some(given) => self.invalid(
                key,
                format!("is missing. Is {given} a misspelling of it? If so, rename it"),
            ),
            None => self.invalid(key, "is missing or blank. It is required"),
        }
    }

    /// Reads a number that Airbyte's connector leaves unbounded. Its bounds cannot go in the spec,
    /// since the platform would then refuse to load a saved config.
    pub fn number_within(&self, key: &str, range: RangeInclusive<u64>) -> Result<Option<u64>> {
        let Some(value) = self.value(key) else {
            return Ok(None);
        };
        if let Some(number) = value.as_u64().filter(|number| range.contains(number)) {
            return Ok(Some(number));
        }
        let (least, most) = range.into_inner();
        Err(self.invalid(
            key,
            format!("is {value}, but must be a whole number from {least} to {most}"),
        ))
    }

    pub fn list(&self, key: &str) -> &'a [Value] {
        self.value(key)
            .and_then(Value::as_array)
            .map_or(&[], Vec::as_slice)
    }

    fn child(&self, key: &str, value: &'a Value) -> Option<Self> {
        Some(Self {
            prefix: format!("{}.", self.name(key)),
            values: value.as_object()?,
            findings: self.findings,
        })
    }

    pub fn section(&self, key: &str) -> Option<Self> {
        self.child(key, self.value(key)?)
    }

    pub fn required_section(&self, key: &str) -> Result<Self> {
        self.section(key).ok_or_else(|| self.missing(key))
    }

    /// The objects in a list.
    pub fn sections(&self, key: &str) -> impl Iterator<Item = Self> {
        let items = self.list(key).iter().enumerate();
        items.filter_map(move |(index, item)| self.child(&format!("{key}[{index}]"), item))
    }

    fn was_read(&self, key: &str) -> bool {
        self.findings.read.borrow().contains(&self.name(key))
    }

    /// Call this after reading the section. Keys that start with `__` belong to the platform.
    pub fn warn_of_unknown_keys(&self) {
        let read = self.findings.read.borrow();
        for (key, value) in self.values {
            if value.is_null() || key.starts_with("__") || self.was_read(key) {
                continue;
            }
            let closest = read
                .iter()
                .filter_map(|name| name.strip_prefix(&self.prefix))
                .filter(|name| resembles(key, name))
                .min_by_key(|name| strsim::damerau_levenshtein(key, name));
            match closest {
                Some(name) => self.warn(
                    key,
                    format!("is unknown and is ignored. If you meant {name}, rename it"),
                ),
                None => self.warn(key, "is unknown here and is ignored"),
            }
        }
    }
}

fn resembles(given: &str, known: &str) -> bool {
    strsim::normalized_damerau_levenshtein(&given.to_lowercase(), known) >= 0.7
}
