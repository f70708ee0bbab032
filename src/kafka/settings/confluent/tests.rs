use serde_json::{Value, json};

use crate::error::Result;
use crate::kafka::settings::ConsumeConfig;
use crate::kafka::settings::tests::parse_with_worker;

fn parse(changes: Value) -> Result<ConsumeConfig> {
    let mut config = json!({
        "connector.class": "io.confluent.connect.s3.S3SinkConnector", "s3.bucket.name": "theirs",
        "format.class": "io.confluent.connect.s3.format.json.JsonFormat", "flush.size": "3",
        "store.url": "https://127.0.0.1:1",
        "format": null, "s3_bucket_name": null, "s3_bucket_path": null, "s3_endpoint": null,
    });
    let changes = changes.as_object().unwrap().clone();
    config.as_object_mut().unwrap().extend(changes);
    parse_with_worker(config, "{}")
}

#[test]
fn confluents_defaults_apply_and_a_setting_of_ours_wins() {
    let config = parse(json!({})).unwrap();
    let output = &config.output;
    assert_eq!(output.warnings, [""; 0]);
    assert_eq!(
        (&*output.access.bucket, &*output.bucket_path),
        ("theirs", "topics")
    );
    assert_eq!(config.files.values.extension, ".json");
    let config = parse(json!({"s3_bucket_name": "ours", "flush_size": 9})).unwrap();
    assert_eq!(config.output.access.bucket, "ours");
    assert_eq!(
        config
            .output
            .stream_defaults
            .joint_rotation
            .unwrap()
            .max_rows,
        None
    );
    let line = "s3.bucket.name becomes nothing, since s3_bucket_name is set".to_owned();
    assert!(config.translations.lines.contains(&line));
}

#[test]
fn a_role_a_proxy_and_a_customer_key_arrive_and_no_secret_is_described() {
    let key = "MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY=";
    let config = parse(json!({
        "s3.credentials.provider.class": "io.confluent.connect.s3.auth.AwsAssumeRoleCredentialsProvider",
        "s3.credentials.provider.sts.role.arn": "arn:aws:iam::1:role/r",
        "s3.credentials.provider.sts.role.session.name": "sink",
        "s3.credentials.provider.sts.role.external.id": "hush-1",
        "s3.proxy.url": "http://ann:hush-2@127.0.0.1:3128",
        "s3.ssea.name": "AES256", "s3.sse.customer.key": key,
    }))
    .unwrap();
    let access = &config.output.access;
    assert_eq!(config.output.warnings, [""; 0]);
    assert_eq!(access.role_session_name.as_deref(), Some("sink"));
    assert_eq!(access.proxy.as_ref().unwrap().url, "http://127.0.0.1:3128");
    assert!(access.role_external_id.is_some() && config.output.objects.customer_key.is_some());
    let described = config.translations.lines.join("\n");
    assert!(
        !described.contains("hush") && !described.contains(key),
        "{described}"
    );
}

#[test]
fn what_would_change_the_data_is_refused_by_its_own_name() {
    for (name, value) in [
        ("connector.class", "com.example.Sink"),
        ("format.class", "com.example.JsonFormat"),
        ("partitioner.class", "com.example.DailyPartitioner"),
        ("s3.credentials.provider.class", "com.example.Vault"),
        ("s3.schema.partition.affix.type", "PREFIX"),
        ("s3.wan.mode", "true"),
        ("s3.acl.canned", "everyone"),
        ("s3.proxy.url", "socks5://proxy"),
        ("flush.size", "0"),
        ("parquet.codec", "lzo"),
        ("file.delim", ""),
        ("aws.secret.access.key", "${vault:s3:secret}"),
    ] {
        let message = parse(json!({name: value})).err().expect(name).message;
        assert!(message.contains(name), "{message}");
    }
}

#[test]
fn what_has_no_effect_in_confluents_sink_gets_a_warning() {
    for (name, value) in [
        ("rotate.interval.ms", "1000"),
        ("s3.ssea.name", "aws:kms"),
        ("s3.sse.kms.key.id", "k"),
        ("s3.buckets.name", "x"),
        ("consumer.group.id", "other"),
        ("topics.dir", "/raw"),
    ] {
        let warnings = parse(json!({name: value})).unwrap().output.warnings;
        assert!(
            warnings.len() == 1 && warnings[0].contains(name),
            "{warnings:?}"
        );
    }
}

#[test]
fn an_option_of_ours_joins_confluents_format_and_an_unknown_one_gets_a_warning() {
    let parquet = |key: &str, value: Value| {
        let config =
            parse(json!({"format.class": "ParquetFormat", "avro.codec": "xz", key: value}));
        config.unwrap()
    };
    let extension = |key, value| parquet(key, value).files.values.extension;
    assert_eq!(
        extension("format.block_size_mb", json!(64)),
        ".snappy.parquet"
    );
    assert_eq!(
        extension("format.compression_codec", json!("ZSTD")),
        ".parquet"
    );
    let config = parquet("format.bytearray.seperator", json!(";"));
    assert!(config.output.warnings[0].contains("format.bytearray"));
    assert_eq!(config.ignored, ["avro.codec"]);
}

#[test]
fn a_path_of_ours_keeps_the_duration_and_the_clock() {
    let config = parse(json!({
        "partitioner.class": "TimeBasedPartitioner", "path.format": "YYYY", "locale": "KR",
        "partition.duration.ms": 3_600_000, "s3_path_format": "${TIME:HH/mm}/",
        "rotate.interval.ms": 60_000, "rotate_interval_ms": 7_200_000,
    }));
    let settings = config.unwrap().output.stream_defaults;
    assert_eq!(settings.partition_duration_ms, Some(3_600_000));
    assert_eq!(settings.extractor, crate::config::Extractor::Wallclock);
    assert_eq!(settings.joint_rotation.unwrap().interval_ms, Some(60_000));
    assert_eq!(settings.rotation.max_age_ms, 7_200_000);
}
