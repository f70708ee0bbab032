//! Reads a config or a worker's file: JSON, Connect's `{"name", "config"}`, or properties.

use std::path::Path;

use java_properties::PropertiesIter;
use serde_json::{Map, Value};

use crate::config::{Config, JsonFile};
use crate::error::Result;

/// Airbyte's configs have none of these.
const KAFKA_KEYS: [&str; 4] = [
    "bootstrap.servers",
    "connector.class",
    "topics",
    "topics.regex",
];

#[derive(Default)]
pub struct SettingsFile {
    pub settings: Map<String, Value>,
}

impl SettingsFile {
    pub fn read(file: &JsonFile) -> Result<Self> {
        Self::parse(file, &file.read_text()?)
    }

    pub fn worker(path: &Path) -> Result<Self> {
        Self::read(&JsonFile {
            role: "worker",
            named_by: "--worker",
            path,
        })
    }

    pub fn parse(file: &JsonFile, text: &str) -> Result<Self> {
        // JSON with a comment or a title above it must get JSON's error.
        let is_json = text.trim().is_empty()
            || text.lines().any(|line| line.trim_end() == "{")
            || text.trim_start().starts_with(['{', '[', '/', '"']);
        let settings = if is_json {
            json(file, text)?
        } else {
            properties(file, text)?
        };
        Ok(Self { settings })
    }

    pub fn is_for_kafka(&self) -> bool {
        KAFKA_KEYS
            .iter()
            .any(|key| self.settings.contains_key(*key))
    }
}

fn json(file: &JsonFile, text: &str) -> Result<Map<String, Value>> {
    let Value::Object(mut outer) = file.parse_text(text)?.root().to_tree(Config::MAX_DEPTH) else {
        return Err(file.invalid("must hold a JSON object of settings"));
    };
    let mut settings = match outer.get_mut("config") {
        Some(Value::Object(inner)) => {
            let mut inner = std::mem::take(inner);
            inner.extend(outer.shift_remove_entry("name"));
            inner
        }
        _ => outer,
    };
    // Connect's users write comments as settings.
    settings.retain(|key, _| !key.starts_with("//") && !key.starts_with("_comment"));
    Ok(settings)
}

fn properties(file: &JsonFile, text: &str) -> Result<Map<String, Value>> {
    let mut settings = Map::new();
    let mut lines = PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8);
    let read = lines.read_into(|key, value| _ = settings.insert(key, value.into()));
    read.map_err(|error| {
        // The error itself may quote a secret.
        let line = error.line_number().unwrap_or(1);
        file.invalid(&format!(
            "is neither JSON nor a valid properties file, at line {line}. In properties, a \
             backslash is written twice"
        ))
    })?;
    let is_quoted = |key: &&&str| {
        let value = settings.get(**key).and_then(Value::as_str);
        value.is_some_and(|value| value.starts_with(['"', '\'']))
    };
    if let Some(key) = KAFKA_KEYS.iter().find(is_quoted) {
        return Err(file.invalid(&format!(
            "has quotes around {key}. In properties, quotes are part of a value, so remove them"
        )));
    }
    Ok(settings)
}
