//! `$ref`, `allOf`, and schemas that are made to exhaust memory or stack.

use super::*;

#[test]
fn pointers_and_anchors_are_followed_and_all_of_is_merged() {
    let schema = json!({
        "allOf": [{"$ref": "#/definitions/base"}, {"properties": {
            "id": {"minimum": 0}, "a": {"$ref": "#/$defs/a~1b%20c"}, "b": {"$ref": "#flag"},
            "c": {"$id": "/properties/c", "items": {"$ref": "#/$defs/flag"}},
        }}],
        "definitions": {"base": {"properties": {"id": {"type": "integer"}}}},
        "$defs": {"a/b c": {"type": "string"}, "flag": {"$anchor": "flag", "type": "boolean"}},
    });
    assert_eq!(
        columns(&schema),
        "{id: int64, a: string, b: boolean, c: [boolean]}"
    );
}

#[test]
fn a_reference_is_found_by_its_name_or_its_id() {
    let schema = json!({"$id": "https://example.com/shop/order.json", "properties": {
        "a": {"$ref": "item.json"}, "b": {"$ref": "../common/size.json#/$defs/size"},
        "c": {"$ref": "https://example.com/common/size.json"},
    }});
    let item = json!({"items": {"$ref": "#/$defs/size"}, "$defs": {"size": {"type": "string"}}});
    let size = json!({"id": "https://example.com/common/size.json#", "type": "boolean",
        "$defs": {"size": {"type": "integer"}}});
    let mut source = source(&schema.to_string());
    assert_eq!(
        JsonSchemaDecoder::new(&source, Dialect::Own).err().unwrap(),
        r#"its $ref "item.json" is in neither its text nor its references"#
    );
    source.references = vec![
        ("item.json".into(), item.to_string()),
        ("s".into(), size.to_string()),
    ];
    let decoder = JsonSchemaDecoder::new(&source, Dialect::Own).unwrap();
    let schema = decode(&decoder, b"{}").unwrap().schema;
    assert_eq!(outline(&schema), "{a: [string], b: int64, c: boolean}");
}

#[test]
fn a_type_is_untyped_where_it_recurses() {
    let schema = json!({"properties": {"next": {"$ref": "#"}, "all": {"items": {"$ref": "#"}}}});
    assert_eq!(columns(&schema), "{next: any, all: [any]}");
    let body = r#"{"next":{"next":{"new":1}},"all":[{}]}"#;
    assert_eq!(read(&schema, body).unwrap().json, body);
    assert_eq!(columns(&json!({"items": {"$ref": "#"}})), "[any]");
    assert_eq!(
        columns(&json!({"oneOf": [{"$ref": "#"}, {"type": "string"}]})),
        "any"
    );
}

#[test]
fn hostile_schemas_end_quickly() {
    on_small_stack(|| {
        let chain = |link: fn(Node) -> Node| {
            let next = |place| link(json!({"$ref": format!("#/$defs/{}", place + 1)}));
            let links: Vec<_> = (0..3000)
                .map(next)
                .chain([json!({"type": "string"})])
                .collect();
            json!({"$ref": "#/$defs/0", "$defs": links})
        };
        for (text, error) in [
            (
                json!({"$ref": "#"}).to_string(),
                "leads only back to itself",
            ),
            (
                json!({"allOf": [{"$ref": "#"}]}).to_string(),
                "leads only back to itself",
            ),
            (chain(|next| next).to_string(), "chains over 100"),
            (r#"{"items":"#.repeat(50_000), "is not valid JSON"),
            ("7".to_owned(), "neither an object nor a boolean"),
        ] {
            let found = JsonSchemaDecoder::new(&source(&text), Dialect::Own)
                .err()
                .unwrap();
            assert!(found.contains(error), "{found}");
        }
        let wide = columns(&chain(|next| json!({"properties": {"a": next, "b": next}})));
        assert!((1000..=20_000).contains(&wide.matches(':').count()));
        assert_eq!(
            columns(&chain(|next| json!({"anyOf": [next, next]}))),
            "any"
        );
    });
}
