//! The keys that templates and names give, and which existing keys fit them.

use super::*;

fn assert_first_keys(cases: &[(Value, &str)], are_moved: bool) {
    for (changes, expected) in cases {
        let layout = layout(changes.clone());
        assert_eq!(series(&layout).key(Some(0)), *expected, "{changes}");
        assert_eq!(layout.fit(expected), Fit::Exact, "{changes}");
        assert_eq!(layout.moved_keys().count() > 0, are_moved, "{changes}");
    }
}

#[test]
fn keys_are_those_of_airbytes_connector() {
    let both = "${NAMESPACE}/${STREAM_NAME}/";
    let clock = "${STREAM_NAME}/${HOUR}${MINUTE}${SECOND}.${MILLISECOND}_";
    let cases = [
        (
            json!({"s3_path_format": null}),
            "d/p/u/2020_01_02_1577934245678_0.csv",
        ),
        (
            json!({"s3_path_format": null, "namespace": null}),
            "d/u/2020_01_02_1577934245678_0.csv",
        ),
        (
            json!({"s3_path_format": null, "namespace": ""}),
            "d/u/2020_01_02_1577934245678_0.csv",
        ),
        (json!({"s3_bucket_path": "d/"}), "d/u/0.csv"),
        (json!({"s3_path_format": "/${STREAM_NAME}/"}), "d/u/0.csv"),
        (
            json!({"s3_bucket_path": "", "s3_path_format": both}),
            "p/u/0.csv",
        ),
        (
            json!({"s3_bucket_path": "/", "s3_path_format": both}),
            "p/u/0.csv",
        ),
        (json!({"s3_path_format": "${STREAM_NAME}"}), "d/u0.csv"),
        (
            json!({"s3_path_format": "${STREAM_NAME}", "name": ".."}),
            "d/..0.csv",
        ),
        (
            json!({"s3_path_format": "${NAMESPACE}_${STREAM_NAME}/", "namespace": null}),
            "d/_u/0.csv",
        ),
        (json!({"s3_bucket_path": "d-${NAMESPACE}"}), "d-p/u/0.csv"),
        (json!({"s3_bucket_path": "my dir/é"}), "my dir/é/u/0.csv"),
        (json!({"s3_bucket_path": "a+b"}), "a+b/u/0.csv"),
        (json!({"name": "Café Ñu"}), "d/Cafe_Nu/0.csv"),
        (json!({"name": "a  b"}), "d/a__b/0.csv"),
        (json!({"name": "日本"}), "d/__/0.csv"),
        (json!({"name": "Øł"}), "d/__/0.csv"),
        (json!({"name": "한"}), "d/___/0.csv"),
        (json!({"name": "Straße"}), "d/Stra_e/0.csv"),
        (json!({"name": "ﬁ²½"}), "d/fi21_2/0.csv"),
        (json!({"name": "a😀b"}), "d/a_b/0.csv"),
        (
            json!({"name": "s/!_.*')(&$@=;:+,?-^"}),
            "d/s/!_.*')(&$@=;:+,?-_/0.csv",
        ),
        (json!({"name": "/a//b/"}), "d/a/b/0.csv"),
        (json!({"name": "${YEAR}"}), "d/$_YEAR_/0.csv"),
        (
            json!({"s3_path_format": "${STREAM_NAME}/${SYNC_ID}/"}),
            "d/u/42/0.csv",
        ),
        (json!({"s3_path_format": clock}), "d/u/030405.0678_0.csv"),
        (
            json!({"file_name_pattern": "{part_number}.{format_extension}"}),
            "d/u/0..csv",
        ),
        (
            json!({"file_name_pattern": "{part_number}.txt"}),
            "d/u/0.txt",
        ),
    ];
    assert_first_keys(&cases, false);
    let pattern = "{date}-{date:yyyy_MM}-{timestamp}-{part_number}-{sync_id}{format_extension}";
    let key = series(&layout(
        json!({"file_name_pattern": pattern, "extension": ".jsonl.gz"}),
    ))
    .key(Some(173));
    assert_eq!(key, "d/u/2020_01_02-2020_01-1577934245679-173-42.jsonl.gz");
}

#[test]
fn corrected_keys_are_reported_as_moved() {
    let both = "${NAMESPACE}/${STREAM_NAME}/";
    let cases = [
        (json!({"s3_bucket_path": "/d//e/"}), "d/e/u/0.csv"),
        (
            json!({"s3_bucket_path": "", "s3_path_format": both, "namespace": null}),
            "u/0.csv",
        ),
        (json!({"name": ".."}), "d/__/0.csv"),
        (json!({"name": "a/./b"}), "d/a/_/b/0.csv"),
        (
            json!({"name": "..", "s3_path_format": "${STREAM_NAME}", "file_name_pattern": "/{part_number}.csv"}),
            "d/__/0.csv",
        ),
        (json!({"file_name_pattern": "{date}"}), "d/u/2020_01_02.csv"),
        (
            json!({"file_name_pattern": "{sync_id}_{part_number}"}),
            "d/u/42_0.csv",
        ),
        (
            json!({"file_name_pattern": "{part_number}_v1.2"}),
            "d/u/0_v1.2.csv",
        ),
        (
            json!({"file_name_pattern": "{date:yyyy-MM-dd}"}),
            "d/u/2020-01-02.csv",
        ),
        (
            json!({"file_name_pattern": "{date:yyyy_MM_dd}"}),
            "d/u/2020_01_02.csv",
        ),
        (
            json!({"file_name_pattern": "{timestamp:millis}"}),
            "d/u/1577934245679.csv",
        ),
        (
            json!({"file_name_pattern": "{timestamp:micros}"}),
            "d/u/1577934245679000.csv",
        ),
        (
            json!({"file_name_pattern": "/a b//{part_number}"}),
            "d/u/a b/0.csv",
        ),
    ];
    assert_first_keys(&cases, true);
}

#[test]
fn blank_templates_are_the_default_and_angle_brackets_are_braces() {
    let default = "d/p/u/2020_01_02_1577934245678_0.csv";
    let cases = [
        (
            json!({"s3_path_format": "", "file_name_pattern": ""}),
            default,
        ),
        (
            json!({"s3_path_format": "$<NAMESPACE>/$<STREAM_NAME>/$<YEAR>_$<MONTH>_$<DAY>_$<EPOCH>_"}),
            default,
        ),
    ];
    assert_first_keys(&cases, false);
}

#[test]
fn a_bad_template_is_an_error_that_names_the_setting_and_the_cause() {
    for (setting, template, cause) in [
        ("s3_path_format", "${STREAM_NAME}/${FOO}/", "${FOO}"),
        ("s3_path_format", "${STREAM_NAME}/{date}/", "{date}"),
        ("s3_path_format", "${STREAM_NAME/", "no } closes"),
        ("s3_path_format", "${FIELD:}", "${FIELD:}"),
        ("s3_path_format", "${TIME:year=YYYY}", "single quotes"),
        ("s3_path_format", "${TIME:'year=YYYY}", "never closed"),
        ("s3_bucket_path", "a\nb", "line break"),
        (
            "file_name_pattern",
            "${STREAM_NAME}_{part_number}",
            "go in s3_path_format",
        ),
        ("file_name_pattern", "{part}", "{part}"),
        (
            "file_name_pattern",
            "{part_number}{format_extension}/",
            "names no file",
        ),
    ] {
        let failure = layout_at(&json!({setting: template}), START.parse().unwrap())
            .err()
            .unwrap();
        assert_eq!(failure.kind, crate::error::ErrorKind::Config);
        assert!(
            failure.message.contains(setting) && failure.message.contains(cause),
            "{failure}"
        );
    }
}

#[test]
fn a_taken_key_gets_its_number_before_the_extension_and_airbytes_form_is_counted() {
    for (pattern, second) in [
        ("{date}", "d/u/2020_01_02-1.csv"),
        ("x.json.gz", "d/u/x-1.json.gz"),
    ] {
        assert_eq!(
            series(&layout(json!({"file_name_pattern": pattern}))).key(Some(1)),
            second
        );
    }
    let number = |pattern: &str, key| {
        let layout = layout(json!({"file_name_pattern": pattern}));
        layout.number_in(&series(&layout), key)
    };
    assert_eq!(number("x{format_extension}", "d/u/x.csv-3"), Some(3));
    assert_eq!(number("x{format_extension}", "d/u/xy.csv"), None);
    assert_eq!(number("", "d/u/7.csv"), Some(7));
    assert_eq!(number("", "d/u/7.csv.bak"), None);
    assert_eq!(number("", "d/u/18446744073709551615.csv"), None);
}

#[test]
fn a_key_fits_as_closely_as_its_name_does() {
    let layout = layout(json!({"s3_path_format": "${STREAM_NAME}.${SYNC_ID}/${YEAR}/"}));
    for (key, fit) in [
        ("d/u.42/1999/5.csv", Fit::Exact),
        ("d/u.42/1999/5.csv-2", Fit::Exact),
        ("d/u.42/1999/5.jsonl.zst", Fit::OtherExtension),
        ("d/u.42/1999/5", Fit::OtherExtension),
        ("d/u.42/1999/5.csv.bak", Fit::Folder),
        ("d/u.42/1999/5xcsv", Fit::Folder),
        ("d/u.42/1999/a/5.csv", Fit::Folder),
        ("d/u.42/1999/", Fit::None),
        ("d/u.42/199/5.csv", Fit::None),
        ("d/u.41/1999/5.csv", Fit::None),
        ("d/ux42/1999/5.csv", Fit::None),
    ] {
        assert_eq!(layout.fit(key), fit, "{key}");
    }
}

#[test]
fn a_transferred_file_stays_in_its_streams_folder() {
    let key = |name, path, relative| {
        layout(json!({"name": name, "s3_path_format": path}))
            .transfer_key("", relative, Default::default())
            .ok()
    };
    assert_eq!(
        key("u", "${STREAM_NAME}", "/a//./b/../c").unwrap(),
        "d/u/a/c"
    );
    assert_eq!(key("..", "${STREAM_NAME}/", "a").unwrap(), "d/__/a");
    assert_eq!(key("u", "${STREAM_NAME}/", "a/../../b"), None);
    assert_eq!(key("u", "${STREAM_NAME}/", "a/.."), None);
    assert_eq!(key("..", "${STREAM_NAME}", "a"), None);
}

#[test]
fn preserved_names_keep_the_letters_marks_and_digits_of_every_script() {
    for (name, folder) in [
        ("订单", "订单"),
        ("Größe", "Größe"),
        ("हिन्दी ३", "हिन्दी_३"),
        ("a😀#b", "a__b"),
        ("..", "__"),
    ] {
        assert_eq!(
            layout(json!({"name": name, "preserve_names": true})).folder(),
            format!("d/{folder}/")
        );
    }
}

#[test]
fn without_a_date_each_file_shows_when_it_opened() {
    let settings = crate::config::StreamSettings {
        path_format: "${YEAR}/${EPOCH}_".to_owned(),
        file_name_pattern: "{date}{format_extension}".to_owned(),
        ..Default::default()
    };
    let layout = Layout::new(&KeyInputs::sample("d", &settings, ".csv", None)).unwrap();
    let key = |time: &str| layout.series("", time.parse().unwrap()).key(Some(0));
    assert_eq!(
        key("2020-12-31T23:59:59Z"),
        "d/2020/1609459199000_2020_12_31.csv"
    );
    assert_eq!(
        key("2021-01-01T00:00:00Z"),
        "d/2021/1609459200000_2021_01_01.csv"
    );
    assert_eq!(layout.folder(), "d/");
}

#[test]
fn a_cleaned_folder_is_the_same_partition_wherever_the_name_stands() {
    for (path, cleaned, preserved) in [
        (
            "${STREAM_NAME}/k=${FIELD:k}/",
            "d/__/k=1/0.csv",
            "d/订单/k=1",
        ),
        (
            "k=${FIELD:k}/${STREAM_NAME}/",
            "d/k=1/__/0.csv",
            "d/k=1/订单",
        ),
        (
            "${YEAR}/${STREAM_NAME}/k=${FIELD:k}/",
            "d/2019/__/k=__/0.csv",
            "d/2019/订单/k=__",
        ),
    ] {
        let layout =
            layout(json!({"name": "订单", "preserve_names": true, "s3_path_format": path}));
        assert_eq!(layout.partition_of(cleaned), preserved);
    }
}
