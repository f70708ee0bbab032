//! Writes a value under the schema that it was decoded with, or projected onto.

use super::nodes::{NodeId, Shape, WriterSchema};
use crate::connect::value::Value;
use crate::value::wire;

impl WriterSchema {
    /// `None` if the value does not fit, and `out` then ends in a part of it.
    pub fn encode(&self, value: &Value, out: &mut Vec<u8>) -> Option<()> {
        self.push(self.root, value, out)
    }

    fn push(&self, id: NodeId, value: &Value, out: &mut Vec<u8>) -> Option<()> {
        match (&self.nodes[id].shape, value) {
            (Shape::Union(union), Value::Null) => wire::push_long(union.null? as i64, out),
            (Shape::Union(union), value) => {
                let (branch, value) = match value {
                    Value::Branch(branch, value) => (*branch, &**value),
                    value => (0, value),
                };
                wire::push_long(union.tag_of(branch) as i64, out);
                self.push(*union.branches.get(branch)?, value, out)?;
            }
            (_, Value::Logical(_, value)) => self.push(id, value, out)?,
            (Shape::Null, Value::Null) => {}
            (Shape::Boolean, Value::Bool(flag)) => out.push((*flag).into()),
            (Shape::Int, &Value::Int(number)) => {
                wire::push_long(i32::try_from(number).ok()?.into(), out)
            }
            (Shape::Long, Value::Int(number)) => wire::push_long(*number, out),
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
                items
                    .iter()
                    .try_for_each(|item| self.push(*node, item, out))?;
                out.push(0);
            }
            (Shape::Map(node), Value::Map(entries)) => {
                wire::start_block(entries.len(), out);
                for (key, value) in entries {
                    let Value::Text(key) = key else { return None };
                    wire::push_bytes(key.as_bytes(), out);
                    self.push(*node, value, out)?;
                }
                out.push(0);
            }
            (Shape::Record(fields), Value::Struct(members)) if fields.len() == members.len() => {
                for (field, (name, value)) in fields.iter().zip(members) {
                    self.push(
                        field.node,
                        Some(value).filter(|_| *name == field.name)?,
                        out,
                    )?;
                }
            }
            _ => return None,
        }
        Some(())
    }
}
