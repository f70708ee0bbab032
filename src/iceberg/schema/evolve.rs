//! Walks a stream's fields beside a table's columns, and changes each side to fit the other.

use std::sync::Arc;

use iceberg::spec::{
    ListType, MapType, NestedField, NestedFieldRef, StructType, Type as TableType,
};

use super::evolver::{Evolver, Place, text};
use super::pairing::Pair;
use super::types::{has_text_keys, primitive_of};
use crate::error::Result;
use crate::schema::{Field, RecordType, Slot, Type};

impl Evolver<'_> {
    /// Returns a struct's new columns, and gives `fields` their names and types. New ids are given
    /// in the order of Iceberg's own, so that a catalog which numbers a new table agrees.
    pub fn fit_struct(
        &mut self,
        columns: &[NestedFieldRef],
        fields: &mut [Field],
        place: &Place,
    ) -> Result<Vec<NestedFieldRef>> {
        for field in fields.iter_mut() {
            self.make_storable(field, place);
        }
        let mut pairs = self.pair_all(columns, fields, place)?;
        for Pair {
            column,
            field,
            is_new,
        } in &mut pairs
        {
            let Some(field) = field.map(|index| &mut fields[index]) else {
                self.relax(column, &format!("{}{}", place.column, column.name));
                continue;
            };
            let inner = Place {
                source: format!("{}{}", place.source, field.key),
                column: format!("{}{}", place.column, column.name),
            };
            let conversions = self.converted.len();
            self.fit_slot(column, *is_new, &mut field.slot, &inner)?;
            field.column.clone_from(&column.name);
            if self.converted.len() > conversions {
                // It is encoded for the type that the field no longer has.
                field.default = None;
            }
        }
        Ok(pairs
            .into_iter()
            .map(|pair| Arc::new(pair.column))
            .collect())
    }

    /// Another writer's table may require a value that we do not always have.
    fn relax(&mut self, column: &mut NestedField, name: &str) {
        if std::mem::take(&mut column.required) {
            self.warnings.push(format!(
                "its column {name} was required, and is made optional, since records may lack it. \
                 An optional column cannot be an identifier field."
            ));
        }
    }

    /// A new column has no type yet. `place` is the column's own, with no dot at its end.
    fn fit_slot(
        &mut self,
        column: &mut NestedField,
        is_new: bool,
        slot: &mut Slot,
        place: &Place,
    ) -> Result<()> {
        let Some(mut kind) = slot.options.first().cloned() else {
            return Ok(());
        };
        if is_new {
            *column.field_type = self.outline(&kind);
            if matches!(kind, Type::Json(_)) {
                self.notes.json.insert(column.id);
            }
        }
        let inside = |step: &str| Place {
            source: place.source.clone(),
            column: format!("{}.{step}", place.column),
        };
        let is_fitted = match (&mut *column.field_type, &mut kind) {
            (TableType::Struct(members), Type::Record(record)) => {
                let inner = Place {
                    source: format!("{}.", place.source),
                    ..inside("")
                };
                let (mut fields, is_supplied) =
                    (std::mem::take(&mut record.fields), record.index.is_supplied);
                *members =
                    StructType::new(self.fit_struct(members.fields(), &mut fields, &inner)?);
                **record = RecordType::new(fields);
                record.index.is_supplied = is_supplied;
                true
            }
            (TableType::List(list), Type::Array(items)) => {
                self.fit_slot(
                    Arc::make_mut(&mut list.element_field),
                    is_new,
                    items,
                    &inside("element"),
                )?;
                true
            }
            (TableType::Map(map), Type::Map(values)) if has_text_keys(&map.key_field) => {
                self.fit_slot(
                    Arc::make_mut(&mut map.value_field),
                    is_new,
                    values,
                    &inside("value"),
                )?;
                true
            }
            (TableType::Primitive(own), kind) => {
                self.fit_primitive(column.id, own, kind, &place.source)
            }
            _ => false,
        };
        *slot = match is_fitted {
            true => Slot::new(vec![kind], slot.null_branch, slot.tagged),
            false => Slot::nullable(vec![self.convert(column, &kind, &place.source)?]),
        };
        if slot.null_branch.is_some() {
            self.relax(column, &place.column);
        }
        Ok(())
    }

    /// A new column's type, down to the next struct, which is still empty.
    fn outline(&mut self, kind: &Type) -> TableType {
        match kind {
            Type::Record(_) => TableType::Struct(StructType::new(Vec::new())),
            Type::Array(_) => TableType::List(ListType::new(
                NestedField::list_element(self.next_id(), text(), false).into(),
            )),
            Type::Map(_) => TableType::Map(MapType::optional(
                self.next_id(),
                text(),
                self.next_id(),
                text(),
            )),
            scalar => primitive_of(scalar).map_or_else(text, TableType::Primitive),
        }
    }
}
