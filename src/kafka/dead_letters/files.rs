//! Dead letters as JSON Lines. They are committed with their partition's other files.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::config::{Format, JsonLayout, StreamSettings, TextCodec};
use crate::error::Result;
use crate::kafka::message::Message;
use crate::kafka::planner::{Planner, Registered};
use crate::layout::{KeyInputs, dead_letter_folder};
use crate::pipeline::PlanSpec;

pub fn plan(topic: &Planner) -> Result<Registered> {
    let format = Format::Json {
        layout: JsonLayout::Lines,
        flattened: false,
        codec: TextCodec::None,
    };
    let settings = Arc::new(StreamSettings {
        path_format: format!("{}/", topic.name),
        file_name_pattern: "{topic}+{partition}+{offset}".to_owned(),
        metadata_columns: false,
        rotation: topic.settings.rotation,
        timezone: topic.settings.timezone.clone(),
        ..StreamSettings::default()
    });
    let (folder, extension) = (
        dead_letter_folder(&topic.config.output.bucket_path),
        format.extension(),
    );
    let keys = KeyInputs {
        bucket_path: &folder,
        ..topic.keys(&settings, &extension)
    };
    let spec = PlanSpec {
        stream: topic.stream + 1,
        ..topic.spec(&format, &settings, keys)
    };
    topic.register(&spec, false)
}

/// One line of such a file.
pub fn letter(topic: &str, message: &Message, error: &str) -> String {
    let base64 = |bytes: Option<&[u8]>| bytes.map(|bytes| BASE64_STANDARD.encode(bytes));
    let header = |&(name, value): &(&[u8], _)| {
        let name = String::from_utf8_lossy(name);
        json!({"key": name, "value": base64(value)})
    };
    let letter = json!({
        "topic": topic,
        "partition": message.partition,
        "offset": message.offset,
        "timestamp": message.timestamp,
        "error": error,
        "key": base64(message.key),
        "value": base64(message.value),
        "headers": message.headers.iter().map(header).collect::<Vec<_>>(),
    });
    letter.to_string()
}
