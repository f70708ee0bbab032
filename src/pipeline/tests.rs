//! Which records of a batch take a shortcut. Files cannot show that, since they are the same.

use std::sync::Arc;

use serde_json::json;

use super::batch::{Batch, Item, Origin};
use super::batch_builder::BatchBuilder;
use super::gather::gather;
use super::ids::PlanId;
use super::loaded_plans::LoadedPlans;
use super::plan::{Plan, PlanSpec};
use super::plans::Plans;
use crate::config::{Config, Environment, MB, StreamSettings};
use crate::format::{RowScratch, stripe};
use crate::json::{Document, MAX_DEPTH, Scanner};
use crate::layout::KeyInputs;
use crate::value::{Record, RecordText};

const FULL: &str = r#"{"id":1,"name":"Ada","city":"London"}"#;
const MISFIT: &str = r#"{"id":1,"name":"Ada","town":"London"}"#;
const SPARSE: &str = r#"{"id":1}"#;

/// Each part is a stream's number, a record, and how often it repeats.
fn batch(format: &str, flush_size: Option<u64>, parts: &[(usize, &str, usize)]) -> Batch<()> {
    batch_and_scans(format, flush_size, parts).0
}

/// Also returns how many records had to be scanned.
fn batch_and_scans(
    format: &str,
    flush_size: Option<u64>,
    parts: &[(usize, &str, usize)],
) -> (Batch<()>, usize) {
    let config = json!({
        "s3_endpoint": "file:///unused", "s3_bucket_name": "b", "s3_bucket_path": "p",
        "s3_bucket_region": "us-east-1", "format": {"format_type": format},
    });
    let config = Config::parse(&config, &Environment::default()).unwrap();
    let mut settings = StreamSettings::default();
    settings.rotation.max_rows = flush_size;
    let plans = Plans::new(512 * MB);
    let ids = [0, 1].map(|stream| register(stream, &config, &settings, &plans));

    let (mut scratch, mut scanner) = (RowScratch::default(), Scanner::default());
    let (now, loaded) = (jiff::Timestamp::UNIX_EPOCH, LoadedPlans::new(&plans, 1));
    let mut builder = BatchBuilder::new(0, usize::MAX, now, loaded, &mut scratch);
    let mut scans = 0;
    for &(stream, record, count) in parts {
        let line = format!("{record}        ");
        let text = RecordText {
            onward: &line,
            length: record.len(),
            emitted_at: 0,
            converts: true,
        };
        for _ in 0..count {
            let (id, origin) = (ids[stream], Origin::default());
            let added = builder.add_in_one_pass(id, text, origin, &mut scanner);
            let added = added.unwrap_or_else(|| {
                scans += 1;
                let data = scanner.scan(record, MAX_DEPTH).unwrap().root;
                builder.add_record(id, &Record::new(data, 0), origin)
            });
            added.unwrap();
            builder.end_message(200);
        }
    }
    (builder.finish(Ok(())), scans)
}

fn register(stream: usize, config: &Config, settings: &StreamSettings, plans: &Plans) -> PlanId {
    let [whole, text] = ["integer", "string"].map(|kind| json!({"type": kind}));
    let schema = Document::of(&json!({"properties": {"id": whole, "name": text, "city": text}}));
    let spec = PlanSpec {
        stream,
        display_name: "users".to_owned(),
        format: &config.format,
        keys: KeyInputs {
            bucket_path: "p",
            namespace: None,
            name: "users",
            sync_id: 1,
            topic: None,
            time_cursor: None,
            settings,
            extension: "",
            date: Some(jiff::Timestamp::UNIX_EPOCH),
        },
        settings: Arc::new(settings.clone()),
        schema: Some(schema.root()),
        has_file_path: false,
        conventions: Default::default(),
        metadata: Default::default(),
        form: Default::default(),
        lineage: None,
    };
    let (plan, encoder) = Plan::new(config, &spec).unwrap();
    plans.register(Arc::new(plan), encoder)
}

/// Each run's stream and number of rows, with an `s` after a stripe's.
fn runs(batch: &Batch<()>) -> String {
    let describe = |(_, item): &(u64, Item<()>)| {
        let Item::Run(run) = item else {
            panic!("an item is no run");
        };
        let count = run.rows.len();
        if run.is_stripe {
            let whole = &batch.buffers[run.buffer];
            assert_eq!(stripe::cut(whole, 0..count).as_ref(), Some(whole));
        }
        let mark = if run.is_stripe { "s" } else { "" };
        format!("{}:{count}{mark}", run.stream)
    };
    let all: Vec<_> = batch.items.iter().map(describe).collect();
    all.join(" ")
}

#[test]
fn a_long_run_goes_on_as_a_stripe_until_a_record_does_not_suit_it() {
    for odd in [MISFIT, SPARSE] {
        let parts = [(0, FULL, 100), (0, odd, 1), (0, FULL, 50), (1, FULL, 40)];
        let expected = "0:32 0:68s 0:32 0:19s 1:32 1:8s";
        assert_eq!(runs(&batch("Parquet", None, &parts)), expected);
    }
}

#[test]
fn a_misfit_that_would_start_a_stripe_leaves_nothing_in_the_next() {
    let parts = [(0, FULL, 32), (0, MISFIT, 1), (0, FULL, 10)];
    assert_eq!(runs(&batch("Parquet", None, &parts)), "0:34 0:9s");
}

#[test]
fn other_formats_and_small_files_have_only_rows() {
    let parts = [(0, FULL, 100)];
    assert_eq!(runs(&batch("Avro", None, &parts)), "0:100");
    assert_eq!(runs(&batch("Parquet", Some(1000), &parts)), "0:100");
}

#[test]
fn rows_are_gathered_on_each_side_of_a_stripe() {
    let mixed = [(0, FULL, 1), (1, FULL, 1)].repeat(40);
    let mut batch = batch(
        "Parquet",
        None,
        &[&mixed[..], &[(0, FULL, 50)], &mixed].concat(),
    );
    gather(&mut batch);
    assert_eq!(runs(&batch), "0:72 1:40 0:19s 1:40 0:39");
}

#[test]
fn a_text_file_scans_only_the_records_that_it_changes() {
    let (repeating, spaced) = (r#"{"id":1,"id":2}"#, r#"{"id": 1}"#);
    let parts = [
        (0, FULL, 50),
        (0, repeating, 1),
        (0, MISFIT, 50),
        (1, spaced, 3),
    ];
    assert_eq!(batch_and_scans("JSONL", None, &parts).1, 4);
    assert_eq!(batch_and_scans("CSV", None, &parts).1, 4);
}
