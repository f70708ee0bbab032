//! Which columns a schema gives, also at and past the limits.

use serde_json::{Map, Value, json};

use super::names::Spelling;
use super::{Declaration, Field, Slot, StreamSchema, Style, Target, Type, supplied};
use crate::json::Document;

fn read(schema: &Value) -> StreamSchema {
    StreamSchema::read(Document::of(schema).root(), None)
}

fn declared_fields(schema: &Value, target: Target) -> Vec<Field> {
    read(schema)
        .into_fields(
            Style {
                target,
                spelling: Spelling::Cleaned,
            },
            &[],
            &[],
        )
        .unwrap()
}

/// Such as `{a:string,b:[{c:integer}]}`.
fn outline(fields: &[Field]) -> String {
    fn of_slot(slot: &Slot) -> String {
        let of_type = |kind: &Type| match kind {
            Type::Record(record) => outline(&record.fields),
            Type::Array(items) => format!("[{}]", of_slot(items)),
            Type::Json(_) => "json".to_owned(),
            other => other.member_name().to_owned(),
        };
        slot.options
            .iter()
            .map(of_type)
            .collect::<Vec<_>>()
            .join("|")
    }
    let fields: Vec<String> = fields
        .iter()
        .map(|field| format!("{}:{}", field.column, of_slot(&field.slot)))
        .collect();
    format!("{{{}}}", fields.join(","))
}

fn columns(fields: &[Field]) -> usize {
    fields.iter().map(|field| field.slot.columns).sum()
}

fn record(name: &str, types: impl IntoIterator<Item = Value>) -> Value {
    let field = |(number, kind)| json!({"name": format!("f{number}"), "type": kind});
    json!({"type": "record", "name": name, "fields": types.into_iter().enumerate().map(field).collect::<Value>()})
}

fn read_supplied(types: impl IntoIterator<Item = Value>) -> Result<Vec<Field>, String> {
    let schema = record("root", types);
    supplied::validate(&schema)?;
    supplied::fields(&schema, |_, _| None)
}

/// Each type holds the one before it, `uses` times.
fn chain(length: usize, uses: usize) -> impl Iterator<Item = Value> {
    let link = move |number| {
        record(
            &format!("t{number}"),
            vec![json!(format!("t{}", number - 1)); uses],
        )
    };
    [record("t0", [json!("int")])]
        .into_iter()
        .chain((1..length).map(link))
}

#[test]
fn references_that_fan_out_stop_whatever_their_leaves_are() {
    for leaf in [json!({"type": "integer"}), json!(true)] {
        let wide: Map<_, _> = (0..500)
            .map(|number| (format!("c{number}"), leaf.clone()))
            .collect();
        let twice = |number| {
            let earlier = json!({"$ref": format!("#/definitions/{number}")});
            json!({"properties": {"a": earlier, "b": earlier}})
        };
        let definitions: Value = [json!({"properties": wide})]
            .into_iter()
            .chain((0..10).map(twice))
            .collect();
        let schema = json!({"$ref": "#/definitions/10", "definitions": definitions});
        let columns = columns(&declared_fields(&schema, Target::Avro));
        assert!(
            (40_000..60_000).contains(&columns) && read(&schema).is_cut,
            "{columns}"
        );
    }
}

#[test]
fn keywords_beside_the_deciding_one_add_fields_and_change_no_column() {
    let with = |name: &str| json!({"properties": {name: {"type": "string"}}});
    let (a, b, c) = (with("a"), with("b"), with("c"));
    let list = |items: &Value| json!({"type": "array", "items": items});
    let both = json!({"type": "object", "properties": a["properties"], "allOf": [b]});
    for (node, expected) in [
        (both.clone(), "{a:string,b:string}"),
        (
            json!({"properties": a["properties"], "allOf": [b]}),
            "{b:string,a:string}",
        ),
        (
            json!({"$ref": "#/definitions/c", "oneOf": [a], "anyOf": [b]}),
            "{c:string,a:string,b:string}",
        ),
        (
            json!({"oneOf": [a, {"type": "object", "allOf": [b]}, {"type": "integer"}]}),
            "{a:string,b:string}|integer",
        ),
        (
            json!({"oneOf": [a], "allOf": [{"properties": {"a": {"minLength": 1}}}]}),
            "{a:string}",
        ),
        (
            json!({"oneOf": [{"properties": {"o": a}}], "properties": {"o": b}}),
            "{o:{a:string,b:string}}",
        ),
        (
            json!({"type": "array", "items": a, "allOf": [{"items": b}]}),
            "[{a:string,b:string}]",
        ),
        (json!({"anyOf": [list(&a), list(&both)]}), "[{a:string}]"),
        (json!({"type": "object", "oneOf": [a, b]}), "json"),
        (json!({"type": "string", "allOf": [a]}), "string"),
    ] {
        let schema = json!({"properties": {"v": node}, "definitions": {"c": c}});
        for target in [Target::Avro, Target::Parquet] {
            assert_eq!(
                outline(&declared_fields(&schema, target)),
                format!("{{v:{expected}}}"),
                "{node}"
            );
        }
    }
}

#[test]
fn a_root_of_any_form_has_its_fields_and_the_added_column() {
    let a = json!({"properties": {"a": {"type": "string"}}});
    for schema in [
        a.clone(),
        json!({"$ref": "#/definitions/a", "definitions": {"a": a}}),
        json!({"type": "object", "allOf": [a]}),
        json!({"allOf": [{"type": "object", "anyOf": [a]}]}),
    ] {
        let read = StreamSchema::read(Document::of(&schema).root(), Some("path"));
        assert_eq!(read.names().collect::<Vec<_>>(), ["a", "path"], "{schema}");
    }
}

#[test]
fn a_path_is_missing_only_where_its_siblings_are_declared() {
    let inner = json!({"properties": {"country": {"type": "string"}}, "oneOf": [{"properties": {"at": {"type": "string", "format": "date"}}}]});
    let schema = read(&json!({"properties": {"o": inner, "free": {"type": "object"}}}));
    let find = |path: &str| schema.find(&path.split('.').map(str::to_owned).collect::<Vec<_>>());
    assert_eq!(
        [find("o.at"), find("o.country"), find("free.x")],
        [Declaration::Time, Declaration::Other, Declaration::Unknown]
    );
    assert_eq!(
        find("o.contry"),
        Declaration::Missing {
            similar: Some("country".to_owned())
        }
    );
    assert_eq!(find("o.country.x"), Declaration::Missing { similar: None });
}

#[test]
fn a_named_type_counts_towards_the_limits_wherever_it_is_used() {
    assert_eq!(columns(&read_supplied(chain(63, 1)).unwrap()), 63);
    assert!(
        read_supplied(chain(64, 1))
            .unwrap_err()
            .contains("more than 64 levels")
    );
    assert_eq!(columns(&read_supplied(chain(10, 2)).unwrap()), 1023);
    assert!(
        read_supplied(chain(30, 2))
            .unwrap_err()
            .contains("unfold into more than")
    );
}

#[test]
fn a_supplied_schema_that_readers_would_refuse_is_refused() {
    let fixed = |name, size: u32| json!({"type": "fixed", "name": name, "size": size});
    let decimal = json!({"type": "fixed", "name": "d", "size": 1 << 30, "logicalType": "decimal", "precision": 5});
    for (types, problem) in [
        (
            vec![fixed("a", 1), fixed("a", 2)],
            "the type a is defined twice",
        ),
        (vec![fixed("root", 1)], "the type root is defined twice"),
        (vec![fixed("a", 0)], "field f0: a fixed type needs a size"),
        (vec![decimal], "field f0: a decimal's size"),
        (
            vec![json!({"type": {"type": "long"}})],
            "field f0: a type or a union is wrapped",
        ),
        (
            vec![json!({"type": "array", "items": {"type": ["null", "long"]}})],
            "field f0: a type or a union is wrapped",
        ),
        (vec![json!(["null", "root"])], "cannot hold itself"),
    ] {
        let message = read_supplied(types).unwrap_err();
        assert!(message.contains(problem), "{message}");
    }
}

#[test]
fn an_extra_field_takes_no_column_name_from_an_own_one() {
    let object = json!({
        "type": "object",
        "properties": {"a b": {"type": "string"}},
        "allOf": [{"properties": {"a_b": {"type": "integer"}}}],
    });
    let nested = json!({"type": "object", "properties": {"o": object}});
    let outline = |schema| outline(&declared_fields(schema, Target::Parquet));
    assert_eq!(outline(&object), "{a_b:string,a_b_1:integer}");
    assert_eq!(outline(&nested), "{o:{a_b:string,a_b_1:integer}}");
}
