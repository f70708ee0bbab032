//! Settles the type of a field whose column has another: the column is widened, or the values are
//! converted.

use iceberg::spec::{NestedField, PrimitiveType};

use super::evolver::{Evolver, Place};
use super::types::{describe, primitive_of, type_of, widens};
use crate::error::{Error, Result};
use crate::format::RESCUED;
use crate::schema::{Field, JsonShape, Slot, Type};

impl Evolver<'_> {
    /// A supplied schema can have unions, and decimals that are too long.
    pub(super) fn make_storable(&mut self, field: &mut Field, place: &Place) {
        fn visit(slot: &mut Slot) -> bool {
            let replacement = match &mut slot.options[..] {
                [] | [Type::Record(_)] => return false,
                [Type::Array(items) | Type::Map(items)] => return visit(items),
                [only] if primitive_of(only).is_some() => return false,
                [_] => Type::Text,
                _ => Type::Json(JsonShape::Unknown),
            };
            *slot = Slot::nullable(vec![replacement]);
            true
        }
        if visit(&mut field.slot) {
            field.default = None;
            self.converted
                .push(format!("{}{}", place.source, field.key));
        }
    }

    /// Widens the column if that is enough, and tells whether it then takes `kind` as it is.
    pub(super) fn fit_primitive(
        &mut self,
        id: i32,
        own: &mut PrimitiveType,
        kind: &Type,
        path: &str,
    ) -> bool {
        match primitive_of(kind) {
            Some(wanted) if widens(own, &wanted) => *own = wanted,
            Some(wanted) if wanted == *own => {}
            _ => return false,
        }
        let is_json = matches!(kind, Type::Json(_));
        if self.rules.pinned.contains(path) {
            if is_json {
                self.notes.json.insert(id);
            } else {
                self.notes.json.remove(&id);
            }
        }
        // Objects and arrays have the same text either way.
        is_json == self.notes.json.contains(&id)
            || matches!(kind, Type::Json(JsonShape::Object | JsonShape::Array))
    }

    /// The column keeps its type. Returns the one that its values are then written as.
    pub(super) fn convert(
        &mut self,
        column: &NestedField,
        wanted: &Type,
        path: &str,
    ) -> Result<Type> {
        let source = |column: &NestedField| {
            // No key is this, so a column that has been replaced stays null.
            let key = self
                .notes
                .source_of(column)
                .map_or_else(|| format!("\0{}", column.id), str::to_owned);
            (key, self.notes.json.contains(&column.id))
        };
        let kind = type_of(column, &source).ok_or_else(|| {
            Error::config(format!(
                "The table's column for {path} is of the type {}, which cannot be written. Rename \
                 or drop that column.",
                column.field_type
            ))
        })?;
        self.converted.push(path.to_owned());
        let is_safe = holds_all(&kind, wanted, self.rules.is_inferred);
        // A key that does not fit fails the run, so there is nothing to rescue.
        let is_lossy = !is_safe && !self.rules.key.contains(path);
        self.is_lossy |= is_lossy;
        let is_message_key = self.rules.has_message_keys
            && self.rules.key.contains(path)
            && matches!(wanted, Type::Text);
        if is_lossy || !(self.rules.is_inferred || is_message_key) {
            let effect = match is_lossy {
                true => format!(
                    "Values are converted where that takes no guess. The others are null, and are \
                     kept in {RESCUED}"
                ),
                false if is_safe => "Values are converted".to_owned(),
                false => "Values are converted, and a record whose key does not fit is refused"
                    .to_owned(),
            };
            let remedy = match self.has_anchor(column) {
                true => {
                    "A partition column's type changes only with a refresh in Airbyte, or in a new \
                     table"
                }
                false => {
                    "To change the column's type, name the type in column_types, or refresh the \
                     stream in Airbyte"
                }
            };
            self.warnings.push(format!(
                "its column {path} is {}, but the source's field is now {}. {effect}. {remedy}.",
                describe(&kind),
                describe(wanted)
            ));
        }
        Ok(kind)
    }
}

/// Whether a column that is written as `own` has room for every value of `wanted`.
fn holds_all(own: &Type, wanted: &Type, is_inferred: bool) -> bool {
    match (own, wanted) {
        (Type::Text | Type::Json(_), _) | (Type::Double, Type::Int) => true,
        // JSON does not tell 1 from 1.0, and an empty array or object says nothing of its members.
        (Type::Double, Type::Long)
        | (Type::Array(_), Type::Json(JsonShape::Array))
        | (Type::Record(_) | Type::Map(_), Type::Json(JsonShape::Object)) => is_inferred,
        _ => primitive_of(wanted)
            .zip(primitive_of(own))
            .is_some_and(|(from, to)| widens(&from, &to)),
    }
}
