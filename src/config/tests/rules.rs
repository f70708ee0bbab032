//! The rules that the spec cannot state: legacy forms, combinations, secrets and defaults.

use super::*;

#[test]
fn legacy_forms_are_taken() {
    let format = |format: Value| parse(&changed(json!({"format": format})));
    assert_eq!(
        format(json!({"format_type": "JSONL"})).format.extension(),
        ".jsonl.gz"
    );
    assert_eq!(
        format(json!({"format_type": "csv", "flattening": "no flattening"}))
            .format
            .extension(),
        ".csv.gz"
    );
    let codec = json!({"codec": "zstandard", "compression_level": 5});
    let avro = format(json!({"format_type": "Avro", "compression_codec": codec}));
    assert!(matches!(
        avro.format,
        Format::Avro(AvroCodec::Zstandard {
            level: 5,
            checksum: false
        })
    ));
    let old = format(json!({"format_type": "CSV", "part_size_mb": 5}));
    assert_eq!((old.part_size, old.warnings.len()), (16 * MB, 1));
    for (text, endpoint) in [
        ("", Endpoint::Aws),
        (
            "minio.example.com:9000/",
            Endpoint::Custom("https://minio.example.com:9000".to_owned()),
        ),
        (
            " HTTP://localhost:9000 ",
            Endpoint::Custom("http://localhost:9000".to_owned()),
        ),
        ("file://./my%20out", Endpoint::Folder("./my out".into())),
    ] {
        assert_eq!(
            parse(&changed(json!({"s3_endpoint": text})))
                .access
                .endpoint,
            endpoint
        );
    }
}

#[test]
fn a_path_is_not_taken_for_a_server_and_a_likely_wrong_folder_gets_a_warning() {
    let with = |endpoint| changed(json!({"s3_endpoint": endpoint}));
    for path in [
        "./out",
        "../out",
        "~/out",
        "/out",
        "file:/out",
        "http:/minio:9000",
    ] {
        assert!(refusal(&with(path), "s3_endpoint").contains("file:///folder"));
    }
    for (folder, warnings) in [
        ("file://~/out", 1),
        ("file://localhost/out", 1),
        ("file://./~/out", 0),
        ("file://out", 0),
        ("file:///localhost", 0),
    ] {
        assert_eq!(parse(&with(folder)).warnings.len(), warnings, "{folder}");
    }
}

#[test]
fn settings_that_cannot_work_are_refused_without_showing_a_secret() {
    for (changes, setting) in [
        (json!({"access_key_id": "hunter2"}), "secret_access_key"),
        (json!({"session_token": "hunter2"}), "access_key_id"),
        (
            json!({"secret_access_key": ["hunter2"]}),
            "secret_access_key",
        ),
        (
            json!({"s3_endpoint": "https://me:hunter2@example.com"}),
            "s3_endpoint",
        ),
        (json!({"s3_bucket_name": "s3://b/p"}), "s3_bucket_name"),
        (
            json!({"server_side_encryption": "AES256", "sse_kms_key_id": "k"}),
            "sse_kms_key_id",
        ),
        (json!({"sse_customer_key": "hunter2"}), "sse_customer_key"),
        (json!({"sse_customer_key": "AAAA"}), "sse_customer_key"),
        (
            json!({"sse_customer_key": CUSTOMER_KEY, "server_side_encryption": "aws:kms"}),
            "sse_customer_key",
        ),
        (
            json!({"sse_customer_key": CUSTOMER_KEY, "sse_kms_key_id": "k"}),
            "sse_customer_key",
        ),
        (
            json!({"sse_customer_key": CUSTOMER_KEY, "s3_endpoint": "http://127.0.0.1"}),
            "sse_customer_key",
        ),
        (json!({"object_tags": ["a=1", "a=2"]}), "object_tags"),
        (json!({"timezone": "Mars/Olympus"}), "timezone"),
        (
            json!({"timestamp_extractor": "RecordField", "timestamp_field": null}),
            "timestamp_field",
        ),
        (
            json!({"format": {"format_type": "CSV", "delimiter": ";", "null_text": "a;b"}}),
            "format.null_text",
        ),
        (
            json!({"stream_overrides": [{"flush_size": 1}]}),
            "stream_overrides[0].stream",
        ),
    ] {
        assert!(!refusal(&changed(changes), setting).contains("hunter2"));
    }
}

#[test]
fn a_codec_without_its_tag_is_checked_as_the_default_codec() {
    let csv = |level| {
        changed(
            json!({"format": {"format_type": "CSV", "compression": {"compression_level": level}}}),
        )
    };
    assert!(matches!(
        parse(&csv(9)).format,
        Format::Csv {
            codec: TextCodec::Gzip(9),
            ..
        }
    ));
    assert_eq!(
        refusal(&csv(10), "compression_level"),
        "The setting format.compression.compression_level is 10, but must be a whole number from \
         0 to 9."
    );
    let avro = json!({"format_type": "Avro", "compression_codec": {}});
    assert!(matches!(
        parse(&changed(json!({"format": avro}))).format,
        Format::Avro(AvroCodec::None)
    ));
}

#[test]
fn text_may_be_a_number_and_an_avro_schema_may_be_inline() {
    assert_eq!(
        parse(&changed(json!({"s3_bucket_path": 2024}))).bucket_path,
        "2024"
    );
    let schema = json!({"type": "record", "name": "r", "fields": [{"name": "a", "type": "long"}]});
    let with =
        |schema| changed(json!({"stream_overrides": [{"stream": "s", "avro_schema": schema}]}));
    assert_eq!(
        meaning(&with(schema.to_string().into())),
        meaning(&with(schema))
    );
}

#[test]
fn an_override_that_is_not_an_object_is_refused() {
    for entry in [Value::Null, json!(""), json!([])] {
        refusal(
            &changed(json!({"stream_overrides": [entry]})),
            "stream_overrides[0] ",
        );
    }
}

#[test]
fn a_wrong_value_for_a_secret_is_in_neither_the_message_nor_a_cause() {
    let config = changed(json!({"secret_access_key": {"key": "hunter2"}}));
    let error = Config::parse(&config, &Environment::default()).unwrap_err();
    assert!(!format!("{error:?}").contains("hunter2"));
}

#[test]
fn the_first_matching_override_wins_and_inherits_the_rest() {
    let overrides = json!([{"stream": "p.u*", "flush_size": 1}, {"stream": "u?", "flush_size": 2}]);
    let config = parse(&changed(
        json!({"flush_size": 9, "rotate_interval_ms": 5, "stream_overrides": overrides}),
    ));
    for (namespace, name, rows) in [
        (Some("p"), "u1", 1),
        (Some("q"), "u1", 2),
        (None, "u1", 2),
        (None, "u", 9),
    ] {
        let rotation = config.settings_for(namespace, name).1.rotation;
        assert_eq!((rotation.max_rows, rotation.max_age_ms), (Some(rows), 5));
    }
}

#[test]
fn the_memory_limit_is_half_the_containers_within_its_bounds() {
    for (container, expected) in [
        (None, 512),
        (Some(4096), 512),
        (Some(600), 300),
        (Some(100), 128),
    ] {
        let environment = Environment {
            container_memory: container.map(|size| size * MB),
            ..Environment::default()
        };
        assert_eq!(
            Config::parse(&least(), &environment).unwrap().memory_limit,
            expected * MB
        );
    }
}
