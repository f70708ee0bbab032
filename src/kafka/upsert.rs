//! Turns a message into the row that replaces or deletes its key in a deduplicated table.

use std::borrow::Cow;
use std::sync::Once;

use tracing::warn;

use super::debezium::{self, Event};
use super::kafka_columns;
use super::key_fields::{KnownSchemas, extend};
use super::settings::ValueSettings;
use crate::config::{FieldPath, TableSettings};
use crate::connect::{Data, Member, Outcome, SinkRecord, Value};

const OTHER_KEY: &str = "Name the key in Debezium's message.key.columns, and give the source's \
                         table REPLICA IDENTITY FULL";

pub struct Upsert {
    /// The fields of `primary_key`. If it is empty, those of a message's key count.
    configured: Vec<FieldPath>,
    deletes_on_tombstone: bool,
    warning: Once,
}

impl Upsert {
    pub fn new(table: &TableSettings, values: &ValueSettings) -> Option<Self> {
        table.deduplicate.then(|| Self {
            configured: table.primary_key.clone(),
            warning: Once::new(),
            deletes_on_tombstone: values.deletes_on_tombstone,
        })
    }

    /// The names of the key's fields, unless `primary_key` is set.
    pub fn key_fields<'a>(
        &self,
        key: &'a Value,
    ) -> impl Iterator<Item = &'a str> + Clone + use<'a> {
        let members = match key {
            Value::Struct(members) if self.configured.is_empty() => &members[..],
            _ => &[],
        };
        members.iter().map(|(name, _)| &**name)
    }

    /// Leaves in the record a row that has its key's fields, and tells whether it is a delete. A
    /// tombstone that deletes nothing stays one. `has_columns` says that rows get Kafka's columns.
    pub fn apply(
        &self,
        record: &mut SinkRecord,
        has_columns: bool,
        known: &mut KnownSchemas,
    ) -> Outcome<bool> {
        let is_tombstone = record.value.value.is_null();
        if is_tombstone && (!self.deletes_on_tombstone || record.key.value.is_null()) {
            return Ok(false);
        }
        let is_delete = match debezium::unwrap(&mut record.value)? {
            Some(Event::Upsert(after, before)) => {
                self.refuse_changed_key(&before, &after.value)?;
                self.warn_of_other_key(record, &before);
                record.value = after;
                false
            }
            Some(Event::Delete(before)) => {
                record.value = self.deleted_row(before, &record.key)?;
                true
            }
            None => is_tombstone || is_marked_deleted(&record.value.value),
        };
        if self.configured.is_empty() && self.key_fields(&record.key.value).next().is_none() {
            return Err(
                "it has no key with fields, so it cannot be deduplicated. Set primary_key in \
                stream_overrides, or a key.converter that reads the key's fields"
                    .to_owned(),
            );
        }
        if !is_delete {
            debezium::refuse_placeholder(&record.value.value)?;
            self.warn_of_other_value(record);
        } else if self.configured.is_empty() {
            // The rest of the row would only bring columns that no live row has.
            record.value = record.key.clone();
            return Ok(true);
        }
        self.add_key(record, has_columns, known)?;
        Ok(is_delete)
    }

    /// Debezium deletes the old row only when the message's own key changes.
    fn refuse_changed_key(&self, before: &Value, after: &Value) -> Outcome<()> {
        let has_changed = |path: &&FieldPath| {
            find(before, path).is_some_and(|old| !old.is_null() && Some(old) != find(after, path))
        };
        match self.configured.iter().find(has_changed) {
            Some(path) => Err(format!(
                "it changes the field {} of primary_key, which would leave the old row in the \
                 table. Name the key in Debezium's message.key.columns",
                path.join(".")
            )),
            None => Ok(()),
        }
    }

    /// A field of `primary_key` that is neither in a key with fields nor in Debezium's row
    /// `before`.
    fn unknown_field(&self, key: &Value, before: &Value) -> Option<String> {
        let is_unknown = |path: &&FieldPath| {
            find(key, path).is_none() && find(before, path).is_none_or(Value::is_null)
        };
        let mut paths = self
            .configured
            .iter()
            .filter(|_| matches!(key, Value::Struct(_)));
        paths.find(is_unknown).map(|path| path.join("."))
    }

    /// Unless the source logs whole rows, the row before a delete has only the message's key.
    fn deleted_row<'a>(&self, before: Data<'a>, key: &Data<'a>) -> Outcome<Data<'a>> {
        if let Some(name) = self.unknown_field(&key.value, &before.value) {
            return Err(format!(
                "it is a delete that does not give the field {name} of primary_key. {OTHER_KEY}"
            ));
        }
        let is_in_key = |path: &FieldPath| find(&key.value, path).is_some();
        Ok(match self.configured.iter().all(is_in_key) {
            true => key.clone(),
            false => before,
        })
    }

    fn warn_of_other_key(&self, record: &SinkRecord, before: &Value) {
        let is_update = matches!(record.value.value.get("op"), Some(Value::Text(op)) if op == "u");
        if is_update && let Some(name) = self.unknown_field(&record.key.value, before) {
            self.warn_once(record, || {
                format!(
                    "Debezium's updates do not give the earlier value of {name}, which is in \
                     primary_key, so one that changes it leaves the old row in the table. \
                     {OTHER_KEY}."
                )
            });
        }
    }

    /// A tombstone's key stands for the one field of `primary_key`, which is wrong if they differ.
    fn warn_of_other_value(&self, record: &SinkRecord) {
        if let [path] = &self.configured[..]
            && self.deletes_on_tombstone
            && !matches!(record.key.value, Value::Struct(_) | Value::Null)
            && find(&record.value.value, path).is_some_and(|own| !is_same(own, &record.key.value))
        {
            self.warn_once(record, || {
                format!(
                    "a message's key is not the value of {}, its primary_key, so a tombstone would \
                     delete the wrong row or none. Set a key.converter that reads the key's \
                     fields, or behavior.on.null.values to ignore.",
                    path.join(".")
                )
            });
        }
    }

    fn warn_once(&self, record: &SinkRecord, text: impl FnOnce() -> String) {
        self.warning.call_once(|| {
            warn!("Topic {}: {}", record.topic, text());
        });
    }

    /// A table's rows are found by their own columns, so the row must have all of the key.
    fn add_key(
        &self,
        record: &mut SinkRecord,
        has_columns: bool,
        known: &mut KnownSchemas,
    ) -> Outcome<()> {
        let SinkRecord {
            key, value: row, ..
        } = record;
        let mut lacking: Vec<(&str, &Value)> = Vec::new();
        for name in self.key_fields(&key.value) {
            let own = key.value.get(name).unwrap_or(&Value::Null);
            match row.value.get(name) {
                Some(given) if is_same(given, own) => {}
                None => lacking.push((name, own)),
                Some(_) => {
                    return Err(format!(
                        "its key and its value differ in the field {name}, and a table has one \
                         column for both. Rename one with a transform, or set primary_key"
                    ));
                }
            }
        }
        let is_whole_key =
            self.configured.len() == 1 && !matches!(key.value, Value::Struct(_) | Value::Null);
        for path in &self.configured {
            let is_added = |name: &String| has_columns && kafka_columns::NAMES.contains(&&**name);
            if find(&row.value, path).is_some() || path.first().is_some_and(is_added) {
                continue;
            }
            let is_outermost = |(name, _): &&Member| {
                row.value.get(name).is_none()
                    && (path.starts_with(&[name.to_string()]) || *name == path.join("."))
            };
            let found = match (&key.value, &path[..]) {
                (Value::Struct(members), _) if find(&key.value, path).is_some() => members
                    .iter()
                    .find(is_outermost)
                    .map(|(name, value)| (&**name, value)),
                // A key that is one value stands for the one field, if the message has nothing
                // else.
                (whole, [name])
                    if is_whole_key && row.value.is_null() && !is_unread(whole, name) =>
                {
                    Some((&**name, whole))
                }
                _ => None,
            };
            let found = found.ok_or_else(|| {
                format!(
                    "neither its value nor its key has the field {} of primary_key. Correct that \
                     setting, or set a key.converter that reads the key's fields",
                    path.join(".")
                )
            })?;
            if lacking.iter().all(|(name, _)| *name != found.0) {
                lacking.push(found);
            }
        }
        if !lacking.is_empty() || row.value.is_null() {
            extend(row, key.schema.as_ref(), &lacking, known);
        }
        Ok(())
    }
}

/// The field at `path`, which is null if one around it is. Steps may together be one name with
/// dots.
fn find<'a, 'b>(parent: &'b Value<'a>, path: &[String]) -> Option<&'b Value<'a>> {
    let inside = |child: &'b Value<'a>, rest: &[String]| match child {
        _ if rest.is_empty() || child.is_null() => Some(child),
        Value::Branch(_, inner) => find(inner, rest),
        _ => find(child, rest),
    };
    let (first, rest) = path.split_first()?;
    let dotted = |count| inside(parent.get(&path[..count].join("."))?, &path[count..]);
    let own = parent.get(first).and_then(|child| inside(child, rest));
    own.or_else(|| (2..=path.len()).find_map(dotted))
}

/// Whether a key is JSON with the field `name`, which its converter has left as text.
fn is_unread(key: &Value, name: &str) -> bool {
    let text = match key {
        Value::Text(text) => text.as_bytes(),
        Value::Bytes(bytes) => bytes,
        _ => return false,
    };
    serde_json::from_slice(text).is_ok_and(|key: serde_json::Value| key.get(name).is_some())
}

fn is_marked_deleted(row: &Value) -> bool {
    let is_flagged = match row.get("__deleted") {
        Some(Value::Bool(flag)) => *flag,
        Some(Value::Text(text)) => text.eq_ignore_ascii_case("true"),
        _ => false,
    };
    is_flagged
        || row
            .get("_ab_cdc_deleted_at")
            .is_some_and(|time| !time.is_null())
}

/// A key and a value may have different converters, and so different forms of one number.
fn is_same(one: &Value, other: &Value) -> bool {
    fn text<'a>(value: &'a Value) -> Option<Cow<'a, str>> {
        match value {
            Value::Int(number) => Some(number.to_string().into()),
            Value::Number(text) | Value::Text(text) => Some(Cow::Borrowed(text)),
            _ => None,
        }
    }
    one == other || text(one).is_some_and(|one| Some(one) == text(other))
}
