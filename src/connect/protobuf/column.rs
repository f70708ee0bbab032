//! Follows a value's way down its schema, to tell where [`Kind::Any`] begins.

use crate::connect::logical::Logical;
use crate::connect::schema::{Kind, Schema};
use crate::connect::value::Value;

/// The schema of the value at hand. There is none at or under [`Kind::Any`].
#[derive(Clone, Copy)]
pub struct Column<'s>(Option<&'s Schema>);

impl<'s> Column<'s> {
    pub fn of(schema: &'s Schema) -> Self {
        Self(Some(schema).filter(|schema| !matches!(schema.kind, Kind::Any)))
    }

    /// A field of the message that this column holds. The message may be a wrapper or the entry of
    /// a map, which have no struct of their own.
    pub fn member(self, place: usize) -> Self {
        match self.0.map(|schema| &schema.kind) {
            Some(Kind::Struct(fields)) if place < fields.len() => Self::of(&fields[place].schema),
            Some(Kind::Map { keys, values }) => Self::of(if place == 0 { keys } else { values }),
            _ => self,
        }
    }

    /// An item of a list, or an entry of a map.
    pub fn item(self) -> Self {
        match self.0.map(|schema| &schema.kind) {
            Some(Kind::Array(items)) => Self::of(items),
            _ => self,
        }
    }

    /// A value that has no schema carries its own logical type.
    #[inline]
    pub fn describe<'a>(self, value: Value<'a>, logical: Option<Logical>) -> Value<'a> {
        match (logical, self.0) {
            (Some(logical), None) => Value::Logical(logical, Box::new(value)),
            _ => value,
        }
    }
}
