mod rules;
mod spec;

use serde_json::{Value, json};

use super::*;
use crate::error::ErrorKind;

const CUSTOMER_KEY: &str = "MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY=";
const SERVER: &str = "https://catalog.example";

fn least() -> Value {
    json!({
        "s3_bucket_name": "b",
        "s3_bucket_path": "p",
        "timestamp_field": "at",
        "format": {"format_type": "CSV"},
    })
}

fn parse(json: &Value) -> Config {
    Config::parse(json, &Environment::default()).unwrap_or_else(|error| panic!("{json}: {error}"))
}

fn meaning(json: &Value) -> String {
    format!(
        "{:?}",
        Config {
            moved_keys: Vec::new(),
            ..parse(json)
        }
    )
}

fn refusal(json: &Value, setting: &str) -> String {
    let error = Config::parse(json, &Environment::default()).expect_err(&json.to_string());
    assert_eq!(error.kind, ErrorKind::Config);
    assert!(
        error.message.contains(setting),
        "{json} gave {error}, which does not name {setting}"
    );
    error.message
}

fn changed(changes: Value) -> Value {
    let mut config = least();
    config
        .as_object_mut()
        .unwrap()
        .extend(changes.as_object().unwrap().clone());
    config
}
