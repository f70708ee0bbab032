//! Compares our transforms with the real ones. The README in this folder describes the files.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::{Map, Value as Tree, json};

use super::fits;
use crate::connect::envelope::{Envelope, Schemas};
use crate::connect::transforms::timestamp_converter::millis_of;
use crate::connect::transforms::{Memo, Transforms};
use crate::connect::{
    Data, Dialect, JsonStyle, JsonWriter, Kind, Notes, Schema, SinkRecord, Value,
};
use crate::json::{Document, Json};
use crate::value::Path;

fn lines(text: &str) -> impl Iterator<Item = Tree> {
    text.lines().map(|line| serde_json::from_str(line).unwrap())
}

fn settings(case: &Tree) -> BTreeMap<String, String> {
    let mut settings = BTreeMap::new();
    let mut add = |list: &str, alias: &str, options: &Tree| {
        *settings.entry(list.to_owned()).or_default() += &format!("{alias},")[..];
        for (option, value) in options.as_object().unwrap() {
            let value = value.as_str().unwrap_or(alias).to_owned();
            settings.insert(format!("{list}.{alias}.{option}"), value);
        }
    };
    for (place, step) in case["steps"].as_array().unwrap().iter().enumerate() {
        add("transforms", &place.to_string(), step);
        if let Some(predicate) = step.get("predicate") {
            add("predicates", &place.to_string(), predicate);
        }
    }
    settings
}

fn record<'a>(json: Json<'a>) -> SinkRecord<'a> {
    let data = |part| match json.get(part).map(|part| (part, Envelope::open(part))) {
        None => Data::default(),
        Some((_, Some(envelope))) => envelope
            .decode(&mut Schemas::default(), &mut Notes::default())
            .unwrap(),
        Some((plain, None)) => Data {
            schema: None,
            value: Value::of_json(plain),
        },
    };
    let header = |pair: Json<'a>| {
        let parts: Vec<_> = pair.children().collect();
        (
            parts[0].name(),
            (!parts[1].is_null()).then(|| parts[1].name()),
        )
    };
    SinkRecord {
        topic: json
            .get("topic")
            .and_then(Json::text)
            .unwrap_or("orders".into()),
        partition: 3,
        offset: 42,
        timestamp: json
            .get("timestamp")
            .map(|time| time.raw().parse().unwrap()),
        key: data("key"),
        value: data("value"),
        headers: json
            .get("headers")
            .into_iter()
            .flat_map(Json::children)
            .map(header)
            .collect(),
    }
}

fn with_dates_as_text<'a>(value: &Value<'a>) -> Value<'a> {
    match value {
        Value::Logical(logical, count) => match **count {
            Value::Int(count) => Value::Text(format!("date {}", millis_of(*logical, count)).into()),
            _ => panic!("a date is a count"),
        },
        Value::Struct(members) => Value::Struct(
            members
                .iter()
                .map(|(name, member)| (name.clone(), with_dates_as_text(member)))
                .collect(),
        ),
        other => other.clone(),
    }
}

fn payload(schema: Option<&Schema>, value: &Value) -> Tree {
    assert!(
        value.is_null() || schema.is_none_or(|schema| fits(schema, value)),
        "{value:?} does not fit {schema:?}"
    );
    let mut out = Vec::new();
    let style = JsonStyle {
        dialect: Dialect::Confluent,
        has_numeric_decimals: false,
    };
    let mut writer = JsonWriter {
        style,
        notes: &mut Notes::default(),
        out: &mut out,
    };
    writer
        .push(schema, &with_dates_as_text(value), &Path::Root)
        .unwrap();
    serde_json::from_slice(&out).unwrap()
}

fn spell(schema: &Schema) -> String {
    let mut text = match &schema.kind {
        Kind::Array(items) => format!("[{}]", spell(items)),
        Kind::Map { keys, values } => format!("<{},{}>", spell(keys), spell(values)),
        Kind::Struct(fields) => {
            let fields: Vec<_> = fields
                .iter()
                .map(|field| format!("{}:{}", field.name, spell(&field.schema)))
                .collect();
            format!("{{{}}}", fields.join(" "))
        }
        kind => kind.name().to_owned(),
    };
    if let Some(name) = &schema.name {
        text += &format!(
            "/{}",
            name.trim_start_matches("org.apache.kafka.connect.data.")
        );
    }
    if schema.is_optional {
        text.push('?');
    }
    if let Some(default) = &schema.default {
        text += &format!("={}", payload(Some(schema), default));
    }
    text
}

fn describe(record: &SinkRecord) -> Map<String, Tree> {
    let text = |bytes: &Cow<[u8]>| String::from_utf8(bytes.to_vec()).unwrap();
    let headers: Vec<_> = record
        .headers
        .iter()
        .map(|(name, value)| (text(name), value.as_ref().map(text)))
        .collect();
    let (key_schema, schema) = (record.key.schema.as_deref(), record.value.schema.as_deref());
    let parts = json!({
        "topic": record.topic,
        "key_schema": key_schema.map(spell),
        "key": payload(key_schema, &record.key.value),
        "schema": schema.map(spell),
        "value": payload(schema, &record.value.value),
        "headers": headers,
    });
    serde_json::from_value(parts).unwrap()
}

fn run(transforms: &Transforms, input: &SinkRecord, memo: &mut Memo) -> Tree {
    let output = match transforms.apply(input.clone(), memo) {
        Ok(Some(output)) => output,
        Ok(None) => return json!("dropped"),
        Err(_) => return json!("error"),
    };
    if let (Some(old), Some(new)) = (&input.value.schema, &output.value.schema) {
        assert!(old.version.is_none() || old.version == new.version);
    }
    let (before, mut changes) = (describe(input), describe(&output));
    changes.retain(|part, now| before[part] != *now);
    changes.into()
}

#[test]
fn every_result_is_the_real_one_unless_its_case_says_why_not() {
    let documents: Vec<_> = include_str!("records.jsonl")
        .lines()
        .map(|line| Document::parse(line.to_owned()).unwrap())
        .collect();
    let records: BTreeMap<_, _> = documents
        .iter()
        .map(Document::root)
        .map(|json| (json.get("name").unwrap().text().unwrap(), record(json)))
        .collect();
    let mut real_results = lines(include_str!("real.jsonl"));
    let mut wrong = Vec::new();
    for case in lines(include_str!("cases.jsonl")) {
        let transforms = Transforms::new(settings(&case), &mut Vec::new());
        let mut memo = Memo::default();
        for name in case["records"].as_array().unwrap() {
            let (name, real) = (name.as_str().unwrap(), real_results.next().unwrap());
            assert!(
                real[0] == case["name"] && real[1] == name,
                "real.jsonl is out of date"
            );
            let ours = match &transforms {
                Ok(transforms) => run(transforms, &records[name], &mut memo),
                Err(_) => json!("refused"),
            };
            let is_right = match case["differences"].get(name) {
                Some(difference) => {
                    difference["why"].is_string() && ours == difference["ours"] && ours != real[2]
                }
                None => ours == real[2],
            };
            if !is_right {
                wrong.push(format!("{real} but ours is {ours}"));
            }
        }
    }
    assert_eq!(real_results.next(), None);
    assert!(wrong.is_empty(), "\n{}", wrong.join("\n"));
}
