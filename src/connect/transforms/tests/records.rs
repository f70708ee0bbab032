//! What the comparison cannot show: kinds that Connect lacks, digits, order, errors and sharing.

use std::sync::Arc;

use super::{fits, step};
use crate::connect::logical::TimeUnit;
use crate::connect::transforms::Memo;
use crate::connect::{
    Data, Field, JsonStyle, JsonWriter, Kind, Logical, Notes, Outcome, Schema, SinkRecord, Value,
};
use crate::json::Document;
use crate::value::Path;

fn holding(value: Data) -> SinkRecord {
    SinkRecord {
        value,
        ..SinkRecord::default()
    }
}

/// The new value as JSON, and its schema.
fn apply(class: &str, options: &str, input: Data) -> Outcome<(String, Option<Arc<Schema>>)> {
    let (transforms, _) = step(class, options).unwrap();
    let Data { schema, value } = transforms
        .apply(holding(input), &mut Memo::default())?
        .unwrap()
        .value;
    assert!(
        schema.as_ref().is_none_or(|schema| fits(schema, &value)),
        "{schema:?} {value:?}"
    );
    let mut out = Vec::new();
    let mut writer = JsonWriter {
        style: JsonStyle::default(),
        notes: &mut Notes::default(),
        out: &mut out,
    };
    writer.push(schema.as_deref(), &value, &Path::Root).unwrap();
    Ok((String::from_utf8(out).unwrap(), schema))
}

fn plain(class: &str, options: &str, json: &str) -> Outcome<String> {
    let document = Document::parse(json.to_owned()).unwrap();
    let input = Data {
        schema: None,
        value: Value::of_json(document.root()),
    };
    Ok(apply(class, options, input)?.0)
}

fn typed(fields: Vec<(&'static str, Schema, Value<'static>)>) -> Data<'static> {
    let split = |(name, schema, value): (&'static str, _, _)| {
        (Field::new(name, schema), (name.into(), value))
    };
    let (fields, members) = fields.into_iter().map(split).unzip();
    Data {
        schema: Some(Arc::new(Schema::required(Kind::Struct(fields)))),
        value: Value::Struct(members),
    }
}

fn unusual() -> Data<'static> {
    let branches = vec![
        Field::new("int", Schema::required(Kind::Int32)),
        Field::new("string", Schema::required(Kind::String)),
    ];
    let cents = Logical::Decimal {
        precision: Some(4),
        scale: 2,
    };
    typed(vec![
        (
            "e",
            Schema::required(Kind::Enum(vec!["A".into()])),
            Value::Text("A".into()),
        ),
        (
            "f",
            Schema::of_logical(Kind::Fixed(16), Logical::Uuid),
            Value::Bytes(vec![0; 16].into()),
        ),
        (
            "d",
            Schema::of_logical(Kind::Fixed(2), cents),
            Value::Bytes(vec![0, 150].into()),
        ),
        (
            "u",
            Schema::required(Kind::Union(branches)),
            Value::Branch(0, Box::new(Value::Int(4))),
        ),
        (
            "any",
            Schema::required(Kind::Any),
            Value::Struct(vec![("k".into(), Value::Int(1))]),
        ),
    ])
}

#[test]
fn kinds_that_connect_lacks_still_fit_their_schemas() {
    let json = |class, options| apply(class, options, unusual()).map(|(json, _)| json);
    assert_eq!(
        json("MaskField$Value", "fields=e,f,d,any").unwrap(),
        r#"{"e":"","f":"","d":0.00,"u":4,"any":""}"#
    );
    assert_eq!(
        json("Cast$Value", "spec=e:string,f:string,d:float64,any:string").unwrap(),
        r#"{"e":"A","f":"AAAAAAAAAAAAAAAAAAAAAA==","d":1.5,"u":4,"any":"{\"k\":1}"}"#
    );
    let flat = json("Flatten$Value", "").unwrap();
    assert!(
        flat.ends_with(r#"-000000000000","d":1.50,"u.int":4,"u.string":null,"any":{"k":1}}"#),
        "{flat}"
    );
    assert_eq!(
        json("ExtractField$Value", "field=u.int field.syntax.version=V2").unwrap(),
        "4"
    );
    assert_eq!(
        json(
            "ExtractField$Value",
            "field=u.string field.syntax.version=V2"
        )
        .unwrap(),
        "null"
    );
    assert!(json("ExtractField$Value", "field=any.k field.syntax.version=V2").is_err());
    assert!(json("MaskField$Value", "fields=u").is_err());
}

#[test]
fn a_union_at_the_root_is_a_struct_of_its_branches() {
    let data = unusual();
    let union = Data {
        schema: Some(data.schema.unwrap().fields()[3].schema.clone()),
        value: data.value.get("u").unwrap().clone(),
    };
    assert_eq!(
        apply("MaskField$Value", "fields=int", union).unwrap().0,
        r#"{"int":0,"string":null}"#
    );
}

#[test]
fn a_flattened_field_inherits_its_part_of_a_default() {
    let inner = typed(vec![("b", Schema::required(Kind::Int8), Value::Int(1))]);
    let schema = Schema::clone(&inner.schema.unwrap()).with_default(Some(inner.value.clone()));
    let (_, schema) = apply("Flatten$Value", "", typed(vec![("a", schema, inner.value)])).unwrap();
    assert_eq!(
        schema.unwrap().fields()[0].schema.default,
        Some(Value::Int(1))
    );
}

#[test]
fn plain_json_keeps_its_order_and_its_digits() {
    let json = r#"{"z":1.10,"m":{"b":1e400,"a":123456789012345678901234567890},"a":"1"}"#;
    assert_eq!(
        plain("Flatten$Value", "", json).unwrap(),
        r#"{"z":1.10,"m.b":1e400,"m.a":123456789012345678901234567890,"a":"1"}"#
    );
    assert_eq!(
        plain("Cast$Value", "spec=a:int8", json).unwrap(),
        json.replace(r#""1""#, "1")
    );
    assert_eq!(
        plain("ReplaceField$Value", "renames=z:y", json).unwrap(),
        json.replace('z', "y")
    );
}

#[test]
fn extreme_numbers_are_cast_exactly_or_not_at_all() {
    let cast = |kind: &str, json| plain("Cast$Value", &format!("spec={kind}"), json).ok();
    assert_eq!(
        cast("int64", "9223372036854775807.9").unwrap(),
        "9223372036854775807"
    );
    assert_eq!(cast("int64", "1e-999999999").unwrap(), "0");
    assert_eq!(cast("int64", "1e999999999"), None);
    assert_eq!(cast("string", "1e-999999999").unwrap(), "\"1e-999999999\"");
    assert_eq!(
        cast("string", "0.12345678901234567890123").unwrap(),
        "\"0.12345678901234567890123\""
    );
}

#[test]
fn an_error_names_the_alias_and_the_field_but_not_the_value() {
    let error = |class, options| plain(class, options, r#"{"a":"secret"}"#).unwrap_err();
    assert_eq!(
        error("Cast$Value", "spec=a:int8"),
        "the transform x cannot cast the field a, which is text that does not fit the type int8"
    );
    assert_eq!(
        error(
            "TimestampConverter$Value",
            "field=a target.type=Date format=yyyy"
        ),
        "the transform x cannot convert the field a, which is not a valid time in the format that \
         is set"
    );
}

#[test]
fn records_of_one_schema_share_one_output_schema() {
    let input = unusual();
    let outputs = |class, options, inputs: [&Data; 2]| {
        let (transforms, mut memo) = (step(class, options).unwrap().0, Memo::default());
        inputs.map(|input| {
            let output = transforms.apply(holding(input.clone()), &mut memo);
            output.unwrap().unwrap().value.schema.unwrap()
        })
    };
    let [first, second] = outputs("Flatten$Value", "", [&input, &input]);
    assert!(Arc::ptr_eq(&first, &second));
    let [untouched, _] = outputs("ReplaceField$Value", "exclude=absent", [&input, &input]);
    assert!(Arc::ptr_eq(&untouched, input.schema.as_ref().unwrap()));

    let row = Schema::clone(&untouched).optional_if(true);
    let fields = ["before", "after"].map(|side| Field::new(side, row.clone()));
    let envelope = Arc::new(Schema::required(Kind::Struct(fields.into())).named("db.Envelope"));
    let event = |before, after| Data {
        schema: Some(envelope.clone()),
        value: Value::Struct(vec![("before".into(), before), ("after".into(), after)]),
    };
    let events = [
        &event(Value::Null, input.value.clone()),
        &event(input.value.clone(), Value::Null),
    ];
    let [created, deleted] = outputs(
        "ExtractNewRecordState",
        "delete.handling.mode=rewrite",
        events,
    );
    assert!(Arc::ptr_eq(&created, &deleted));
}

#[test]
fn an_infinite_time_stays_infinite_or_is_a_bad_record() {
    let convert = |target, logical, count| {
        let kind = if logical == Logical::Date {
            Kind::Int32
        } else {
            Kind::Int64
        };
        let input = typed(vec![(
            "t",
            Schema::of_logical(kind, logical),
            Value::Int(count),
        )]);
        let options = format!("field=t target.type={target} format=yyyy");
        apply("TimestampConverter$Value", &options, input).map(|(json, _)| json)
    };
    for (logical, last, first) in [
        (Logical::local(TimeUnit::Micros), i64::MAX, i64::MIN),
        (Logical::local(TimeUnit::Nanos), i64::MAX, i64::MIN),
        (Logical::Date, 2_146_033_979, -2_147_472_691),
    ] {
        for (target, count, text) in [
            ("Timestamp", last, "9999-12-31T23:59:59.999Z"),
            ("Timestamp", first, "0001-01-01T00:00:00Z"),
            ("Date", last, "9999-12-31"),
            ("Date", first, "0001-01-01"),
        ] {
            assert_eq!(
                convert(target, logical, count).unwrap(),
                format!(r#"{{"t":"{text}"}}"#)
            );
        }
        assert!(
            convert("Time", logical, last)
                .unwrap_err()
                .contains("infinite")
        );
        assert!(
            convert("string", logical, last)
                .unwrap_err()
                .contains("outside the years")
        );
    }
}
