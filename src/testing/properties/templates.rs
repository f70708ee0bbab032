//! Every key that a layout makes is one that it matches, in this run and in a later one.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use pure_rust_locales::Locale;

use crate::config::{Extractor, StreamSettings};
use crate::json::{MAX_DEPTH, Scanner};
use crate::layout::{Fit, KeyInputs, Layout};
use crate::value::{Record, RowChanges};

/// The input is eight texts with `|` between them: the bucket path, the path format, the file name
/// pattern, the namespace, the stream, the time zone, the locale, and a record whose time is in
/// `at`.
pub fn check(input: &[u8]) {
    let input = String::from_utf8_lossy(input);
    let mut parts = input.splitn(8, '|');
    let [
        bucket_path,
        path_format,
        file_name_pattern,
        namespace,
        name,
        zone,
        locale,
        data,
    ] = std::array::from_fn(|_| parts.next().unwrap_or_default());
    let settings = StreamSettings {
        path_format: path_format.to_owned(),
        file_name_pattern: file_name_pattern.to_owned(),
        extractor: Extractor::RecordField,
        timestamp_field: Some("at".to_owned()),
        timezone: TimeZone::get(zone)
            .ok()
            .filter(|zone| !zone.is_unknown())
            .unwrap_or(TimeZone::UTC),
        locale: Locale::try_from(locale).unwrap_or(Locale::en_US),
        ..StreamSettings::default()
    };
    let now: Timestamp = "2024-03-05T10:20:30.123456Z".parse().unwrap();
    let inputs = KeyInputs {
        topic: None,
        bucket_path,
        namespace: Some(namespace).filter(|namespace| !namespace.is_empty()),
        name,
        sync_id: 42,
        time_cursor: None,
        settings: &settings,
        extension: ".csv.gz",
        date: Some(now),
    };
    let Ok(layout) = Layout::new(&inputs) else {
        return;
    };
    let later = Layout::new(&KeyInputs {
        date: "2031-12-31T23:59:59Z".parse().ok(),
        ..inputs
    })
    .unwrap();

    let (mut scanner, mut partition) = (Scanner::default(), String::new());
    if let (Some(partitioner), Ok(scanned)) = (&layout.partitioner, scanner.scan(data, MAX_DEPTH)) {
        let record = Record::new(scanned.root, 0);
        partitioner
            .push(&record, now, &mut RowChanges::default(), &mut partition)
            .unwrap();
    }
    let series = layout.series(&partition, now);
    for key in [Some(0), Some(17), None].map(|number| series.key(number)) {
        assert!(
            key.starts_with(layout.fixed_prefix()) && key.starts_with(&series.prefix),
            "{key}"
        );
        assert_eq!(
            [layout.fit(&key), later.fit(&key)],
            [Fit::Exact; 2],
            "{key}"
        );
    }
    match layout.transfer_key(&partition, "a/b.pdf", now) {
        Ok(transferred) => assert!(later.fit(&transferred) >= Fit::Folder, "{transferred}"),
        // Only a path that ends in a segment of dots has no room for a transferred file.
        Err(problem) => assert!(
            problem.contains("., which leaves the stream's folder"),
            "{problem}"
        ),
    }
}
