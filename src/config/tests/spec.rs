//! Walks every setting of the spec, and holds the code that reads a config to it.

use std::collections::BTreeSet;

use super::*;
use crate::config::section::Findings;

/// One object of the settings form, with each `oneOf` on the way to it decided.
struct Form {
    /// The least config that has the object.
    config: Value,
    pointer: String,
    /// Such as `format.compression.`.
    prefix: String,
    schema: Value,
    /// In a `oneOf`, the setting that picks the branch, and its value in each branch.
    tag: Option<(String, Vec<Value>)>,
}

fn forms() -> Vec<Form> {
    let schema = config_schema().unwrap().clone();
    let mut unvisited = vec![Form {
        config: least(),
        pointer: String::new(),
        prefix: String::new(),
        schema,
        tag: None,
    }];
    let mut forms = Vec::new();
    while let Some(form) = unvisited.pop() {
        unvisited.extend(
            form.settings()
                .flat_map(|(key, schema)| form.children(key, schema)),
        );
        forms.push(form);
    }
    forms
}

impl Form {
    fn settings(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.schema["properties"].as_object().unwrap().iter()
    }

    fn children(&self, key: &str, schema: &Value) -> Vec<Form> {
        let child = |value, (step, index), schema: &Value, tag| Form {
            config: self.with(key, value),
            pointer: format!("{}/{key}{step}", self.pointer),
            prefix: format!("{}{key}{index}.", self.prefix),
            schema: schema.clone(),
            tag,
        };
        if schema["items"]["type"] == "object" {
            return vec![child(
                json!([{"stream": "s"}]),
                ("/0", "[0]"),
                &schema["items"],
                None,
            )];
        }
        let Some(branches) = schema["oneOf"].as_array() else {
            return Vec::new();
        };
        let tag = branches[0]["required"][0].as_str().unwrap();
        let names: Vec<Value> = branches
            .iter()
            .map(|branch| branch["properties"][tag]["enum"][0].clone())
            .collect();
        let branch = |(branch, name): (&Value, &Value)| {
            let mut least = json!({tag: name});
            if name == "REST" {
                least["server_uri"] = SERVER.into();
            }
            child(
                least,
                ("", ""),
                branch,
                Some((tag.to_owned(), names.clone())),
            )
        };
        branches.iter().zip(&names).map(branch).collect()
    }

    fn with(&self, key: &str, value: Value) -> Value {
        let mut config = self.config.clone();
        let is_rest = value
            .as_str()
            .is_some_and(|text| text.eq_ignore_ascii_case("REST"));
        let object = config.pointer_mut(&self.pointer).unwrap();
        object[key] = value;
        if is_rest {
            object["server_uri"] = SERVER.into();
        }
        if config["format"]["format_type"]
            .to_string()
            .eq_ignore_ascii_case(r#""Iceberg""#)
        {
            config.as_object_mut().unwrap().remove("timestamp_field");
        }
        config
    }

    fn has(&self, key: &str) -> bool {
        self.config
            .pointer(&self.pointer)
            .unwrap()
            .get(key)
            .is_some()
    }
}

fn for_each_setting(mut check: impl FnMut(&Form, &str, &str, &Value)) {
    for form in forms() {
        for (key, schema) in form.settings() {
            check(&form, key, &format!("{}{key}", form.prefix), schema);
        }
    }
}

#[test]
fn the_spec_has_exactly_the_settings_that_are_read() {
    let forms = forms();
    assert!(
        forms
            .iter()
            .any(|form| form.prefix == "format.compression_codec.")
    );
    assert!(
        forms
            .iter()
            .any(|form| form.prefix == "stream_overrides[0].")
    );
    for form in forms {
        let findings = Findings::default();
        let config =
            Config::parse_with_findings(&form.config, &Environment::default(), &findings).unwrap();
        assert_eq!(config.warnings, [""; 0]);
        let asked = findings.read.take();
        let read = asked
            .iter()
            .filter_map(|name| name.strip_prefix(&form.prefix))
            // The other is read only to refuse a config from Airbyte's S3 Data Lake.
            .filter(|key| !key.contains('.') && *key != "main_branch_name");
        let offered: BTreeSet<&str> = form.settings().map(|(key, _)| key.as_str()).collect();
        assert_eq!(read.collect::<BTreeSet<_>>(), offered, "{}", form.config);
    }
}

#[test]
fn a_default_means_the_same_as_unset() {
    for_each_setting(|form, key, name, schema| {
        if let Some(default) = schema.get("default") {
            assert_eq!(
                meaning(&form.with(key, default.clone())),
                meaning(&form.config),
                "{name}"
            );
            assert!(
                !name.starts_with("stream_overrides["),
                "the form would fill in {name}, over the top level's"
            );
        }
    });
}

#[test]
fn blank_or_null_means_unset() {
    for_each_setting(|form, key, name, _| {
        // A space is a valid delimiter.
        let blanks = [Value::Null, "".into(), "  ".into()]
            .into_iter()
            .take(if key == "delimiter" { 2 } else { 3 });
        for blank in blanks.filter(|_| !form.has(key)) {
            assert_eq!(
                meaning(&form.with(key, blank)),
                meaning(&form.config),
                "{name}"
            );
        }
    });
    assert_eq!(
        parse(&changed(json!({"s3_bucket_path": ""}))).bucket_path,
        ""
    );
    assert_eq!(
        parse(&changed(
            json!({"s3_path_format": "", "file_name_pattern": ""})
        ))
        .moved_keys
        .len(),
        2
    );
    for key in ["s3_bucket_name", "format"] {
        assert!(refusal(&changed(json!({key: ""})), key).contains("missing"));
    }
}

#[test]
fn the_spec_offers_exactly_the_choices_that_are_taken_in_any_letter_case() {
    for_each_setting(|form, key, name, schema| {
        let Some(own) = schema["enum"].as_array() else {
            return;
        };
        let choices = form
            .tag
            .as_ref()
            .filter(|(tag, _)| tag == key)
            .map_or(own, |(_, names)| names);
        let mut offered: BTreeSet<&str> = choices
            .iter()
            .filter_map(Value::as_str)
            .filter(|text| !text.is_empty())
            .collect();
        // It is offered so that a saved config still loads, and its error names other codecs.
        if offered.remove("LZO") {
            assert!(refusal(&form.with(key, "LZO".into()), name).contains("SNAPPY"));
        }
        let message = refusal(&form.with(key, "nonsense".into()), name);
        let taken = message
            .split_once("one of: ")
            .unwrap()
            .1
            .trim_end_matches('.')
            .split(", ");
        assert_eq!(taken.collect::<BTreeSet<_>>(), offered, "{name}");
        for choice in offered {
            let [proper, upper, lower] = [
                choice.to_owned(),
                choice.to_uppercase(),
                choice.to_lowercase(),
            ]
            .map(|spelling| meaning(&form.with(key, spelling.into())));
            assert!(proper == upper && proper == lower, "{name}: {choice}");
        }
    });
}

#[test]
fn the_specs_examples_and_bounds_are_taken_and_nothing_beyond_the_bounds() {
    for_each_setting(|form, key, name, schema| {
        for example in schema["examples"].as_array().into_iter().flatten() {
            let mut config = form.with(key, example.clone());
            if key == "column_types" {
                config["format"] = json!({"format_type": "Parquet"});
            }
            if ["partition_by", "primary_key", "cursor_field"].contains(&key) {
                config["format"] = json!({"format_type": "Iceberg"});
                config.as_object_mut().unwrap().remove("timestamp_field");
            }
            if ["scope", "oauth_uri"].contains(&key) {
                config["format"]["catalog"]["client_id"] = "id".into();
                config["format"]["catalog"]["client_secret"] = "secret".into();
            }
            assert_eq!(parse(&config).warnings, [""; 0], "{name}");
        }
        for (bound, outwards) in [("minimum", -1), ("maximum", 1)] {
            if let Some(bound) = schema[bound].as_i64() {
                parse(&form.with(key, bound.into()));
                refusal(&form.with(key, (bound + outwards).into()), name);
            }
        }
    });
}

#[test]
fn a_value_of_the_wrong_type_or_size_names_its_setting() {
    for_each_setting(|form, key, name, schema| {
        let wrong = match schema["type"].as_str().unwrap() {
            "integer" => vec![
                json!(1.5),
                json!("many"),
                json!(-6),
                json!(u64::MAX),
                json!(1e30),
                json!(true),
            ],
            "boolean" => vec![json!("maybe"), json!(2)],
            "string" => vec![json!(true), json!([true])],
            _ => vec![json!("text"), json!(1)],
        };
        for value in wrong {
            refusal(&form.with(key, value), name);
        }
    });
}

#[test]
fn numbers_and_flags_may_be_written_as_text() {
    let typed = changed(json!({"flush_size": 10, "max_retries": 3, "assume_complete": true}));
    assert_eq!(
        meaning(&changed(
            json!({"flush_size": " 10", "max_retries": 3.0, "assume_complete": "True"})
        )),
        meaning(&typed)
    );
}

#[test]
fn a_misspelt_setting_is_ignored_with_a_warning_that_has_the_right_spelling() {
    for_each_setting(|form, key, name, _| {
        if !form.has(key) {
            let typo = format!("{}{}", &key[..2], &key[3..]);
            let warnings = parse(&form.with(&typo, "x".into())).warnings;
            assert!(
                matches!(&warnings[..], [only] if only.contains(&typo) && only.contains(key)),
                "{name}: {warnings:?}"
            );
        }
    });
    let typo =
        json!({"s3_bucket_nam": "b", "s3_bucket_path": "", "format": {"format_type": "CSV"}});
    assert!(refusal(&typo, "s3_bucket_name").contains("s3_bucket_nam "));
    assert_eq!(
        parse(&changed(json!({"__injected_by_the_platform": 1}))).warnings,
        [""; 0]
    );
}
