//! Catalog entries and input lines.

use serde_json::{Value, json};

pub fn appended(name: &str) -> Value {
    let schema = json!({"type": "object", "properties": {"id": {"type": "integer"}, "text": {"type": "string"}}});
    json!({
        "stream": {"name": name, "json_schema": schema},
        "sync_mode": "incremental",
        "destination_sync_mode": "append",
        "generation_id": 0,
        "minimum_generation_id": 0,
        "sync_id": 7,
    })
}

pub fn overwritten(name: &str, generation: u64) -> Value {
    let mut entry = appended(name);
    entry["sync_mode"] = json!("full_refresh");
    entry["destination_sync_mode"] = json!("overwrite");
    entry["generation_id"] = json!(generation);
    entry["minimum_generation_id"] = json!(generation);
    entry
}

pub fn record(stream: &str, id: u64, text: &str) -> String {
    let record = json!({"stream": stream, "emitted_at": 1_709_634_030_123_u64, "data": {"id": id, "text": text}});
    json!({"type": "RECORD", "record": record}).to_string()
}

pub fn state(stream: &str) -> String {
    let body = json!({"stream_descriptor": {"name": stream}, "stream_state": {"cursor": 1}});
    json!({"type": "STATE", "state": {"type": "STREAM", "stream": body}}).to_string()
}

pub fn status(stream: &str, status: &str) -> String {
    let body = json!({"stream_descriptor": {"name": stream}, "status": status});
    json!({"type": "TRACE", "trace": {"type": "STREAM_STATUS", "emitted_at": 1, "stream_status": body}}).to_string()
}
