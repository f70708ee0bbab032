//! Debezium's ExtractNewRecordState: replaces a change event with its row.

mod added;
mod deletes;

use std::sync::Arc;

use self::added::Added;
use self::deletes::OnDelete;
use super::memo::StepMemo;
use super::options::Options;
use super::structs;
use crate::connect::outcome::Outcome;
use crate::connect::record::{Data, SinkRecord};
use crate::connect::schema::{Field, Kind, Schema};
use crate::connect::value::Value;

const DELETED: &str = "__deleted";

pub struct NewRecordState {
    on_delete: OnDelete,
    keeps_tombstones: bool,
    fields: Vec<Added>,
    headers: Vec<Added>,
    topic_field: Option<String>,
}

impl NewRecordState {
    pub fn new(options: &mut Options) -> Outcome<Self> {
        if options.non_empty("drop.fields.header.name").is_some() {
            let problem = "is not supported. Remove it, and drop fields with ReplaceField";
            return Err(options.says("drop.fields.header.name", problem));
        }
        // These two do nothing without the header's name.
        options.flag("drop.fields.from.key")?;
        options.flag("drop.fields.keep.schema.compatible")?;
        let (on_delete, keeps_tombstones) = deletes::read(options)?;
        Ok(Self {
            on_delete,
            keeps_tombstones,
            fields: Added::list(options, "add.fields")?,
            headers: Added::list(options, "add.headers")?,
            topic_field: options.non_empty("route.by.field"),
        })
    }

    pub fn adds_headers(&self) -> bool {
        !self.headers.is_empty()
    }

    pub fn routes(&self) -> bool {
        self.topic_field.is_some()
    }

    /// Returns whether the record is kept.
    pub fn apply<'a>(&'a self, record: &mut SinkRecord<'a>, memo: &mut StepMemo) -> Outcome<bool> {
        let Data { schema, value } = &record.value;
        if value.is_null() {
            for header in self.headers.iter().filter(|header| header.is_operation()) {
                record
                    .headers
                    .push((header.name.as_bytes().into(), Some(b"d".into())));
            }
            return Ok(self.keeps_tombstones);
        }
        if !is_envelope(&record.value) {
            return Ok(true);
        }
        let row = |side| Some((side, value.get(side).filter(|row| !row.is_null())?));
        // A truncation has no row.
        let Some((side, row)) = row("after").or_else(|| row("before")) else {
            return Ok(false);
        };
        let is_delete = side == "before";
        if is_delete && self.on_delete == OnDelete::Drop {
            return Ok(false);
        }
        if let Some(name) = &self.topic_field {
            match row.get(name) {
                Some(Value::Text(topic)) => record.topic = topic.clone(),
                Some(Value::Null) => {}
                None if schema.is_none() => {}
                _ => return Err(format!("finds no text field {name} to route by")),
            }
        }
        for header in &self.headers {
            if let Some(value) = header.value(schema.as_deref(), value) {
                record
                    .headers
                    .push((header.name.as_bytes().into(), added::header_bytes(value)?));
            }
        }
        let envelope = std::mem::take(&mut record.value);
        record.value = match self.on_delete {
            OnDelete::Tombstone if is_delete => Data::default(),
            OnDelete::Null if is_delete => null_row(envelope.schema.as_ref(), memo)?,
            _ => self.row(envelope, side, memo)?,
        };
        Ok(true)
    }

    fn row<'a>(
        &'a self,
        envelope: Data<'a>,
        side: &'static str,
        memo: &mut StepMemo,
    ) -> Outcome<Data<'a>> {
        let input = envelope.schema.as_deref();
        let output = envelope
            .schema
            .as_ref()
            .map(|input| memo.schema(input, side, || self.row_schema(input, side)));
        let schema = output.transpose()?;
        let copy =
            |added: &'a Added| Some((&added.name, added.value(input, &envelope.value)?.clone()));
        let copies: Vec<_> = self.fields.iter().filter_map(copy).collect();
        let mut parts = structs::members(input, envelope.value)?.into_iter();
        let row = parts.find(|(name, _)| name == side).unwrap_or_default().1;
        let row_schema = input.and_then(|input| Some(&**structs::child(input, side)?));
        let mut members = structs::members(row_schema, row)?;
        if self.on_delete == OnDelete::Rewrite {
            let flag = if side == "before" { "true" } else { "false" };
            structs::put(&mut members, DELETED, Value::Text(flag.into()));
        }
        for (name, value) in copies {
            structs::put(&mut members, name, value);
        }
        Ok(Data {
            schema,
            value: Value::Struct(members),
        })
    }

    fn row_schema(&self, envelope: &Schema, side: &str) -> Outcome<Schema> {
        let row = side_schema(envelope, side)?;
        let mut fields =
            structs::fields(row).map_err(|problem| format!("{problem} in the field {side}"))?;
        if self.on_delete == OnDelete::Rewrite {
            fields.push(Field::new(DELETED, Schema::optional(Kind::String)));
        }
        for added in &self.fields {
            fields.extend(added.field(envelope)?);
        }
        structs::rebuilt(row, fields)
    }
}

fn side_schema<'s>(envelope: &'s Schema, side: &str) -> Outcome<&'s Arc<Schema>> {
    structs::child(envelope, side).ok_or_else(|| format!("finds no field {side} in the schema"))
}

fn null_row<'a>(envelope: Option<&Arc<Schema>>, memo: &mut StepMemo) -> Outcome<Data<'a>> {
    let schema = envelope.map(|envelope| {
        memo.schema(envelope, "null", || {
            Ok(Schema::clone(side_schema(envelope, "before")?))
        })
    });
    Ok(Data {
        schema: schema.transpose()?,
        value: Value::Null,
    })
}

/// A plain event has no name to tell it by, so it must have the shape of one.
fn is_envelope(Data { schema, value }: &Data) -> bool {
    let rows = [value.get("before"), value.get("after")];
    let has_rows = rows.iter().any(Option::is_some);
    if let Some(schema) = schema {
        let name = schema.name.as_deref().unwrap_or_default();
        return has_rows && name.ends_with(".Envelope");
    }
    let is_row = |row: &&Value| matches!(row, Value::Null | Value::Struct(_));
    let is_change = |op: &str| matches!(op, "c" | "r" | "u" | "d" | "t");
    has_rows
        && rows.iter().flatten().all(is_row)
        && matches!(value.get("op"), Some(Value::Text(op)) if is_change(op))
}
