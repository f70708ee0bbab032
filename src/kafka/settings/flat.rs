//! A flat map of settings, from which each is taken once. What is left over is not Kafka's.

use std::fmt::Display;

use serde_json::{Map, Value};

use super::providers;
use crate::error::{Error, Result};

#[derive(Default, Clone)]
pub struct Flat(pub Map<String, Value>);

pub fn invalid(key: &str, reason: impl Display) -> Error {
    Error::config(format!("The setting {key} {reason}."))
}

impl Flat {
    pub fn has(&self, key: &str) -> bool {
        let is_blank = |value: &Value| {
            value.is_null() || value.as_str().is_some_and(|text| text.trim().is_empty())
        };
        self.0.get(key).is_some_and(|value| !is_blank(value))
    }

    /// The setting as text, even if that is empty. A list has commas between its items.
    pub fn take_raw(&mut self, key: &str) -> Result<Option<String>> {
        let Some(mut value) = self.0.shift_remove(key) else {
            return Ok(None);
        };
        providers::resolve(key, &mut value)?;
        let text = |value: &Value| match value {
            Value::String(text) => Ok(text.trim().to_owned()),
            Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
            _ => Err(invalid(key, "must be text")),
        };
        Ok(match &value {
            Value::Null => None,
            Value::Array(items) => Some(
                items
                    .iter()
                    .map(text)
                    .collect::<Result<Vec<_>>>()?
                    .join(","),
            ),
            other => Some(text(other)?),
        })
    }

    /// A blank setting is unset.
    pub fn take(&mut self, key: &str) -> Result<Option<String>> {
        Ok(self.take_raw(key)?.filter(|text| !text.is_empty()))
    }

    /// One of `choices`, in any letter case.
    pub fn take_choice<T: Copy>(&mut self, key: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let Some(given) = self.take(key)? else {
            return Ok(None);
        };
        match choices
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(&given))
        {
            Some(&(_, choice)) => Ok(Some(choice)),
            None => {
                let names: Vec<&str> = choices.iter().map(|(name, _)| *name).collect();
                Err(invalid(
                    key,
                    format!("is {given:?}, but must be one of: {}", names.join(", ")),
                ))
            }
        }
    }

    pub fn take_flag(&mut self, key: &str) -> Result<Option<bool>> {
        self.take_choice(key, &[("true", true), ("false", false)])
    }

    pub fn take_number<T: std::str::FromStr>(&mut self, key: &str) -> Result<Option<T>> {
        let parse = |text: String| {
            let number = text.parse();
            number.map_err(|_| invalid(key, format!("is {text:?}, but must be a whole number")))
        };
        self.take(key)?.map(parse).transpose()
    }

    /// Moves out the settings for which `rename` gives a name.
    pub fn split_off(&mut self, rename: impl Fn(&str) -> Option<&str>) -> Self {
        let mut taken = Map::new();
        self.0.retain(|key, value| match rename(key) {
            Some(name) => {
                if !value.is_null() {
                    taken.insert(name.to_owned(), value.take());
                }
                false
            }
            None => true,
        });
        Self(taken)
    }

    /// Removes the settings of these names, and returns the names. One that ends in `*` stands for
    /// all that start so.
    pub fn remove_any(&mut self, names: &[&str]) -> Vec<String> {
        let fits = |key: &str, name: &str| {
            name.strip_suffix('*')
                .map_or(key == name, |start| key.starts_with(start))
        };
        self.split_off(|key| names.iter().any(|name| fits(key, name)).then_some(key))
            .keys()
    }

    /// Looks at a flag, and leaves it to be taken.
    pub fn is_true(&self, key: &str) -> bool {
        let mut copy = Self(
            self.0
                .get_key_value(key)
                .map(|(key, value)| (key.clone(), value.clone()))
                .into_iter()
                .collect(),
        );
        matches!(copy.take_flag(key), Ok(Some(true)))
    }

    pub fn keys(&self) -> Vec<String> {
        self.0.keys().cloned().collect()
    }
}
