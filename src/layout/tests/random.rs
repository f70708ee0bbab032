//! Holds the matcher to the keys of randomly drawn templates.

use fastrand::Rng;

use super::*;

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
