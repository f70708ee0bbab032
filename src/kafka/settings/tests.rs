use std::path::Path;

use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::*;
use crate::config::{Environment, Format, JsonFile, ParquetCodec};
use crate::error::Result;

fn file(text: &str) -> Result<SettingsFile> {
    SettingsFile::parse(
        &JsonFile {
            role: "config",
            named_by: "--config",
            path: Path::new("f"),
        },
        text,
    )
}

pub fn parse_with_worker(changes: Value, worker: &str) -> Result<ConsumeConfig> {
    let mut config = json!({
        "bootstrap.servers": "b:9092", "topics": "orders", "group.id": "g", "format": "JSONL",
        "s3_bucket_name": "lake", "s3_bucket_path": "d", "s3_endpoint": "file:///nowhere",
    });
    config
        .as_object_mut()
        .unwrap()
        .extend(changes.as_object().unwrap().clone());
    ConsumeConfig::parse(
        file(&config.to_string())?,
        file(worker)?,
        &Environment::default(),
    )
}

fn parse(changes: Value) -> ConsumeConfig {
    parse_with_worker(changes, "{}").unwrap()
}

#[test]
fn properties_and_connects_wrapper_give_the_same_config() {
    let properties = "# A sink\r\nname = s3\r\nbootstrap.servers: b:9092\r\ntopics=b, a,\\\r\n  b,\r\n\
        s3_bucket_name=lake\r\ns3_bucket_path=données\r\ns3_endpoint=file:///nowhere\r\nflush_size=7 \
        \r\n\
        format.format_type=parquet\r\nformat.compression_codec=ZSTD\r\ntasks.max=4";
    let wrapped = json!({"name": "s3", "config": {
        "//": "A sink", "bootstrap.servers": ["b:9092"], "topics": ["a", "b"], "s3_bucket_name": "lake",
        "s3_bucket_path": "données", "s3_endpoint": "file:///nowhere", "flush_size": "7",
        "format": r#"{"format_type": "Parquet", "compression_codec": "ZSTD"}"#,
    }});
    for text in [properties, &wrapped.to_string()] {
        let config = ConsumeConfig::parse(
            file(text).unwrap(),
            SettingsFile::default(),
            &Environment::default(),
        )
        .unwrap();
        assert_eq!(config.output.warnings, [""; 0]);
        assert_eq!(
            (&*config.name, &*config.commits.state_folder),
            ("s3", "données/_ds3/connect-s3/")
        );
        assert!(
            matches!(&config.subscription, Subscription::Topics(topics) if *topics == ["a", "b"])
        );
        assert!(
            matches!(config.output.format, Format::Parquet(options) if options.codec == ParquetCodec::Zstd)
        );
        assert_eq!(config.output.stream_defaults.rotation.max_rows, Some(7));
    }
}

#[test]
fn quotes_in_properties_are_named_as_the_cause() {
    let message = file("topics=\"orders\"").err().unwrap().message;
    assert!(message.contains("has quotes around topics"), "{message}");
}

#[test]
fn a_workers_consumer_group_counts_and_a_provider_for_its_own_settings_does_not() {
    let worker = "consumer.group.id=legacy\nconfig.providers.vault.class=com.example.Vault\n\
        listeners.https.ssl.key.password=${vault:a:b}";
    let config = parse_with_worker(json!({"group.id": null, "name": "s3"}), worker);
    assert_eq!(config.unwrap().commits.group, "legacy");
}

#[test]
fn dead_letters_have_the_producers_connection_if_it_differs() {
    let producer = |key: &str, value: &str| {
        let mut changes = json!({"bootstrap.servers": null, "errors.tolerance": "all", key: value});
        changes["errors.deadletterqueue.topic.name"] = json!("dead");
        let config = parse_with_worker(changes, "bootstrap.servers=w:1").unwrap();
        assert_eq!(config.output.warnings, [""; 0]);
        config.producer.map(|own| own.brokers)
    };
    assert_eq!(producer("producer.override.linger.ms", "5"), None);
    assert_eq!(
        producer("consumer.override.bootstrap.servers", "a:1").unwrap(),
        "w:1"
    );
    assert_eq!(
        producer("producer.override.bootstrap.servers", "b:1").unwrap(),
        "b:1"
    );
}

#[test]
fn the_worker_gives_what_the_config_lacks_but_never_its_group() {
    let worker = "bootstrap.servers=w:1\ngroup.id=cluster\nsecurity.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\n\
        consumer.sasl.jaas.config=x.PlainLoginModule required username='me' password=\"a\\\\\"b; \
        c=d\";\n\
        consumer.metadata.max.age.ms=5\nconsumer.session.timeout.ms=9000\nrest.port=${env:UNSET_AND_UNUSED}\n\
        value.converter=org.apache.kafka.connect.storage.StringConverter";
    let changes = json!({"bootstrap.servers": null, "group.id": null, "name": "s3", "consumer.override.session.timeout.ms": 7000});
    let config = parse_with_worker(changes, worker).unwrap();
    assert_eq!(
        (&*config.commits.group, config.values.value.converter),
        ("connect-s3", Converter::String)
    );
    for (key, value) in [
        ("bootstrap.servers", "w:1"),
        ("sasl.username", "me"),
        ("sasl.password", "a\"b; c=d"),
        ("topic.metadata.refresh.interval.ms", "5"),
        ("session.timeout.ms", "7000"),
    ] {
        assert_eq!(config.client.properties[key], value);
    }
}

#[test]
fn a_value_that_only_java_allows_becomes_the_nearest_that_librdkafka_does() {
    for (java, given, key, wanted) in [
        (
            "max.poll.interval.ms",
            "2147483647",
            "max.poll.interval.ms",
            "86400000",
        ),
        (
            "request.timeout.ms",
            "305000",
            "socket.timeout.ms",
            "300000",
        ),
        ("request.timeout.ms", "20000", "socket.timeout.ms", "20000"),
        ("fetch.min.bytes", "0", "fetch.min.bytes", "1"),
        (
            "connections.max.idle.ms",
            "-1",
            "connections.max.idle.ms",
            "0",
        ),
        (
            "reconnect.backoff.ms",
            "20000",
            "reconnect.backoff.max.ms",
            "20000",
        ),
        (
            "reconnect.backoff.max.ms",
            "40",
            "reconnect.backoff.ms",
            "40",
        ),
        (
            "reconnect.backoff.max.ms",
            "80",
            "reconnect.backoff.ms",
            "50",
        ),
        (
            "bootstrap.servers",
            "http://a:1, SSL://b:2",
            "bootstrap.servers",
            "a:1,b:2",
        ),
    ] {
        let config = parse(json!({format!("consumer.override.{java}"): given}));
        assert_eq!(config.client.properties[key], wanted);
    }
}

#[test]
fn a_connectors_own_mechanism_wins_over_the_workers_handler_for_msk() {
    let worker = "sasl.client.callback.handler.class=software.amazon.msk.auth.iam.Handler";
    let tokens = |mechanism| {
        let login =
            json!({"sasl.mechanism": mechanism, "sasl.jaas.config": "M username=a password=b"});
        parse_with_worker(login, worker).unwrap().client.tokens
    };
    assert!(tokens("SCRAM-SHA-512").is_none());
    assert!(matches!(
        tokens("OAUTHBEARER"),
        Some(TokenSource::MskIam { .. })
    ));
}

#[test]
fn an_oauth_clients_id_and_secret_are_url_encoded_only_if_asked() {
    for (is_encoded, id, secret) in [(false, "a:b", "c+d e"), (true, "a%3Ab", "c%2Bd+e")] {
        let config = parse(json!({
            "sasl.mechanism": "OAUTHBEARER",
            "sasl.oauthbearer.token.endpoint.url": "http://127.0.0.1:1",
            "sasl.oauthbearer.header.urlencode": is_encoded,
            "sasl.jaas.config": "M required clientId='a:b' clientSecret='c+d e';",
        }));
        let Some(TokenSource::Endpoint(client)) = config.client.tokens else {
            panic!("no token endpoint");
        };
        assert_eq!((&*client.id, client.secret.expose_secret()), (id, secret));
    }
}

#[test]
fn a_converter_and_its_options_come_from_one_file() {
    let json_converter = "org.apache.kafka.connect.json.JsonConverter";
    let worker = format!("value.converter={json_converter}\nvalue.converter.schemas.enable=false");
    let config =
        parse_with_worker(json!({"value.converter.schemas.enable": true}), &worker).unwrap();
    assert!(config.output.warnings[0].contains("value.converter.schemas.enable has no effect"));
    assert_eq!(config.values.value.converter, Converter::Json);
    let config = parse_with_worker(json!({"value.converter": json_converter}), &worker).unwrap();
    assert_eq!(config.values.value.converter, Converter::Envelope);
}

#[test]
fn providers_are_resolved_and_our_own_variables_are_not() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("all.properties"), "group=from-file").unwrap();
    std::fs::write(folder.path().join("topic"), "from-folder\n").unwrap();
    let folder = folder.path().display();
    let config = parse(json!({
        "group.id": format!("${{file:{folder}/all.properties:group}}"),
        "topics": format!("${{directory:{folder}:topic}}"),
        "s3_path_format": "${env:CARGO_PKG_NAME}/${STREAM_NAME}/${FIELD:a}/",
    }));
    assert!(config.commits.group == "from-file" && config.subscription.has("from-folder"));
    assert_eq!(
        config.output.stream_defaults.path_format,
        "destination-s3/${STREAM_NAME}/${FIELD:a}/"
    );
}

#[test]
fn a_pattern_matches_whole_names_and_no_internal_topic() {
    let matched = |pattern: &str, topic| {
        parse(json!({"topics": null, "topics.regex": pattern}))
            .subscription
            .has(topic)
    };
    assert!(matched("a|b", "b") && !matched("a|b", "ab") && !matched(".*", "__consumer_offsets"));
}

#[test]
fn a_setting_that_does_nothing_gets_a_warning() {
    for (changes, said) in [
        (
            json!({"consumer.override.enable.auto.commit": true}),
            "enable.auto.commit is ignored",
        ),
        (
            json!({"consumer.override.sesion.timeout.ms": 1}),
            "sesion.timeout.ms is unknown",
        ),
        (
            json!({"group.protocol": "consumer", "session.timeout.ms": 9000}),
            "the brokers decide",
        ),
        (
            json!({"ssl.ca.location": "ca.pem"}),
            "security.protocol is PLAINTEXT",
        ),
        (
            json!({"errors.deadletterqueue.topic.name": "dead"}),
            "unless errors.tolerance is all",
        ),
        (
            json!({"sasl.oauthbearer.sub.claim.name": "sub"}),
            "sub.claim.name has no effect",
        ),
        (
            json!({"security.protocol": "SSL", "ssl.cipher.suites": "TLS_AES_256_GCM_SHA384"}),
            "only ciphers of TLS 1.3",
        ),
        (json!({"max_retries": 3}), "waits out any outage"),
        (json!({"flush.size": 3}), "If you meant flush_size"),
    ] {
        let warnings = parse(changes).output.warnings;
        assert!(
            warnings.len() == 1 && warnings[0].contains(said),
            "{warnings:?}"
        );
    }
}

#[test]
fn a_setting_that_cannot_work_is_refused_by_name() {
    let folder = tempfile::tempdir().unwrap();
    let jks = folder.path().join("store");
    std::fs::write(&jks, [0xfe, 0xed, 0xfe, 0xed, 0]).unwrap();
    for (changes, said) in [
        (
            json!({"bootstrap.servers": " "}),
            "bootstrap.servers is missing",
        ),
        (json!({"group.id": null}), "group.id is missing"),
        (json!({"group.id": "a\0"}), "group.id holds a NUL"),
        (json!({"topics": "a b"}), "Put commas between"),
        (json!({"topics.regex": "a"}), "beside topics"),
        (
            json!({"topics": null, "topics.regex": "("}),
            "topics.regex cannot be used",
        ),
        (
            json!({"transforms": "mask"}),
            "transforms.mask.type is missing",
        ),
        (
            json!({"value.converter": "x.AvroConverter"}),
            "value.converter is x.AvroConverter",
        ),
        (
            json!({"value.converter": "StringConverter", "value.converter.context.name.strategy": "a.Own"}),
            "context.name.strategy would change",
        ),
        (
            json!({"value.converter": "StringConverter", "value.converter.value.schema.id.deserializer": "a.Own"}),
            "schema.id.deserializer would change",
        ),
        (
            json!({"consumer.override.retry.backoff.ms": -1}),
            "retry.backoff.ms cannot be used",
        ),
        (
            json!({"sasl.mechanism": "AWS_MSK_IAM", "sasl.jaas.config": "M required awsRoleAccessKeyId=a;"}),
            "has awsRoleAccessKeyId",
        ),
        (json!({"delivery": "once"}), "exactly_once, at_least_once"),
        (
            json!({"behavior.on.null.values": "write"}),
            "Set kafka_columns",
        ),
        (
            json!({"errors.tolerance": "all", "errors.deadletterqueue.topic.name": "orders"}),
            "also read",
        ),
        (
            json!({"isolation.level": "committed"}),
            "isolation.level cannot be used",
        ),
        (
            json!({"security.protocol": "SASL_SSL"}),
            "sasl.mechanism is missing",
        ),
        (json!({"sasl.mechanism": "GSSAPI"}), "SCRAM-SHA-512"),
        (json!({"sasl.mechanism": "PLAIN"}), "must have username="),
        (
            json!({"sasl.mechanism": "OAUTHBEARER"}),
            "token.endpoint.url is missing",
        ),
        (
            json!({"ssl.truststore.location": jks}),
            "keytool -importkeystore",
        ),
        (
            json!({"group.id": "${env:SURELY_NOT_SET}"}),
            "group.id: ${env:SURELY_NOT_SET} names a variable",
        ),
    ] {
        let message = parse_with_worker(changes, "{}")
            .err()
            .unwrap_or_else(|| panic!("{said}"))
            .message;
        assert!(message.contains(said), "{message}");
    }
}
