//! Schemas at and past the limits.

use serde_json::{Map, Value, json};

use super::{Field, Target, declared_fields, supplied};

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
    let link = move |number| record(&format!("t{number}"), vec![json!(format!("t{}", number - 1)); uses]);
    [record("t0", [json!("int")])].into_iter().chain((1..length).map(link))
}

#[test]
fn references_that_fan_out_stop_whatever_their_leaves_are() {
    for leaf in [json!({"type": "integer"}), json!(true)] {
        let wide: Map<_, _> = (0..500).map(|number| (format!("c{number}"), leaf.clone())).collect();
        let twice = |number| {
            let earlier = json!({"$ref": format!("#/definitions/{number}")});
            json!({"properties": {"a": earlier, "b": earlier}})
        };
        let definitions: Value = [json!({"properties": wide})].into_iter().chain((0..10).map(twice)).collect();
        let schema = json!({"$ref": "#/definitions/10", "definitions": definitions});
        let columns = columns(&declared_fields(&schema, Target::Avro, &[], &[]).unwrap());
        assert!((40_000..60_000).contains(&columns), "{columns}");
    }
}

#[test]
fn a_named_type_counts_towards_the_limits_wherever_it_is_used() {
    assert_eq!(columns(&read_supplied(chain(63, 1)).unwrap()), 63);
    assert!(read_supplied(chain(64, 1)).unwrap_err().contains("more than 64 levels"));
    assert_eq!(columns(&read_supplied(chain(10, 2)).unwrap()), 1023);
    assert!(read_supplied(chain(30, 2)).unwrap_err().contains("unfold into more than"));
}

#[test]
fn a_supplied_schema_that_readers_would_refuse_is_refused() {
    let fixed = |name, size: u32| json!({"type": "fixed", "name": name, "size": size});
    let decimal = json!({"type": "fixed", "name": "d", "size": 1 << 30, "logicalType": "decimal", "precision": 5});
    for (types, problem) in [
        (vec![fixed("a", 1), fixed("a", 2)], "the type a is defined twice"),
        (vec![fixed("root", 1)], "the type root is defined twice"),
        (vec![fixed("a", 0)], "field f0: a fixed type needs a size"),
        (vec![decimal], "field f0: a decimal's size"),
        (vec![json!({"type": {"type": "long"}})], "field f0: a type or a union is wrapped"),
        (vec![json!({"type": "array", "items": {"type": ["null", "long"]}})], "field f0: a type or a union is wrapped"),
        (vec![json!(["null", "root"])], "cannot hold itself"),
    ] {
        let message = read_supplied(types).unwrap_err();
        assert!(message.contains(problem), "{message}");
    }
}
