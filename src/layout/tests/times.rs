//! The folders that a record's time gives.

use super::*;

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
