//! Writes a value in the row form, along the type tree that its schema has given.

use indexmap::IndexMap;

use crate::connect::decimal;
use crate::connect::decoder::{Notes, check_row_size};
use crate::connect::json::{JsonStyle, JsonWriter};
use crate::connect::logical::Logical;
use crate::connect::outcome::Outcome;
use crate::connect::schema::{Kind, Schema};
use crate::connect::times::Time;
use crate::connect::value::Value;
use crate::schema::{Field, Slot, Type, Unit};
use crate::value::{Finding, Path, ValueCounts, cut_to, wire};

pub struct RowWriter<'a> {
    pub out: &'a mut Vec<u8>,
    pub notes: &'a mut Notes,
    /// For the values that are stored as JSON text.
    pub style: JsonStyle,
    pub counts: ValueCounts,
}

#[cold]
fn unfit(path: &Path, why: &str) -> String {
    match path {
        Path::Root => format!("its value {why}"),
        _ => format!("its field {} {why}", cut_to(200, format_args!("{path}"))),
    }
}

const MISMATCH: &str = "does not fit its schema";
const OUT_OF_RANGE: &str =
    "is a time that its column cannot hold. To keep it, make the column a string in column_types";

impl RowWriter<'_> {
    /// Writes a struct's members. `fields` has their columns, and may lack some.
    pub fn members(
        &mut self,
        fields: &[Field],
        schema: &Schema,
        value: &Value,
        path: &Path,
    ) -> Outcome<()> {
        let Value::Struct(members) = value else {
            return Err(unfit(path, MISMATCH));
        };
        let has_all = fields.len() == members.len();
        let mut members = schema.fields().iter().zip(members);
        for field in fields {
            let path = Path::Field(path, &field.key);
            let member = members.find(|(member, _)| has_all || member.name == field.key);
            let (member, (_, value)) = member.ok_or_else(|| unfit(&path, MISMATCH))?;
            self.slot(&field.slot, &member.schema, value, &path)?;
        }
        Ok(())
    }

    #[inline(always)]
    pub fn slot(
        &mut self,
        slot: &Slot,
        schema: &Schema,
        value: &Value,
        path: &Path,
    ) -> Outcome<()> {
        let (option, schema, value) = match (value, &schema.kind) {
            (Value::Null, _) if slot.null_branch.is_some() => {
                self.out.push(0);
                self.counts.nulls += slot.columns;
                return Ok(());
            }
            (Value::Branch(place, value), Kind::Union(branches)) if slot.options.len() > 1 => {
                self.counts.unions += 1;
                self.counts.nulls += slot.columns;
                let branch = branches.get(*place).ok_or_else(|| unfit(path, MISMATCH))?;
                (*place, &*branch.schema, &**value)
            }
            _ => (0, schema, value),
        };
        if slot.tagged {
            wire::push_long(slot.branch_of(option) as i64, self.out);
        }
        self.counts.values += 1;
        match (&slot.options[option], value) {
            (Type::Text, Value::Text(text)) => wire::push_bytes(text.as_bytes(), self.out),
            (Type::Int | Type::Long, Value::Int(number)) => wire::push_long(*number, self.out),
            (Type::Double, Value::Double(number)) => {
                self.out.extend_from_slice(&number.to_le_bytes())
            }
            (Type::Boolean, Value::Bool(flag)) => self.out.push((*flag).into()),
            (kind, _) => return self.other(kind, schema, value, path),
        }
        Ok(())
    }

    #[inline(never)]
    fn other(&mut self, kind: &Type, schema: &Schema, value: &Value, path: &Path) -> Outcome<()> {
        match (kind, &schema.kind, value) {
            (Type::Float, _, Value::Float(number)) => {
                self.out.extend_from_slice(&number.to_le_bytes())
            }
            (Type::Bytes, _, Value::Bytes(bytes)) => wire::push_bytes(bytes, self.out),
            (Type::Fixed(size), _, Value::Bytes(bytes)) if bytes.len() == *size => {
                self.out.extend_from_slice(bytes)
            }
            (Type::Enum(symbols), _, Value::Text(text)) => {
                let place = symbols.iter().position(|symbol| symbol == text);
                wire::push_long(place.ok_or_else(|| unfit(path, MISMATCH))? as i64, self.out);
                self.counts.symbol_bytes += text.len();
            }
            (
                &Type::Decimal {
                    precision, size, ..
                },
                _,
                Value::Bytes(unscaled),
            ) => {
                wire::push_long(size as i64, self.out);
                decimal::push_sized(unscaled, precision, size, self.out).ok_or_else(|| {
                    let remedy = "To keep it, make the column a string in column_types";
                    unfit(path, &format!("has over {precision} digits. {remedy}"))
                })?;
            }
            (Type::Date | Type::Time { .. } | Type::Timestamp { .. }, _, _) => {
                self.time(kind, schema, value, path)?
            }
            (Type::Text, _, _) => {
                let text = as_text(schema, value).ok_or_else(|| unfit(path, MISMATCH))?;
                wire::push_bytes(text.map_err(|why| unfit(path, &why))?.as_bytes(), self.out);
            }
            (Type::Json(_), _, _) => {
                let mut text = Vec::new();
                let mut writer = JsonWriter {
                    style: self.style,
                    notes: self.notes,
                    out: &mut text,
                };
                writer.push(Some(schema), value, path)?;
                wire::push_bytes(&text, self.out);
            }
            (Type::Record(record), Kind::Struct(_), _) => {
                self.members(&record.fields, schema, value, path)?
            }
            (Type::Record(record), Kind::Union(branches), Value::Branch(chosen, value)) => {
                for (place, (field, branch)) in record.fields.iter().zip(branches).enumerate() {
                    let value = if place == *chosen {
                        value
                    } else {
                        &Value::Null
                    };
                    self.slot(&field.slot, &branch.schema, value, path)?;
                }
            }
            (Type::Array(slot), Kind::Array(schema), Value::Array(items)) => {
                self.start_block(items.len(), slot);
                for (index, item) in items.iter().enumerate() {
                    self.check_size(index)?;
                    self.slot(slot, schema, item, &Path::Index(path, index))?;
                }
                self.out.push(0);
            }
            (Type::Array(slot), Kind::Map { keys, values }, Value::Map(entries)) => {
                self.start_block(entries.len(), slot);
                let pair = slot
                    .options
                    .iter()
                    .flat_map(Type::slots)
                    .zip([keys, values]);
                let parts = entries.iter().flat_map(|(key, value)| [key, value]);
                let pair: Vec<_> = pair.collect();
                for (index, ((slot, schema), part)) in pair.iter().cycle().zip(parts).enumerate() {
                    self.check_size(index)?;
                    self.slot(slot, schema, part, path)?;
                }
                self.out.push(0);
            }
            (Type::Map(slot), Kind::Map { values, .. }, Value::Map(entries)) => {
                self.map(slot, values, entries, path)?
            }
            _ => return Err(unfit(path, MISMATCH)),
        }
        Ok(())
    }

    pub fn check_size(&self, index: usize) -> Outcome<()> {
        check_row_size(self.out.len() + self.counts.symbol_bytes, index)
    }

    pub fn start_block(&mut self, count: usize, items: &Slot) {
        wire::start_block(count, self.out);
        if count == 0 {
            // A map has a column for its keys too.
            self.counts.nulls += items.columns + 1;
        }
    }

    fn map(
        &mut self,
        slot: &Slot,
        schema: &Schema,
        entries: &[(Value, Value)],
        path: &Path,
    ) -> Outcome<()> {
        // Readers refuse a map with a repeated key, so the last one wins.
        let mut distinct = IndexMap::<&str, &Value, foldhash::fast::RandomState>::default();
        for (key, value) in entries {
            let Value::Text(key) = key else {
                return Err(unfit(path, "is a map with a null for a key"));
            };
            distinct.insert(key, value);
        }
        self.start_block(distinct.len(), slot);
        for (index, (key, value)) in distinct.into_iter().enumerate() {
            self.check_size(index)?;
            wire::push_bytes(key.as_bytes(), self.out);
            self.counts.values += 1;
            self.slot(slot, schema, value, &Path::Index(path, index))?;
        }
        self.out.push(0);
        Ok(())
    }

    fn time(&mut self, kind: &Type, schema: &Schema, value: &Value, path: &Path) -> Outcome<()> {
        let read = schema
            .logical
            .and_then(|logical| Time::read(logical, value));
        let (time, is_clamped) = read.ok_or_else(|| unfit(path, OUT_OF_RANGE))?;
        if is_clamped {
            self.notes.add(Finding::Clamped, path);
        }
        let count = match (time, kind) {
            // MySQL's times reach 838 hours, which readers would wrap.
            (Time::OfDay(_), _) if !time.is_in_range() => None,
            (Time::Date(days), _) => i32::try_from(days).ok().map(i64::from),
            (
                Time::OfDay(nanos) | Time::Stamp { nanos, .. },
                Type::Time { unit, .. } | Type::Timestamp { unit, .. },
            ) => {
                let step = if *unit == Unit::Millis {
                    1_000_000
                } else {
                    1000
                };
                let count = nanos.div_euclid(step);
                if count * step != nanos {
                    self.notes.add(Finding::Rounded, path);
                }
                count.try_into().ok()
            }
            _ => None,
        };
        wire::push_long(count.ok_or_else(|| unfit(path, OUT_OF_RANGE))?, self.out);
        Ok(())
    }
}

/// The logical types that have no column of their own.
fn as_text(schema: &Schema, value: &Value) -> Option<Outcome<String>> {
    let (unscaled, scale) = match (schema.logical?, value) {
        (Logical::Uuid, Value::Bytes(bytes)) => {
            return Some(Ok(uuid::Uuid::from_slice(bytes).ok()?.into()));
        }
        (Logical::Decimal { scale, .. }, Value::Bytes(unscaled)) => (&**unscaled, scale),
        _ => decimal::variable(value)?,
    };
    Some(decimal::to_text(unscaled, scale))
}
