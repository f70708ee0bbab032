//! Checks the type, choices and bounds of each setting against the spec.
//!
//! A config may be looser than the form allows, so each value is first normalised: `"3"` and `3.0`
//! become `3`, `"True"` becomes `true`, and a choice takes the spec's letter case. Each `oneOf` is
//! narrowed to the branch that its tag names, so that an error is about one setting.

use jsonschema::Draft;
use serde_json::{Map, Value, json};

use super::spec::config_schema;
use crate::error::{Error, Result};

/// The spec's `required` and `pattern` are left out. They guide the form, and are stricter than
/// what a config file needs.
const ENFORCED_KEYWORDS: [&str; 4] = ["type", "enum", "minimum", "maximum"];
/// The form takes this setting as text, but a config file may hold the schema itself.
const INLINE_JSON_SETTING: &str = "avro_schema";
/// The spec offers this Parquet codec only so that a saved config still loads.
pub(super) const UNSUPPORTED_CODEC: &str = "LZO";

/// Returns the normalised settings. Blank and unknown ones are passed on unchanged.
pub(super) fn validate(config: &Value) -> Result<Map<String, Value>> {
    let Some(mut settings) = config.as_object().cloned() else {
        return Err(Error::config(
            "The config must be a JSON object of settings.",
        ));
    };
    let mut checks = Checks::default();
    checks.add_object("", &mut settings, config_schema()?);
    checks.run()?;
    Ok(settings)
}

/// Null and text of only white space mean that a setting is unset.
pub(super) fn is_blank(value: &Value) -> bool {
    value.is_null() || value.as_str().is_some_and(|text| text.trim().is_empty())
}

/// The settings that a config sets and the rule for each, by full name, such as `format.layout`.
#[derive(Default)]
struct Checks {
    values: Map<String, Value>,
    rules: Map<String, Value>,
}

impl Checks {
    fn add_object(&mut self, prefix: &str, settings: &mut Map<String, Value>, schema: &Value) {
        let schema = match schema["oneOf"].as_array() {
            Some(branches) => self.narrow(prefix, settings, branches),
            None => Some(schema),
        };
        let Some(schema) = schema else { return };
        for (key, value) in settings {
            if let Some(schema) = schema["properties"].get(key)
                && !is_blank(value)
                && key != INLINE_JSON_SETTING
            {
                self.add_setting(&format!("{prefix}{key}"), value, schema);
            }
        }
    }

    /// Picks the branch that the tag names, or the first if the tag is unset. A tag that names no
    /// branch is added as a check that will fail.
    fn narrow<'a>(
        &mut self,
        prefix: &str,
        settings: &mut Map<String, Value>,
        branches: &'a [Value],
    ) -> Option<&'a Value> {
        let first = branches.first()?;
        let tag = first["required"][0].as_str()?;
        let Some(value) = settings.get_mut(tag).filter(|value| !is_blank(value)) else {
            return Some(first);
        };
        let name_of = |branch: &'a Value| &branch["properties"][tag]["enum"][0];
        let names: Vec<&Value> = branches.iter().map(name_of).collect();
        self.add_setting(&format!("{prefix}{tag}"), value, &json!({"enum": names}));
        branches.iter().find(|branch| name_of(branch) == value)
    }

    fn add_setting(&mut self, name: &str, value: &mut Value, schema: &Value) {
        if let Some(normal) = normalise(value, schema) {
            *value = normal;
        }
        let rule = ENFORCED_KEYWORDS
            .iter()
            .filter_map(|&keyword| Some((keyword, schema.get(keyword)?.clone())))
            .collect();
        self.rules.insert(name.to_owned(), rule);
        self.values.insert(name.to_owned(), value.clone());
        match value {
            Value::Object(settings) => self.add_object(&format!("{name}."), settings, schema),
            Value::Array(items) if schema["items"]["type"] == "object" => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.add_setting(&format!("{name}[{index}]"), item, &schema["items"]);
                }
            }
            _ => {}
        }
    }

    fn run(self) -> Result<()> {
        let schema = json!({"properties": self.rules});
        let values = Value::Object(self.values);
        let validator = jsonschema::options()
            .with_draft(Draft::Draft7)
            .build(&schema)
            .map_err(|error| {
                Error::system("The built-in spec is not a valid schema.").caused_by(error)
            })?;
        // The validator's error is not kept as a cause, since it quotes a value that may be secret.
        validator.validate(&values).map_err(|error| {
            let name = error.instance_path().as_str().trim_start_matches('/');
            let requirement = describe(&schema["properties"][name], &values[name]);
            Error::config(format!("The setting {name} {requirement}."))
        })
    }
}

/// The spec's form of `value`, if `value` is a lenient form of something that `schema` takes.
fn normalise(value: &Value, schema: &Value) -> Option<Value> {
    if let Some(choices) = schema["enum"].as_array() {
        let given = value.as_str()?.trim();
        let mut names = choices.iter().filter_map(Value::as_str);
        return names
            .find(|name| name.eq_ignore_ascii_case(given))
            .map(Value::from);
    }
    match (schema["type"].as_str()?, value) {
        ("string", Value::Number(number)) => Some(number.to_string().into()),
        ("boolean", Value::String(text)) => text
            .trim()
            .to_ascii_lowercase()
            .parse()
            .ok()
            .map(Value::Bool),
        ("integer", Value::String(text)) => text.trim().parse::<i64>().ok().map(Value::from),
        ("integer", Value::Number(number)) if number.is_f64() => number
            .as_f64()
            .filter(|float| float.fract() == 0.0 && float.abs() < i64::MAX as f64)
            .map(|float| Value::from(float as i64)),
        _ => None,
    }
}

/// Says what `rule` asks for, as the end of a sentence that starts with the setting's name.
fn describe(rule: &Value, value: &Value) -> String {
    if let Some(choices) = rule["enum"].as_array() {
        let names: Vec<&str> = choices
            .iter()
            .filter_map(Value::as_str)
            .filter(|name| !name.is_empty() && *name != UNSUPPORTED_CODEC)
            .collect();
        return format!("is {value}, but must be one of: {}", names.join(", "));
    }
    match rule["type"].as_str() {
        Some("integer") => match (rule.get("minimum"), rule.get("maximum")) {
            (Some(least), Some(most)) => {
                format!("is {value}, but must be a whole number from {least} to {most}")
            }
            _ => format!("is {value}, but must be a whole number"),
        },
        Some("boolean") => format!("is {value}, but must be one of: true, false"),
        Some("object") => format!("is {value}, but must be an object of settings"),
        Some("array") => "must be a list".to_owned(),
        // The value is not shown, since it may be a secret.
        _ => "must be text".to_owned(),
    }
}
