//! Reads Avro and Parquet files with the Apache crates, into one form.

use std::collections::BTreeMap;

use apache_avro::types::Value as Avro;
use bytes::Bytes;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field as Parquet;

use crate::schema::{Field, Slot, Type};

/// A row or a record, by column name. Nulls are left out, as Parquet has no column for the null
/// type.
pub type Columns = BTreeMap<String, Stored>;

#[derive(Debug, Clone, PartialEq)]
pub enum Stored {
    Null,
    Boolean(bool),
    /// Also days, and counts of a time's unit.
    Integer(i64),
    Number(f64),
    Text(String),
    Bytes(Vec<u8>),
    List(Vec<Stored>),
    Map(BTreeMap<String, Stored>),
    Record(Columns),
    /// The value of a slot's option.
    Option(usize, Box<Stored>),
}

/// The file's rows. Columns beyond `fields`, such as the metadata's, have no [`Stored::Option`]s.
pub fn avro(file: &Bytes, fields: &[Field]) -> Vec<Columns> {
    let row = |row: Result<Avro, _>| match row.unwrap() {
        Avro::Record(members) => avro_record(members, fields),
        other => panic!("{other:?} is no row"),
    };
    apache_avro::Reader::new(&file[..])
        .unwrap()
        .map(row)
        .collect()
}

/// Reads a Parquet file into the same form as [`avro`].
pub fn parquet(file: &Bytes, fields: &[Field]) -> Vec<Columns> {
    let reader = SerializedFileReader::new(file.clone()).unwrap();
    let rows = reader.get_row_iter(None).unwrap().with_batch_size(16);
    rows.map(|row| parquet_record(&row.unwrap(), fields))
        .collect()
}

fn slot_of<'a>(fields: &'a [Field], column: &str) -> Option<&'a Slot> {
    fields
        .iter()
        .find(|field| field.column == column)
        .map(|field| &field.slot)
}

fn fields_of(kind: Option<&Type>) -> &[Field] {
    if let Some(Type::Record(record)) = kind {
        &record.fields
    } else {
        &[]
    }
}

fn items_of(kind: Option<&Type>) -> Option<&Slot> {
    if let Some(Type::Array(items) | Type::Map(items)) = kind {
        Some(items)
    } else {
        None
    }
}

fn in_slot(
    slot: Option<&Slot>,
    option: usize,
    read: impl FnOnce(Option<&Type>) -> Stored,
) -> Stored {
    match slot {
        Some(slot) => Stored::Option(option, Box::new(read(Some(&slot.options[option])))),
        None => read(None),
    }
}

fn avro_record(members: Vec<(String, Avro)>, fields: &[Field]) -> Columns {
    let read =
        |(name, value): (String, Avro)| (name.clone(), avro_slot(value, slot_of(fields, &name)));
    members
        .into_iter()
        .map(read)
        .filter(|(_, value)| *value != Stored::Null)
        .collect()
}

fn avro_slot(value: Avro, slot: Option<&Slot>) -> Stored {
    let (branch, value) = match value {
        Avro::Union(branch, value) => (branch as usize, *value),
        value => (0, value),
    };
    if matches!(value, Avro::Null) {
        return Stored::Null;
    }
    let is_after_null = slot
        .and_then(|slot| slot.null_branch)
        .is_some_and(|null| null < branch);
    in_slot(
        slot,
        branch - usize::from(is_after_null),
        |kind| match value {
            Avro::Boolean(value) => Stored::Boolean(value),
            Avro::Int(value) | Avro::Date(value) | Avro::TimeMillis(value) => {
                Stored::Integer(value.into())
            }
            Avro::Long(value)
            | Avro::TimeMicros(value)
            | Avro::TimestampMillis(value)
            | Avro::TimestampMicros(value)
            | Avro::LocalTimestampMillis(value)
            | Avro::LocalTimestampMicros(value) => Stored::Integer(value),
            Avro::Float(value) => Stored::Number(value.into()),
            Avro::Double(value) => Stored::Number(value),
            Avro::String(text) | Avro::Enum(_, text) => Stored::Text(text),
            Avro::Uuid(id) => Stored::Text(id.to_string()),
            Avro::Bytes(bytes) | Avro::Fixed(_, bytes) => Stored::Bytes(bytes),
            Avro::Decimal(value) => Stored::Bytes(value.try_into().unwrap()),
            Avro::Array(items) => Stored::List(
                items
                    .into_iter()
                    .map(|item| avro_slot(item, items_of(kind)))
                    .collect(),
            ),
            Avro::Map(entries) => Stored::Map(
                entries
                    .into_iter()
                    .map(|(key, value)| (key, avro_slot(value, items_of(kind))))
                    .collect(),
            ),
            Avro::Record(members) => Stored::Record(avro_record(members, fields_of(kind))),
            other => panic!("{other:?} is of a type that is never written"),
        },
    )
}

fn parquet_record(row: &parquet::record::Row, fields: &[Field]) -> Columns {
    let read =
        |(name, value): (&String, _)| (name.clone(), parquet_slot(value, slot_of(fields, name)));
    row.get_column_iter()
        .map(read)
        .filter(|(_, value)| *value != Stored::Null)
        .collect()
}

fn parquet_slot(value: &Parquet, slot: Option<&Slot>) -> Stored {
    let (option, value) = match value {
        Parquet::Null => return Stored::Null,
        Parquet::Group(union) if slot.is_some_and(|slot| slot.options.len() > 1) => {
            chosen_member(union)
        }
        value => (0, value),
    };
    in_slot(slot, option, |kind| match value {
        &Parquet::Bool(value) => Stored::Boolean(value),
        &(Parquet::Int(value) | Parquet::Date(value) | Parquet::TimeMillis(value)) => {
            Stored::Integer(value.into())
        }
        &(Parquet::Long(value)
        | Parquet::TimeMicros(value)
        | Parquet::TimestampMillis(value)
        | Parquet::TimestampMicros(value)) => Stored::Integer(value),
        &Parquet::Float(value) => Stored::Number(value.into()),
        &Parquet::Double(value) => Stored::Number(value),
        Parquet::Str(text) => Stored::Text(text.clone()),
        Parquet::Bytes(bytes) => Stored::Bytes(bytes.data().to_vec()),
        Parquet::Decimal(value) => Stored::Bytes(value.data().to_vec()),
        Parquet::ListInternal(list) => Stored::List(
            list.elements()
                .iter()
                .map(|item| parquet_slot(item, items_of(kind)))
                .collect(),
        ),
        Parquet::MapInternal(map) => {
            let entry = |(key, value): &(Parquet, Parquet)| match key {
                Parquet::Str(key) => (key.clone(), parquet_slot(value, items_of(kind))),
                other => panic!("{other:?} is no key"),
            };
            Stored::Map(map.entries().iter().map(entry).collect())
        }
        Parquet::Group(row) => Stored::Record(parquet_record(row, fields_of(kind))),
        other => panic!("{other:?} is of a type that is never written"),
    })
}

/// Exactly one member of a union is set, and `type` names it.
fn chosen_member(union: &parquet::record::Row) -> (usize, &Parquet) {
    let mut columns = union.get_column_iter();
    let (_, label) = columns.next().unwrap();
    let set: Vec<_> = columns
        .enumerate()
        .filter(|(_, (_, value))| **value != Parquet::Null)
        .collect();
    let [(option, (name, value))] = set[..] else {
        panic!("{union:?} does not have one member")
    };
    assert_eq!(*label, Parquet::Str(name.clone()));
    (option, value)
}
