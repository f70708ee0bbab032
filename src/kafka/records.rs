//! Adds messages that need converters or transforms to a batch.

use std::sync::Arc;

use super::bad_record::{RecordError, Stage};
use super::converters::{Converted, Converters, Input, Origin};
use super::kafka_columns;
use super::messages::{Batch, Fate, Messages, add_record};
use super::rows::{RowBuffer, scan_message};
use super::schemaless::{PlainRoom, fits, widen};
use super::settings::OnTombstone;
use super::shaper::{RowRoom, Shaper};
use super::split::Split;
use super::stream::{Rows, Stream, Version};
use crate::connect::avro::WriterSchema;
use crate::connect::{Notes, Schema, SinkRecord, Value, project};
use crate::json::Scanner;
use crate::pipeline::PlanId;
use crate::value::{Path, Record};

/// Past this many, the routes of a batch are looked up again.
const MAX_ROUTES: usize = 64;

/// One worker's buffers, for one batch of messages.
#[derive(Default)]
pub struct RecordReader {
    converters: Converters,
    routes: Vec<Route>,
    rooms: Rooms,
    notes: Notes,
    /// The versions whose plans the batch has used.
    pub versions: Vec<Arc<Version>>,
}

/// Where records of one name and one pair of schemas go. The schemas are compared by address.
struct Route {
    key: Option<Arc<Schema>>,
    has_key: bool,
    /// Those by which its table is deduplicated, if they are the message key's.
    key_fields: Vec<String>,
    value: Option<Arc<Schema>>,
    stream: Arc<Stream>,
    version: Arc<Version>,
}

#[derive(Default)]
struct Rooms {
    value: RowRoom,
    companions: [RowRoom; 2],
    plain: PlainRoom,
    original: Scanner,
    quoted: RowBuffer,
}

fn put(reason: String) -> RecordError {
    Stage::Put.failure(reason)
}

impl RecordReader {
    /// Adds the message at `place`. With `onto`, it is projected onto that plan's schema.
    pub fn add(
        &mut self,
        messages: &Messages,
        place: usize,
        input: Input,
        onto: Option<PlanId>,
        batch: &mut Batch,
    ) -> Result<Fate, RecordError> {
        if onto.is_none() && self.try_transcode(input, batch)? {
            return Ok(Fate::Stored);
        }
        let (split, config, notes) = (input.split, &input.split.topic.config, &mut self.notes);
        notes.0.clear();
        let Some(Converted {
            mut record,
            origin,
            is_delete,
        }) = self.converters.convert(input, notes)?
        else {
            return Ok(Fate::Filtered);
        };
        let is_tombstone = record.value.value.is_null();
        match config.values.on_tombstone {
            _ if !is_tombstone => {}
            OnTombstone::Skip | OnTombstone::Report => return Ok(Fate::Tombstone),
            OnTombstone::Fail => return Err(put(super::rows::TOMBSTONE.to_owned())),
            OnTombstone::Write if split.topic.upsert.is_some() => return Ok(Fate::Tombstone),
            OnTombstone::Write => record.value.schema = None,
        }
        let writer = match origin {
            Some(Origin::Avro(writer)) => Some(writer),
            _ => None,
        };
        let route = route(&mut self.routes, split, &record, writer)?;
        let mut value = std::mem::take(&mut record.value.value);
        let mut other = None;
        if is_tombstone && let Some(version) = route.stream.tombstones()? {
            (other, value) = (Some(version), stored_key(&record)?);
        } else if let (Some(onto), Some(from)) = (onto, &record.value.schema) {
            other = route.stream.typed_by_plan(onto);
            let projected = match other.as_ref().map(|version| &version.rows) {
                Some(Rows::Typed { schema, .. }) => {
                    project(value, from, schema, &Path::Root, notes)
                }
                _ => None,
            };
            value = projected.ok_or_else(|| put("it does not fit the other version".to_owned()))?;
        }

        let (rooms, now) = (&mut self.rooms, batch.now().as_millisecond());
        let emitted_at = record.timestamp.unwrap_or(now);
        let mut plain = None;
        if other.is_none() && record.value.schema.is_none() {
            let row = rooms
                .plain
                .row(&route.stream, &record, &value, notes)
                .map_err(put)?;
            // A later record can bring a column of times, which this one then does not fit.
            for _ in 0..2 {
                if fits(&route.version, row, &value) {
                    break;
                }
                route.version = widen(&route.stream, messages, place)?;
            }
            plain = Some(row);
        }
        let version = other.as_ref().unwrap_or(&route.version);
        let row = match (&version.rows, origin) {
            (Rows::Typed { shaper, .. }, Some(Origin::Json(original)))
                if shaper.takes_original && other.is_none() =>
            {
                // The format counts the fields that it has no column for.
                notes.0.clear();
                let scanned =
                    scan_message("value", Some(original), &mut rooms.original).map_err(put)?;
                let root = scanned.map(|scanned| rooms.quoted.strict(scanned));
                let root = root.transpose().map_err(put)?;
                root.map(|root| Record::new(root, emitted_at))
            }
            (Rows::Typed { shaper, .. }, _) => {
                let has_columns = config.values.has_kafka_columns && !is_tombstone;
                let added = has_columns.then(|| {
                    kafka_columns::values(&record, config.values.header, &split.topic.text_decoder)
                });
                Some(
                    shaper
                        .record(
                            value,
                            added.into_iter().flatten(),
                            emitted_at,
                            &mut rooms.value,
                            notes,
                        )
                        .map_err(put)?,
                )
            }
            (Rows::Plain { .. }, _) => plain.map(|row| Record::new(row, emitted_at)),
        };
        let row = row.ok_or_else(|| put("it has no row".to_owned()))?;
        let row = Record { is_delete, ..row };
        let mut companions = Vec::new();
        for (companion, room) in version.companions.iter().zip(&mut rooms.companions) {
            let shaper: &Shaper = &companion.shaper;
            let value = if companion.is_key {
                stored_key(&record)?
            } else {
                stored_headers(&record, split)?
            };
            companions.push((
                companion.registered.id,
                shaper
                    .record(value, [], emitted_at, room, notes)
                    .map_err(put)?,
            ));
        }

        add_record(&version.registered, &row, split, input.message, batch)?;
        for (place, (plan, row)) in companions.iter().enumerate() {
            batch.add_companion(place, *plan, row)?;
        }
        end_record(version, notes, &mut self.versions, batch);
        Ok(Fate::Stored)
    }

    /// Adds an Avro message that needs no decoded record, and tells whether it was one. The first
    /// of a schema is decoded, which finds its route.
    fn try_transcode(&mut self, input: Input, batch: &mut Batch) -> Result<bool, RecordError> {
        let Some((decoder, body)) = input.bare_avro() else {
            return Ok(false);
        };
        let is_its = |route: &&Route| {
            route
                .value
                .as_ref()
                .is_some_and(|schema| Arc::ptr_eq(schema, &decoder.schema))
                && Arc::ptr_eq(&route.stream, &input.split.topic.own)
        };
        let Some(Route { version, .. }) = self.routes.iter().find(is_its) else {
            return Ok(false);
        };
        let Rows::Typed { shaper, .. } = &version.rows else {
            return Ok(false);
        };
        let (message, notes) = (input.message, &mut self.notes);
        let emitted_at = message
            .timestamp
            .unwrap_or_else(|| batch.now().as_millisecond());
        notes.0.clear();
        let Some(row) = shaper.transcode(decoder, body, emitted_at, &mut self.rooms.value, notes)
        else {
            return Ok(false);
        };
        add_record(&version.registered, &row, input.split, message, batch)?;
        end_record(version, notes, &mut self.versions, batch);
        Ok(true)
    }
}

/// Keeps the version's plan alive for the batch, and passes on the record's notes.
fn end_record(
    version: &Arc<Version>,
    notes: &Notes,
    used: &mut Vec<Arc<Version>>,
    batch: &mut Batch,
) {
    if used.last().is_none_or(|last| !Arc::ptr_eq(last, version)) {
        used.push(version.clone());
    }
    for (finding, column) in &notes.0 {
        batch.note(
            version.registered.id,
            *finding,
            &Path::Field(&Path::Root, column),
        );
    }
}

fn stored_key<'a>(record: &SinkRecord<'a>) -> Result<Value<'a>, RecordError> {
    let key = Some(record.key.value.clone()).filter(|key| !key.is_null());
    key.ok_or_else(|| put("it has no key, and store.kafka.keys is true".to_owned()))
}

fn stored_headers<'a>(record: &'a SinkRecord, split: &Split) -> Result<Value<'a>, RecordError> {
    if record.headers.is_empty() {
        return Err(put(
            "it has no headers, and store.kafka.headers is true".to_owned()
        ));
    }
    Ok(kafka_columns::headers(
        record,
        split.topic.config.values.header,
        &split.topic.text_decoder,
    ))
}

fn route<'a>(
    routes: &'a mut Vec<Route>,
    split: &Split,
    record: &SinkRecord,
    writer: Option<&Arc<WriterSchema>>,
) -> Result<&'a mut Route, RecordError> {
    let address = |schema: &Option<Arc<Schema>>| schema.as_ref().map(Arc::as_ptr);
    let key_fields = || {
        split
            .topic
            .upsert
            .iter()
            .flat_map(|upsert| upsert.key_fields(&record.key.value))
    };
    let is_its = |route: &Route| {
        address(&route.value) == address(&record.value.schema)
            && address(&route.key) == address(&record.key.schema)
            && route.has_key != record.key.value.is_null()
            && route.key_fields.iter().eq(key_fields())
            && route.stream.planner.stream == split.topic.own.planner.stream
            && *route.stream.planner.name == *record.topic
    };
    if let Some(place) = routes.iter().position(is_its) {
        return Ok(&mut routes[place]);
    }
    let stream = split.topic.stream(&record.topic, &record.key)?;
    let version = match &record.value.schema {
        Some(schema) => stream.typed(schema, writer)?,
        None => stream.plain(),
    };
    if routes.len() >= MAX_ROUTES {
        routes.clear();
    }
    Ok(routes.push_mut(Route {
        key: record.key.schema.clone(),
        has_key: !record.key.value.is_null(),
        key_fields: key_fields().map(str::to_owned).collect(),
        value: record.value.schema.clone(),
        stream,
        version,
    }))
}
