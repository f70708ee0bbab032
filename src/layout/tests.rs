use fastrand::Rng;
use serde_json::{Value, json};

use super::*;
use crate::config::{Config, Environment};
use crate::json::{MAX_DEPTH, Scanner};
use crate::value::{Record, RowChanges};

const START: &str = "2020-01-02T03:04:05.678Z";

/// Unless `changes` say otherwise: stream `u` in namespace `p`, sync 42, plain CSV under `d/u/`.
fn layout_at(changes: &Value, started_at: jiff::Timestamp) -> Result<Layout> {
    let mut json = json!({
        "s3_bucket_name": "b", "s3_bucket_path": "d", "s3_path_format": "${STREAM_NAME}/",
        "format": {"format_type": "CSV"}, "namespace": "p", "name": "u", "sync_id": 42, "extension": ".csv",
    });
    json.as_object_mut()
        .unwrap()
        .extend(changes.as_object().unwrap().clone());
    let config = Config::parse(&json, &Environment::default())?;
    Layout::new(&KeyInputs {
        topic: None,
        bucket_path: &config.bucket_path,
        namespace: json["namespace"].as_str(),
        name: json["name"].as_str().unwrap(),
        sync_id: json["sync_id"].as_i64().unwrap(),
        time_cursor: None,
        settings: &config.stream_defaults,
        extension: json["extension"].as_str().unwrap(),
        date: Some(started_at),
    })
}

fn layout(changes: Value) -> Layout {
    layout_at(&changes, START.parse().unwrap()).unwrap()
}

fn partition(layout: &Layout, data: &Value, time: jiff::Timestamp) -> String {
    let (text, mut scanner, mut partition) = (data.to_string(), Scanner::default(), String::new());
    let data = scanner.scan(&text, MAX_DEPTH).unwrap().root;
    let record = Record::new(data, time.as_millisecond());
    if let Some(partitioner) = &layout.partitioner {
        partitioner
            .push(&record, time, &mut RowChanges::default(), &mut partition)
            .unwrap();
    }
    partition
}

/// For a file that opens a millisecond after the start.
fn series(layout: &Layout) -> KeySeries {
    layout.series("", "2020-01-02T03:04:05.679Z".parse().unwrap())
}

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

fn time_folder(pattern: &str, mut settings: Value, time: &str) -> String {
    settings["s3_path_format"] = format!("${{TIME:{pattern}}}").into();
    let layout = layout(settings);
    layout.keys.path.expand(
        &partition(&layout, &json!({}), time.parse().unwrap()),
        START.parse().unwrap(),
        FileStart::default(),
    )["d/".len()..]
        .to_owned()
}

#[test]
fn time_patterns_are_jodas() {
    for (pattern, time, expected) in [
        (
            "'year'=YYYY/'month'=MM/'day'=dd/'hour'=HH",
            "2024-01-15T07:00:00Z",
            "year=2024/month=01/day=15/hour=07",
        ),
        (
            "YYYY yyyy yy xxxx ww DDD e",
            "2024-12-30T00:00:00Z",
            "2024 2024 24 2025 01 365 1",
        ),
        ("xxxx ww D e", "2021-01-03T00:00:00Z", "2020 53 3 7"),
        ("HH hh kk KK a", "2024-01-01T00:00:00Z", "00 12 24 00 AM"),
        ("H h k K a", "2024-01-01T12:00:00Z", "12 12 12 0 PM"),
        ("mm ss SSS S", "2024-01-01T00:04:05.678Z", "04 05 678 6"),
        (
            "M MMM MMMM E EEEE",
            "2024-10-01T00:00:00Z",
            "10 Oct October Tue Tuesday",
        ),
        (
            "h 'o''clock' Z ZZ",
            "2024-10-01T05:00:00Z",
            "5 o'clock +0000 +00:00",
        ),
    ] {
        assert_eq!(time_folder(pattern, json!({}), time), expected);
    }
    for (locale, month) in [
        ("de", "Oktober"),
        ("de-DE", "Oktober"),
        ("en-US", "October"),
        ("fr", "octobre"),
    ] {
        assert_eq!(
            time_folder("MMMM", json!({"locale": locale}), "2024-10-01T00:00:00Z"),
            month
        );
    }
    assert_eq!(
        time_folder("MMMM", json!({"locale": "sc-IT"}), "2024-12-01T00:00:00Z"),
        "Nadale_Idas"
    );
}

#[test]
fn times_are_rounded_down_on_the_local_clock() {
    for (zone, hours, time, expected) in [
        (
            "America/Los_Angeles",
            1,
            "2024-11-03T08:30:00Z",
            "Sun 2024-11-03 01:00-0700",
        ),
        (
            "America/Los_Angeles",
            1,
            "2024-11-03T09:30:00Z",
            "Sun 2024-11-03 01:00-0700",
        ),
        (
            "America/Los_Angeles",
            2,
            "2024-03-10T10:30:00Z",
            "Sun 2024-03-10 03:00-0700",
        ),
        (
            "Asia/Kolkata",
            1,
            "2024-03-05T00:10:00Z",
            "Tue 2024-03-05 05:00+0530",
        ),
        (
            "Asia/Jakarta",
            24,
            "2024-03-05T18:00:00Z",
            "Wed 2024-03-06 00:00+0700",
        ),
        (
            "UTC",
            7 * 24,
            "2024-03-05T00:10:00Z",
            "Thu 2024-02-29 00:00+0000",
        ),
        // Confluent's sink rounds this one up.
        (
            "UTC",
            1,
            "1969-12-31T23:30:00Z",
            "Wed 1969-12-31 23:00+0000",
        ),
    ] {
        let settings = json!({"timezone": zone, "partition_duration_ms": hours * 3_600_000});
        assert_eq!(time_folder("E yyyy-MM-dd HH:mmZ", settings, time), expected);
    }
}

#[test]
fn a_missing_time_gives_one_marker_for_each_value_and_its_earlier_keys_still_fit() {
    for (path, now, earlier) in [
        ("dt=${TIME:yyyy-MM-dd}/", "dt=M/", "dt=M-M-M/"),
        ("${TIME:'y'=yyyy/'m'=MM}/", "y=M/m=M/", "y=M/m=M/"),
        ("dt=${TIME:yyyy}-${TIME:MM}-01/", "dt=M/", "dt=M-M-01/"),
        ("${TIME:'q=Q'Q}/", "q=M/", "q=QM/"),
        ("${TIME:yyyy/MM-dd}/", "E/E/", "M/M-M/"),
        ("${STREAM_NAME}_${TIME:yyyyMM}x/", "u_Mx/", "u_MMx/"),
        (
            "k=${TIME:yy-MM}.${FIELD:a}.${TIME:dd}/",
            "k=M.v.M/",
            "k=M-M.v.M/",
        ),
        (
            "${FIELD:b}/${FIELD:c}/c=${FIELD:c}/${TIME:yy-MM}_",
            "%5Fb/%2Ec/c=.c/E_",
            "_b/.c/c=.c/M-M_",
        ),
    ] {
        let layout = layout(
            json!({"s3_path_format": path, "timestamp_extractor": "RecordField", "timestamp_field": "at"}),
        );
        let key = |path: &str| {
            format!(
                "d/{}0.csv",
                path.replace('M', "\0")
                    .replace("E/", "%5F\u{1}/")
                    .replace("E_", "%5F\u{1}_")
            )
        };
        let key = |path| {
            key(path)
                .replace('\0', DEFAULT_PARTITION)
                .replace('\u{1}', &DEFAULT_PARTITION[1..])
        };
        let time = START.parse().unwrap();
        let made = layout
            .series(
                &partition(&layout, &json!({"a": "v", "b": "_b", "c": ".c"}), time),
                time,
            )
            .key(Some(0));
        assert_eq!(made, key(now));
        assert_eq!(
            [layout.fit(&made), layout.fit(&key(earlier))],
            [Fit::Exact; 2],
            "{path}"
        );
        assert_eq!(
            layout.partition_of(&made),
            layout.partition_of(&key(earlier)),
            "{path}"
        );
    }
}

#[test]
fn a_number_is_read_in_the_timestamp_unit() {
    for (unit, value) in [
        ("s", json!(1_709_634_030.123)),
        ("ms", json!("1709634030123")),
        ("us", json!(1_709_634_030_123_999_i64)),
        ("ns", json!(1_709_634_030_123_999_999_i64)),
    ] {
        let layout = layout(json!({
            "s3_path_format": "${TIME:yyyyMMdd-HHmmss.SSS}/", "timestamp_unit": unit,
            "timestamp_extractor": "RecordField", "timestamp_field": "at",
        }));
        let partition = partition(&layout, &json!({"at": value}), START.parse().unwrap());
        assert_eq!(
            layout
                .keys
                .path
                .expand(&partition, START.parse().unwrap(), FileStart::default()),
            "d/20240305-102030.123/",
            "{unit}"
        );
    }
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

fn pick<'a>(random: &mut Rng, options: &'a str) -> &'a str {
    random
        .choice(options.split('|').collect::<Vec<_>>())
        .unwrap()
}

fn draw_text(random: &mut Rng, pieces: &str, most: usize) -> String {
    (0..random.usize(..=most))
        .map(|_| pick(random, pieces))
        .collect()
}

fn draw_time(random: &mut Rng, years: std::ops::Range<i64>) -> jiff::Timestamp {
    const YEAR: i64 = 31_556_952_000;
    jiff::Timestamp::from_millisecond((random.i64(years) - 1970) * YEAR + random.i64(0..YEAR))
        .unwrap()
}

const AWKWARD: &str = "u|7|.|..|/|//| |é|日|😀|+|(|)|[|*|?|\\|^|$|=|%|-1|\n|\0|{|.csv";

fn draw_settings(random: &mut Rng) -> Value {
    const TEXT: &str = "/|/|//|_|-|a=|1|+|(x)|[|*|é| |\\d";
    const RUN: &str = "${NAMESPACE}|${STREAM_NAME}|${STREAM_NAME}|$<SYNC_ID>|${YEAR}|${MONTH}|${DAY}|${HOUR}|${MINUTE}|\
        ${SECOND}|${MILLISECOND}|${EPOCH}|${UUID}|${FIELD:a}|${FIELD:b.c}";
    // The marks keep a part number apart from other digits, without which it cannot be read back.
    const NAME: &str = "p{part_number}p|p{part_number}p|{format_extension}|.json|.csv.gz|{sync_id}|{uuid}|{date}|\
        {timestamp}|{timestamp:micros}";
    let mut time_pattern = || -> String {
        let field = |_| {
            let letter = random
                .choice(b"GCYyuxQMLwWDdFEeaHhKkmsSZXz")
                .map(|&letter| char::from(letter))
                .unwrap();
            letter.to_string().repeat(random.usize(1..6)) + pick(random, "|/|-|'T'|''")
        };
        (0..2).map(field).collect()
    };
    let (time, date) = (
        format!("${{TIME:{}}}", time_pattern()),
        format!("{{date:{}}}", time_pattern()),
    );
    let mut file_name = draw_text(random, &format!("{TEXT}|{NAME}|{date}"), 4);
    if file_name.trim_end_matches('}').ends_with('/') {
        file_name.push('x');
    }
    json!({
        "s3_bucket_path": draw_text(random, &format!("{TEXT}|${{NAMESPACE}}"), 2),
        "s3_path_format": draw_text(random, &format!("{TEXT}|{RUN}|{time}|{time}|{time}|{time}"), 7),
        "file_name_pattern": file_name,
        "namespace": random.bool().then(|| draw_text(random, AWKWARD, 2)),
        "name": draw_text(random, AWKWARD, 3),
        "extension": pick(random, ".csv|.csv.gz|.jsonl.zst|.json|.avro|.parquet"),
        "timezone": pick(random, "UTC|America/Argentina/Buenos_Aires|Asia/Kathmandu|Etc/GMT+5|-03:30"),
        "locale": pick(random, "en|de|fr|ja|vi|ar|ru|sc-IT"),
        "timestamp_extractor": pick(random, "Record|Record|RecordField"),
        "timestamp_field": "a",
        "preserve_names": random.bool(),
    })
}

#[test]
fn every_key_that_a_template_makes_fits_it_in_any_run_and_gives_its_number_back() {
    for seed in 0..250 {
        let random = &mut Rng::with_seed(seed);
        let mut settings = draw_settings(random);
        let writer = layout_at(&settings, draw_time(random, 2000..2100)).unwrap();
        if !settings["s3_path_format"]
            .as_str()
            .unwrap()
            .contains("SYNC_ID")
        {
            settings["sync_id"] = random.u32(..).into();
        }
        let later = layout_at(&settings, draw_time(random, 2000..2100)).unwrap();
        settings["extension"] = ".jsonl.gz".into();
        let reformatted = layout_at(&settings, draw_time(random, 2000..2100)).unwrap();
        for number in [
            Some(0),
            Some(random.u64(1..200)),
            Some(random.u32(..).into()),
            None,
        ] {
            let most = if random.u8(..20) == 0 { 300 } else { 3 };
            let data = json!({"a": draw_text(random, AWKWARD, most), "b": {"c": random.bool().then(|| random.i8(..))}});
            let years = if random.bool() { 1960..2040 } else { -50..9990 };
            let partition = partition(&writer, &data, draw_time(random, years));
            let series = writer.series(&partition, draw_time(random, 2000..2100));
            let key = series.key(number);
            let case = format!("seed {seed}: {key:?} from {settings}");
            assert_eq!(later.fit(&key), Fit::Exact, "{case}");
            assert!(reformatted.fit(&key) >= Fit::OtherExtension, "{case}");
            assert!(
                key.starts_with(later.fixed_prefix()) && key.starts_with(&series.prefix),
                "{case}"
            );
            assert!(
                key.split('/')
                    .all(|segment| !matches!(segment, "" | "." | "..")),
                "{case}"
            );
            assert_eq!(writer.number_in(&series, &key), number, "{case}");
            assert_ne!(series.key(number.map(|number| number + 1)), key, "{case}");
            if let Ok(key) = writer.transfer_key(&partition, "a/b\n.pdf", Default::default()) {
                assert!(later.fit(&key) >= Fit::Folder, "{case}");
            }
        }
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
