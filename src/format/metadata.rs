//! The `_airbyte_*` columns.

use crate::json::text;
use crate::schema::{Field, JsonShape, Slot, Source, Type, Unit};
use crate::value::{Change, wire};

pub const NAMES: [&str; 4] = [RAW_ID, EXTRACTED_AT, META, "_airbyte_generation_id"];
pub const RAW_ID: &str = "_airbyte_raw_id";
pub const EXTRACTED_AT: &str = "_airbyte_extracted_at";
pub const META: &str = "_airbyte_meta";
pub const DATA: &str = "_airbyte_data";
pub const RESCUED: &str = "_airbyte_rescued";
/// This field is added to the record of a transferred file.
pub const FILE_PATH: &str = "_airbyte_file_path";

/// The names that a record's own fields cannot have.
pub fn reserved(metadata: bool, rescuing: bool) -> Vec<&'static str> {
    NAMES
        .into_iter()
        .filter(|_| metadata)
        .chain(rescuing.then_some(RESCUED))
        .collect()
}

/// The values that are the same for every row of a stream.
#[derive(Debug, Clone)]
pub struct Metadata {
    pub sync_id: i64,
    pub generation: i64,
    /// The JSON text of `_airbyte_meta`, up to its first change.
    json_start: String,
}

impl Metadata {
    pub fn new(sync_id: i64, generation: i64) -> Self {
        Self {
            sync_id,
            generation,
            json_start: format!(r#"{{"sync_id":{sync_id},"changes":["#),
        }
    }

    /// Appends `_airbyte_meta` as JSON.
    #[inline]
    pub fn push_json(&self, changes: &[Change], out: &mut Vec<u8>) {
        out.extend_from_slice(self.json_start.as_bytes());
        for change in changes {
            for (start, value) in [
                (r#"{"field":"#, &*change.field),
                (r#","change":"#, &change.change),
                (r#","reason":"#, &change.reason),
            ] {
                out.extend_from_slice(start.as_bytes());
                text::push_quoted(value, out);
            }
            out.extend_from_slice(b"},");
        }
        text::close(b']', out);
        out.push(b'}');
    }

    /// Appends the four columns in Avro's binary encoding.
    #[inline]
    pub fn push_typed(
        &self,
        raw_id: &[u8],
        emitted_at: i64,
        changes: &[Change],
        out: &mut Vec<u8>,
    ) {
        wire::push_bytes(raw_id, out);
        wire::push_long(emitted_at, out);
        wire::push_long(self.sync_id, out);
        if !changes.is_empty() {
            wire::push_long(changes.len() as i64, out);
        }
        for value in changes
            .iter()
            .flat_map(|change| [&*change.field, &change.change, &change.reason])
        {
            wire::push_bytes(value.as_bytes(), out);
        }
        out.push(0);
        wire::push_long(self.generation, out);
    }
}

/// The types of the four columns.
pub fn fields() -> Vec<Field> {
    let required = |name, kind| Field::new(name, Slot::required(kind));
    let change = Type::record(
        ["field", "change", "reason"]
            .map(|name| required(name, Type::Text))
            .into(),
    );
    let changes = Type::Array(Box::new(Slot::required(change)));
    let meta = Type::record(vec![
        required("sync_id", Type::Long),
        required("changes", changes),
    ]);
    let extracted_at = Type::Timestamp {
        zoned: true,
        unit: Unit::Millis,
        source: Source::Catalog,
    };
    NAMES
        .into_iter()
        .zip([Type::Uuid, extracted_at, meta, Type::Long])
        .map(|(name, kind)| required(name, kind))
        .collect()
}

/// A column that holds an object as JSON text.
pub fn json_column(name: &str) -> Field {
    Field::new(name, Slot::nullable(vec![Type::Json(JsonShape::Object)]))
}
