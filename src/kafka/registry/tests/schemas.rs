use uuid::Uuid;

use super::*;

fn needing(text: &str, subjects: &[&str]) -> String {
    let reference = |subject| json!({"name": subject, "subject": subject, "version": 1});
    let references: Vec<Value> = subjects.iter().map(reference).collect();
    let schema = json!({"schema": text, "schemaType": "PROTOBUF", "references": references});
    reply(200, schema)
}

#[test]
fn references_come_once_each_and_after_those_that_they_need() {
    let server = Server::start(|target, _| match target {
        "/schemas/ids/7?subject=t-value" => needing("root", &["x/a.proto", "b"]),
        "/subjects/x%2Fa.proto/versions/1?deleted=true" => needing("A", &["c"]),
        "/subjects/b/versions/1?deleted=true" => needing("B", &["c", "b"]),
        "/subjects/c/versions/1?deleted=true" => needing("C", &[]),
        _ => failure(404, 404),
    });
    let fetched = client(&server).fetch(SchemaId::Number(7), "t-value", false);
    let (kind, source) = fetched.unwrap();
    assert_eq!((kind, &*source.text), (SchemaType::Protobuf, "root"));
    assert_eq!(
        json!(source.references),
        json!([["c", "C"], ["x/a.proto", "A"], ["b", "B"]])
    );
    assert_eq!(server.targets().len(), 4);
}

#[test]
fn an_endless_chain_of_references_is_refused() {
    let server = Server::start(|_, _| needing("", &[&Uuid::new_v4().to_string()]));
    assert_outcome(&client(&server), "refused", "over 500 other schemas");
}

#[test]
fn a_schema_outside_the_subject_is_found_in_its_context() {
    let server = Server::start(|target, _| match target {
        "/schemas/ids/7?subject=%3A.eu%3A" => needing("root", &["a"]),
        "/subjects/%3A.eu%3Aa/versions/1?deleted=true" => needing("A", &[]),
        "/schemas/ids/7" => a_schema(),
        _ => failure(404, 40403),
    });
    let fetch = |subject| client(&server).fetch(SchemaId::Number(7), subject, false);
    assert_eq!(fetch(":.eu:t-value").unwrap().1.references.len(), 1);
    assert_eq!(fetch("t-value").unwrap().0, SchemaType::Avro);
}

#[test]
fn the_version_is_that_of_the_subject_or_else_of_any() {
    let server = Server::start(|target, _| match target.split('?').next().unwrap() {
        "/schemas/ids/7/versions" => reply(
            200,
            json!([{"subject": "other", "version": 9}, {"subject": "t-value", "version": 2}]),
        ),
        "/schemas/ids/8/versions" => failure(404, 404),
        path if path.ends_with("/ids") => reply(
            200,
            json!([{"context": ".eu", "id": 8}, {"context": ".", "id": 7}]),
        ),
        _ => a_schema(),
    });
    let version = |id, subject| client(&server).fetch(id, subject, true).unwrap().1.version;
    assert_eq!(version(SchemaId::Number(7), "t-value"), Some(2));
    assert_eq!(version(SchemaId::Number(7), "mirror-value"), Some(9));
    assert_eq!(version(SchemaId::Number(8), "t-value"), None);
    assert_eq!(version(SchemaId::Guid(Uuid::max()), "t-value"), Some(2));
}

#[test]
fn only_the_registrys_own_word_makes_a_bad_record() {
    let with_rule = |disabled| {
        let rules = json!({"domainRules": [{"type": "ENCRYPT", "disabled": disabled}]});
        reply(200, json!({"schema": "", "ruleSet": rules}))
    };
    let cut = |reply: String| reply[..reply.len() - 3].to_owned();
    let unmeasured = "HTTP/1.0 404 X\r\n\r\n{\"error_code\":4".to_owned();
    let plugin = reply(200, json!({"schema": "", "schemaType": "XML"}));
    for (answer, kind, words) in [
        (failure(404, 40403), "bad", "the registry has no schema 7"),
        (
            failure(404, 404),
            "refused",
            "converter.schema.registry.url",
        ),
        (
            failure(404, 40401),
            "refused",
            "converter.schema.registry.url",
        ),
        (
            reply(404, "<html>"),
            "refused",
            "converter.schema.registry.url",
        ),
        (reply(302, ""), "refused", "converter.schema.registry.url"),
        (failure(401, 401), "refused", "value.converter.basic.auth"),
        (failure(403, 40301), "refused", "read the topic's subjects"),
        (failure(500, 40403), "outage", "with 500 (no)"),
        (reply(429, ""), "outage", "with 429"),
        (reply(408, ""), "outage", "with 408"),
        (reply(200, "<html>"), "outage", "cannot be read"),
        (cut(a_schema()), "outage", "cannot be reached"),
        (unmeasured, "outage", "with 404"),
        (String::new(), "outage", "cannot be reached"),
        (with_rule(false), "refused", "encrypts"),
        (with_rule(true), "ok", ""),
        (plugin, "refused", "\"XML\""),
    ] {
        let server = Server::start(move |_, _| answer.clone());
        assert_outcome(&client(&server), kind, words);
    }
}

#[test]
fn a_missing_reference_is_a_bad_record() {
    let server = Server::start(|target, _| match target {
        "/schemas/ids/7?subject=t-value" => needing("root", &["a"]),
        _ => failure(404, 40402),
    });
    let words = "schema 7 needs version 1 of the subject \"a\"";
    assert_outcome(&client(&server), "bad", words);
}

#[test]
fn an_id_that_no_registry_can_have_is_not_asked_for() {
    let server = Server::start(|_, _| failure(404, 404));
    let fetched = client(&server).fetch(SchemaId::Number(u32::MAX), "t-value", false);
    assert!(matches!(fetched, Err(FetchError::BadRecord(_))));
    assert!(server.targets().is_empty());
}

#[test]
fn the_probe_needs_no_schema_and_no_right_on_other_subjects() {
    for (schema, types, passes) in [
        (failure(404, 40403), failure(404, 404), true),
        (failure(403, 40301), reply(200, json!(["AVRO"])), true),
        (failure(403, 40301), failure(403, 40301), false),
        (failure(401, 401), reply(200, json!(["AVRO"])), false),
        (failure(404, 404), failure(404, 404), false),
    ] {
        let server = Server::start(move |target, _| match target {
            "/schemas/types" => types.clone(),
            _ => schema.clone(),
        });
        assert_eq!(client(&server).probe().is_ok(), passes);
    }
}
