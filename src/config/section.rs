//! Reads one object of the config. Errors name the setting; blank or null means unset.

use std::cell::RefCell;
use std::fmt::Display;
use std::ops::RangeInclusive;

use serde_json::{Map, Value};

use crate::error::{Error, Result};

/// What reading a config turns up besides its values.
#[derive(Default)]
pub(super) struct Findings {
    pub warnings: RefCell<Vec<String>>,
    pub moved_keys: RefCell<Vec<String>>,
    /// The full name of every setting that was looked for.
    pub asked: RefCell<Vec<String>>,
}

pub(super) struct Section<'a> {
    /// Such as `format.compression.`.
    prefix: String,
    values: &'a Map<String, Value>,
    findings: &'a Findings,
}

impl<'a> Section<'a> {
    pub fn root(json: &'a Value, findings: &'a Findings) -> Result<Self> {
        let values = json
            .as_object()
            .ok_or_else(|| Error::config("The config must be a JSON object of settings."))?;
        Ok(Self {
            prefix: String::new(),
            values,
            findings,
        })
    }

    pub fn is_root(&self) -> bool {
        self.prefix.is_empty()
    }

    pub fn name(&self, key: &str) -> String {
        format!("{}{key}", self.prefix)
    }

    pub fn invalid(&self, key: &str, problem: impl Display) -> Error {
        Error::config(format!("The setting {} {problem}.", self.name(key)))
    }

    pub fn warn(&self, key: &str, problem: impl Display) {
        self.findings
            .warnings
            .borrow_mut()
            .push(self.invalid(key, problem).message);
    }

    /// Notes a blank that Airbyte's connector takes literally.
    pub fn note_if_blank(&self, key: &str, literally: Value, effect: &str) {
        if self.values.get(key) == Some(&literally) {
            self.findings.moved_keys.borrow_mut().push(format!(
                "{} is {literally}, which here means {effect}",
                self.name(key)
            ));
        }
    }

    pub fn has(&self, key: &str) -> bool {
        self.values.contains_key(key)
    }

    /// Only null and `""` count as unset here, for settings in which a space or a tab is a value.
    fn exact(&self, key: &str) -> Option<&'a Value> {
        self.findings.asked.borrow_mut().push(self.name(key));
        self.values
            .get(key)
            .filter(|value| !value.is_null() && *value != "")
    }

    pub fn value(&self, key: &str) -> Option<&'a Value> {
        self.exact(key)
            .filter(|value| !value.as_str().is_some_and(|text| text.trim().is_empty()))
    }

    fn as_text(&self, key: &str, value: Option<&Value>) -> Result<Option<String>> {
        match value {
            None => Ok(None),
            Some(Value::String(text)) => Ok(Some(text.clone())),
            Some(Value::Number(number)) => Ok(Some(number.to_string())),
            // The value is not shown, since it may be a secret.
            Some(_) => Err(self.invalid(key, "must be text")),
        }
    }

    pub fn text_or_whitespace(&self, key: &str) -> Result<Option<String>> {
        self.as_text(key, self.exact(key))
    }

    /// Text that goes into keys, where a space counts.
    pub fn verbatim(&self, key: &str) -> Result<Option<String>> {
        self.as_text(key, self.value(key))
    }

    /// Text without the spaces that pasting leaves around it.
    pub fn text(&self, key: &str) -> Result<Option<String>> {
        Ok(self.verbatim(key)?.map(|text| text.trim().to_owned()))
    }

    pub fn required_text(&self, key: &str) -> Result<String> {
        self.text(key)?.ok_or_else(|| self.missing(key))
    }

    pub fn missing(&self, key: &str) -> Error {
        match self.values.keys().find(|given| {
            *given != key
                && strsim::damerau_levenshtein(&given.to_lowercase(), key) <= 2
                && !self.was_asked(given)
        }) {
            Some(given) => self.invalid(
                key,
                format!("is missing. Is {given} a misspelling of it? If so, rename it"),
            ),
            None => self.invalid(key, "is missing or blank. It is required"),
        }
    }

    pub fn number<T>(&self, key: &str, range: RangeInclusive<T>) -> Result<Option<T>>
    where
        T: TryFrom<i64> + PartialOrd + Display,
    {
        let Some(value) = self.value(key) else {
            return Ok(None);
        };
        let whole = value
            .as_i64()
            .or_else(|| value.as_str()?.trim().parse().ok());
        let whole = whole.or_else(|| {
            value
                .as_f64()
                .filter(|number| number.fract() == 0.0)
                .map(|number| number as i64)
        });
        match whole
            .and_then(|whole| T::try_from(whole).ok())
            .filter(|number| range.contains(number))
        {
            Some(number) => Ok(Some(number)),
            None => Err(self.invalid(
                key,
                format!(
                    "is {value}, but must be a whole number from {} to {}",
                    range.start(),
                    range.end()
                ),
            )),
        }
    }

    pub fn flag(&self, key: &str) -> Result<Option<bool>> {
        match self.value(key) {
            Some(Value::Bool(flag)) => Ok(Some(*flag)),
            _ => self.choice(key, &[("true", true), ("false", false)]),
        }
    }

    /// One of `options`, in any letter case.
    pub fn choice<T: Copy>(&self, key: &str, options: &[(&str, T)]) -> Result<Option<T>> {
        let Some(value) = self.value(key) else {
            return Ok(None);
        };
        let given = value.as_str().unwrap_or_default().trim();
        match options
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(given))
        {
            Some((_, choice)) => Ok(Some(*choice)),
            None => {
                let names: Vec<&str> = options.iter().map(|(name, _)| *name).collect();
                Err(self.invalid(
                    key,
                    format!("is {value}, but must be one of: {}", names.join(", ")),
                ))
            }
        }
    }

    /// One of `names`, in its proper spelling.
    pub fn word(&self, key: &str, names: &[&'static str]) -> Result<Option<&'static str>> {
        self.choice(
            key,
            &names.iter().map(|&name| (name, name)).collect::<Vec<_>>(),
        )
    }

    pub fn list(&self, key: &str) -> Result<&'a [Value]> {
        match self.value(key) {
            None => Ok(&[]),
            Some(Value::Array(items)) => Ok(items),
            Some(_) => Err(self.invalid(key, "must be a list")),
        }
    }

    fn child(&self, key: &str, value: &'a Value) -> Result<Self> {
        let values = value.as_object().ok_or_else(|| {
            self.invalid(
                key,
                format!("is {value}, but must be an object of settings"),
            )
        })?;
        Ok(Self {
            prefix: format!("{}.", self.name(key)),
            values,
            findings: self.findings,
        })
    }

    pub fn section(&self, key: &str) -> Result<Option<Self>> {
        self.value(key)
            .map(|value| self.child(key, value))
            .transpose()
    }

    pub fn required_section(&self, key: &str) -> Result<Self> {
        self.section(key)?.ok_or_else(|| self.missing(key))
    }

    pub fn sections(&self, key: &str) -> Result<Vec<Self>> {
        self.list(key)?
            .iter()
            .enumerate()
            .map(|(index, item)| self.child(&format!("{key}[{index}]"), item))
            .collect()
    }

    fn was_asked(&self, key: &str) -> bool {
        self.findings.asked.borrow().contains(&self.name(key))
    }

    /// Warns of every key that nothing looked for. The platform's own start with `__`.
    pub fn finish(&self) {
        for (key, _) in self.values.iter().filter(|(key, value)| {
            !value.is_null() && !key.starts_with("__") && !self.was_asked(key)
        }) {
            let asked = self.findings.asked.borrow();
            let known = asked
                .iter()
                .filter_map(|name| name.strip_prefix(&self.prefix))
                .filter(|name| resembles(key, name));
            match known.min_by_key(|name| strsim::damerau_levenshtein(key, name)) {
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
