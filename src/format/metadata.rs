//! The `_airbyte_*` columns.

use crate::json::text;
use crate::schema::{Field, Slot, Source, Type, Unit};
use crate::value::{Change, wire};

pub const NAMES: [&str; 4] = [
    "_airbyte_raw_id",
    "_airbyte_extracted_at",
    META,
    "_airbyte_generation_id",
];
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
pub struct Metadata {
    sync_id: i64,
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

/// Version 7 UUIDs that count up from a random one (RFC 9562, section 6.2), which is cheaper than
/// fresh random bits for each row, and compresses better.
#[derive(Default)]
pub struct RawIds {
    next: u128,
}

impl RawIds {
    /// Call it before each batch of rows. Fewer than 2^32 ids may follow.
    pub fn reseed(&mut self, now_millis: i64) {
        let mut random = [0; 10];
        // Bytes 6 and 8 of a version 4 UUID are partly fixed, so they are passed over.
        let source = uuid::Uuid::new_v4().into_bytes();
        random[..4].copy_from_slice(&source[..4]);
        random[4..].copy_from_slice(&source[10..]);
        let seed = uuid::Builder::from_unix_timestamp_millis(now_millis.max(0) as u64, &random)
            .into_uuid()
            .as_u128();
        // A zero bit keeps the count from carrying into the variant.
        self.next = seed & !(1 << 61);
    }

    #[inline]
    pub(super) fn next(&mut self) -> [u8; 36] {
        let mut text = [0; 36];
        uuid::Uuid::from_u128(self.next)
            .hyphenated()
            .encode_lower(&mut text);
        self.next += 1;
        text
    }
}
