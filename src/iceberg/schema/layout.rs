//! Where a table's columns are in a row, and in a file.

use foldhash::HashMap;
use iceberg::spec::{NestedField, NestedFieldRef, Schema, StructType, Type as TableType};

use super::types::type_of;
use crate::format::FieldIds;
use crate::schema::{Field, Slot, Type};

/// A column of single values in a row: one that is in no list or map.
#[derive(Debug, Clone)]
pub struct Leaf {
    /// Its place among the row's fields, and then among each struct's.
    pub places: Vec<usize>,
    /// The keys that lead to it in a record.
    pub keys: Vec<String>,
}

/// The ids of `fields`, which have been fitted to `columns`, in the order of [`FieldIds::all`].
pub fn push_ids(fields: &[Field], columns: &StructType, ids: &mut Vec<i32>) {
    for field in fields {
        if let Some(column) = column_of(field, columns) {
            push_slot_ids(&field.slot, column, ids);
        }
    }
}

fn column_of<'a>(field: &Field, columns: &'a StructType) -> Option<&'a NestedFieldRef> {
    columns
        .field_by_name(&field.column)
        .filter(|_| !field.slot.options.is_empty())
}

fn push_slot_ids(slot: &Slot, column: &NestedField, ids: &mut Vec<i32>) {
    ids.push(column.id);
    match (&slot.options[..], &*column.field_type) {
        ([Type::Record(record)], TableType::Struct(members)) => {
            push_ids(&record.fields, members, ids)
        }
        ([Type::Array(items)], TableType::List(list)) => {
            push_slot_ids(items, &list.element_field, ids)
        }
        ([Type::Map(values)], TableType::Map(map)) => {
            ids.push(map.key_field.id);
            push_slot_ids(values, &map.value_field, ids);
        }
        _ => {}
    }
}

/// The leaves of `fields` that have one of the `wanted` ids.
pub fn leaves<'a>(
    fields: impl Iterator<Item = &'a Field> + Clone,
    schema: &Schema,
    wanted: &[i32],
) -> HashMap<i32, Leaf> {
    let find = |id: i32| {
        let mut leaf = Leaf {
            places: Vec::new(),
            keys: Vec::new(),
        };
        let mut level: Vec<&Field> = fields.clone().collect();
        for column in chain_to(schema, id)? {
            let is_its =
                |field: &&Field| field.column == column.name && !field.slot.options.is_empty();
            let place = level.iter().position(is_its)?;
            leaf.places.push(place);
            leaf.keys.push(level[place].key.clone());
            if let [Type::Record(record)] = &level[place].slot.options[..] {
                level = record.fields.iter().collect();
            }
        }
        Some((id, leaf))
    };
    wanted.iter().copied().filter_map(find).collect()
}

/// The columns from the top of the table down to a primitive one that is in no list or map.
pub fn chain_to(schema: &Schema, id: i32) -> Option<Vec<NestedFieldRef>> {
    fn search(columns: &StructType, id: i32) -> Option<Vec<NestedFieldRef>> {
        columns.fields().iter().find_map(|column| {
            let mut chain = match &*column.field_type {
                TableType::Primitive(_) if column.id == id => Vec::new(),
                TableType::Struct(members) => search(members, id)?,
                _ => return None,
            };
            chain.insert(0, column.clone());
            Some(chain)
        })
    }
    search(schema.as_struct(), id)
}

/// The fields that write all of a table's columns. An error is a column that cannot be written.
pub fn all_columns(schema: &Schema) -> Result<(Vec<Field>, FieldIds), NestedFieldRef> {
    let field = |column: &NestedFieldRef| {
        let kind = type_of(column, &|member| (member.name.clone(), false))
            .ok_or_else(|| column.clone())?;
        Ok(Field::new(&column.name, Slot::nullable(vec![kind])))
    };
    let fields = schema
        .as_struct()
        .fields()
        .iter()
        .map(field)
        .collect::<Result<Vec<_>, NestedFieldRef>>()?;
    let mut ids = FieldIds::default();
    push_ids(&fields, schema.as_struct(), &mut ids.all);
    Ok((fields, ids))
}
