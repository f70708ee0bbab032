//! Writes a value under the schema that it was decoded with, or projected onto.

use super::nodes::{NodeId, Shape, WriterSchema};
use crate::connect::decoder::{Dialect, Notes};
use crate::connect::logical::Logical;
use crate::connect::times::Time;
use crate::connect::value::Value;
use crate::value::{Finding, Path, wire};

impl WriterSchema {
    /// `None` if the value does not fit, and `out` then ends in a part of it.
    pub fn encode(
        &self,
        value: &Value,
        dialect: Dialect,
        notes: &mut Notes,
        out: &mut Vec<u8>,
    ) -> Option<()> {
        let mut encoder = Encoder {
            schema: self,
            dialect,
            notes,
        };
        encoder.push(self.root, value, &Path::Root, out)
    }
}

struct Encoder<'a> {
    schema: &'a WriterSchema,
    dialect: Dialect,
    notes: &'a mut Notes,
}

impl Encoder<'_> {
    /// Readers fail on an infinite time, if the file's schema says that it is a time.
    fn finite(&mut self, logical: Option<Logical>, count: i64, path: &Path) -> i64 {
        let is_kept =
            |logical: &Logical| self.dialect == Dialect::Own || logical.connect_name().is_some();
        let Some(logical) = logical.filter(is_kept) else {
            return count;
        };
        let finite = match (logical, Time::read(logical, &Value::Int(count))) {
            (_, Some((Time::Date(days), true))) => days.into(),
            (
                Logical::Time(unit) | Logical::Timestamp { unit, .. },
                Some((Time::OfDay(nanos) | Time::Stamp { nanos, .. }, true)),
            ) => nanos.div_euclid(unit.nanos()),
            _ => return count,
        };
        // A count of nanoseconds cannot reach the year 9999, and so is readable as it is.
        let Ok(finite) = finite.try_into() else {
            return count;
        };
        self.notes.add(Finding::Clamped, path);
        finite
    }

    fn push(&mut self, id: NodeId, value: &Value, path: &Path, out: &mut Vec<u8>) -> Option<()> {
        let node = &self.schema.nodes[id];
        match (&node.shape, value) {
            (Shape::Union(union), Value::Null) => wire::push_long(union.null? as i64, out),
            (Shape::Union(union), value) => {
                let (branch, value) = match value {
                    Value::Branch(branch, value) => (*branch, &**value),
                    value => (0, value),
                };
                wire::push_long(union.tag_of(branch) as i64, out);
                self.push(*union.branches.get(branch)?, value, path, out)?;
            }
            (_, Value::Logical(_, value)) => self.push(id, value, path, out)?,
            (Shape::Null, Value::Null) => {}
            (Shape::Boolean, Value::Bool(flag)) => out.push((*flag).into()),
            (Shape::Int, &Value::Int(number)) => {
                let number = self.finite(node.logical, number, path);
                wire::push_long(i32::try_from(number).ok()?.into(), out)
            }
            (Shape::Long, &Value::Int(number)) => {
                wire::push_long(self.finite(node.logical, number, path), out)
            }
            (Shape::Float, Value::Float(number)) => out.extend_from_slice(&number.to_le_bytes()),
            (Shape::Double, Value::Double(number)) => out.extend_from_slice(&number.to_le_bytes()),
            (Shape::Bytes, Value::Bytes(bytes)) => wire::push_bytes(bytes, out),
            (Shape::Fixed(size), Value::Bytes(bytes)) if bytes.len() == *size => {
                out.extend_from_slice(bytes)
            }
            (Shape::String, Value::Text(text)) => wire::push_bytes(text.as_bytes(), out),
            (Shape::Enum(symbols), Value::Text(text)) => wire::push_long(
                symbols.iter().position(|symbol| symbol == text)? as i64,
                out,
            ),
            (Shape::Array(node), Value::Array(items)) => {
                wire::start_block(items.len(), out);
                for (index, item) in items.iter().enumerate() {
                    self.push(*node, item, &Path::Index(path, index), out)?;
                }
                out.push(0);
            }
            (Shape::Map(node), Value::Map(entries)) => {
                wire::start_block(entries.len(), out);
                for (index, (key, value)) in entries.iter().enumerate() {
                    let Value::Text(key) = key else { return None };
                    wire::push_bytes(key.as_bytes(), out);
                    self.push(*node, value, &Path::Index(path, index), out)?;
                }
                out.push(0);
            }
            (Shape::Record(fields), Value::Struct(members)) if fields.len() == members.len() => {
                for (field, (name, value)) in fields.iter().zip(members) {
                    let value = Some(value).filter(|_| *name == field.name)?;
                    self.push(field.node, value, &Path::Field(path, name), out)?;
                }
            }
            _ => return None,
        }
        Some(())
    }
}
