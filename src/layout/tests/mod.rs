mod keys;
mod random;
mod times;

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
