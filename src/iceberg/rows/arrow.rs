//! Reads what any writer has put in a table's files. Columns are found by their ids.

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type,
    Time64MicrosecondType, TimestampMicrosecondType, TimestampMillisecondType,
    TimestampNanosecondType,
};
use arrow_array::{
    Array, BinaryArray, BooleanArray, FixedSizeBinaryArray, StringArray, StructArray,
};
use arrow_schema::{DataType, Fields, TimeUnit};
use iceberg::spec::{NestedField, NestedFieldRef, PrimitiveType, StructType, Type as TableType};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;

use super::scalar::Scalar;
use crate::error::{Error, Result};
use crate::schema::Type;
use crate::value::wire;

/// One batch of a primitive column.
pub struct ScalarColumn<'a> {
    cells: Cells<'a>,
    /// The column and the structs around it, where they have a null.
    nullable: Vec<&'a dyn Array>,
}

enum Cells<'a> {
    /// The file is older than the column.
    Missing,
    Flags(&'a BooleanArray),
    Ints(&'a [i32]),
    Longs(&'a [i64]),
    Millis(&'a [i64]),
    Nanos(&'a [i64]),
    Floats(&'a [f32]),
    Doubles(&'a [f64]),
    Decimals(&'a [i128]),
    Texts(&'a StringArray),
    Binaries(&'a BinaryArray),
    Fixed(&'a FixedSizeBinaryArray),
}

/// One batch of any column, to be written in the row form.
pub enum RowSource<'a> {
    Missing,
    Scalar(ScalarColumn<'a>, &'a PrimitiveType),
    Struct(&'a dyn Array, Vec<RowSource<'a>>),
    /// A list, or with keys a map. The offsets say which items each row has.
    Repeated(
        &'a dyn Array,
        &'a [i32],
        Option<ScalarColumn<'a>>,
        Box<RowSource<'a>>,
    ),
}

/// A file that was imported into its table may have names and no ids.
fn place_in(fields: &Fields, column: &NestedField) -> Option<usize> {
    let id = column.id.to_string();
    fields.iter().position(
        |field| match field.metadata().get(PARQUET_FIELD_ID_META_KEY) {
            Some(own) => *own == id,
            None => *field.name() == column.name,
        },
    )
}

fn unreadable(array: &dyn Array, column: &NestedField) -> Error {
    Error::system(format!(
        "it stores the column {} as {}, which cannot be read as {}. Have another engine rewrite \
         it.",
        column.name,
        array.data_type(),
        column.field_type
    ))
}

impl<'a> ScalarColumn<'a> {
    /// `chain` leads from the top of the table to the column. If it is empty, every value is null.
    pub fn find(batch: &'a StructArray, chain: &[NestedFieldRef]) -> Result<Self> {
        let missing = Self {
            cells: Cells::Missing,
            nullable: Vec::new(),
        };
        let (mut array, mut around): (&dyn Array, Vec<&dyn Array>) = (batch, Vec::new());
        for column in chain {
            let parent = array
                .as_struct_opt()
                .ok_or_else(|| unreadable(array, column))?;
            let Some(place) = place_in(parent.fields(), column) else {
                return Ok(missing);
            };
            around.extend(Some(array).filter(|array| array.null_count() > 0));
            array = parent.column(place).as_ref();
        }
        let Some(column) = chain.last() else {
            return Ok(missing);
        };
        let mut found = Self::new(array, column)?;
        found.nullable.extend(around);
        Ok(found)
    }

    fn new(array: &'a dyn Array, column: &NestedField) -> Result<Self> {
        use PrimitiveType as Own;
        let cells = match (array.data_type(), column.field_type.as_primitive_type()) {
            (DataType::Null, _) => Cells::Missing,
            (DataType::Boolean, Some(Own::Boolean)) => Cells::Flags(array.as_boolean()),
            (DataType::Int32, Some(Own::Int | Own::Long)) => {
                Cells::Ints(array.as_primitive::<Int32Type>().values())
            }
            (DataType::Date32, Some(Own::Date)) => {
                Cells::Ints(array.as_primitive::<Date32Type>().values())
            }
            (DataType::Int64, Some(Own::Long)) => {
                Cells::Longs(array.as_primitive::<Int64Type>().values())
            }
            (DataType::Time64(TimeUnit::Microsecond), Some(Own::Time)) => {
                Cells::Longs(array.as_primitive::<Time64MicrosecondType>().values())
            }
            (DataType::Timestamp(unit, _), Some(Own::Timestamp | Own::Timestamptz)) => match unit {
                TimeUnit::Microsecond => {
                    Cells::Longs(array.as_primitive::<TimestampMicrosecondType>().values())
                }
                TimeUnit::Millisecond => {
                    Cells::Millis(array.as_primitive::<TimestampMillisecondType>().values())
                }
                TimeUnit::Nanosecond => {
                    Cells::Nanos(array.as_primitive::<TimestampNanosecondType>().values())
                }
                TimeUnit::Second => return Err(unreadable(array, column)),
            },
            (DataType::Float32, Some(Own::Float | Own::Double)) => {
                Cells::Floats(array.as_primitive::<Float32Type>().values())
            }
            (DataType::Float64, Some(Own::Double)) => {
                Cells::Doubles(array.as_primitive::<Float64Type>().values())
            }
            (&DataType::Decimal128(_, stored), Some(&Own::Decimal { scale, .. }))
                if i64::from(stored) == i64::from(scale) =>
            {
                Cells::Decimals(array.as_primitive::<Decimal128Type>().values())
            }
            (DataType::Utf8, Some(Own::String | Own::Binary)) => Cells::Texts(array.as_string()),
            (DataType::Binary, Some(Own::String | Own::Binary)) => {
                Cells::Binaries(array.as_binary())
            }
            (&DataType::FixedSizeBinary(stored), Some(&Own::Fixed(size)))
                if stored as u64 == size =>
            {
                Cells::Fixed(array.as_fixed_size_binary())
            }
            _ => return Err(unreadable(array, column)),
        };
        let nullable = Some(array)
            .filter(|array| array.null_count() > 0)
            .into_iter()
            .collect();
        Ok(Self { cells, nullable })
    }

    #[inline]
    pub fn get(&self, row: usize) -> Scalar<'a> {
        if self.nullable.iter().any(|array| array.is_null(row)) {
            return Scalar::Null;
        }
        match self.cells {
            Cells::Missing => Scalar::Null,
            Cells::Flags(flags) => Scalar::Int(flags.value(row).into()),
            Cells::Ints(numbers) => Scalar::Int(numbers[row].into()),
            Cells::Longs(numbers) => Scalar::Int(numbers[row]),
            Cells::Millis(counts) => Scalar::Int(counts[row].saturating_mul(1000)),
            Cells::Nanos(counts) => Scalar::Int(counts[row].div_euclid(1000)),
            Cells::Floats(numbers) => Scalar::Float(numbers[row].into()),
            Cells::Doubles(numbers) => Scalar::Float(numbers[row]),
            Cells::Decimals(numbers) => Scalar::Decimal(numbers[row]),
            Cells::Texts(texts) => Scalar::Bytes(texts.value(row).as_bytes()),
            Cells::Binaries(values) => Scalar::Bytes(values.value(row)),
            Cells::Fixed(values) => Scalar::Bytes(values.value(row)),
        }
    }
}

impl<'a> RowSource<'a> {
    /// One for each of `columns`.
    pub fn members(parent: &'a StructArray, columns: &'a StructType) -> Result<Vec<Self>> {
        let source = |column: &'a NestedFieldRef| match place_in(parent.fields(), column) {
            Some(place) => Self::new(parent.column(place).as_ref(), column),
            None => Ok(Self::Missing),
        };
        columns.fields().iter().map(source).collect()
    }

    fn new(array: &'a dyn Array, column: &'a NestedField) -> Result<Self> {
        Ok(match (&*column.field_type, array.data_type()) {
            (TableType::Primitive(kind), _) => {
                Self::Scalar(ScalarColumn::new(array, column)?, kind)
            }
            (TableType::Struct(members), DataType::Struct(_)) => {
                Self::Struct(array, Self::members(array.as_struct(), members)?)
            }
            (TableType::List(list), DataType::List(_)) => {
                let lists = array.as_list::<i32>();
                let items = Self::new(lists.values().as_ref(), &list.element_field)?;
                Self::Repeated(array, lists.value_offsets(), None, Box::new(items))
            }
            (TableType::Map(map), DataType::Map(..)) => {
                let maps = array.as_map();
                let keys = ScalarColumn::new(maps.keys().as_ref(), &map.key_field)?;
                let values = Self::new(maps.values().as_ref(), &map.value_field)?;
                Self::Repeated(array, maps.value_offsets(), Some(keys), Box::new(values))
            }
            _ => return Err(unreadable(array, column)),
        })
    }

    /// Appends a value as a slot that may be null has it.
    pub fn push(&self, row: usize, out: &mut Vec<u8>) {
        match self {
            Self::Missing => out.push(0),
            Self::Struct(array, _) | Self::Repeated(array, ..) if array.is_null(row) => out.push(0),
            Self::Scalar(column, kind) => match column.get(row) {
                Scalar::Null => out.push(0),
                value => {
                    out.push(wire::PRESENT);
                    push_scalar(value, kind, out);
                }
            },
            Self::Struct(_, members) => {
                out.push(wire::PRESENT);
                members.iter().for_each(|member| member.push(row, out));
            }
            Self::Repeated(_, offsets, keys, items) => {
                let range = offsets[row] as usize..offsets[row + 1] as usize;
                out.push(wire::PRESENT);
                wire::start_block(range.len(), out);
                for item in range {
                    if let Some(keys) = keys {
                        push_scalar(keys.get(item), &PrimitiveType::String, out);
                    }
                    items.push(item, out);
                }
                out.push(0);
            }
        }
    }
}

fn push_scalar(value: Scalar, kind: &PrimitiveType, out: &mut Vec<u8>) {
    match (value, kind) {
        (Scalar::Int(flag), PrimitiveType::Boolean) => out.push(flag as u8),
        (Scalar::Int(number), _) => wire::push_long(number, out),
        (Scalar::Float(number), PrimitiveType::Float) => {
            out.extend_from_slice(&(number as f32).to_le_bytes())
        }
        (Scalar::Float(number), _) => out.extend_from_slice(&number.to_le_bytes()),
        (Scalar::Decimal(unscaled), &PrimitiveType::Decimal { precision, .. }) => {
            let bytes = unscaled.to_be_bytes();
            out.extend_from_slice(
                &bytes[bytes.len().saturating_sub(Type::decimal_size(precision))..],
            );
        }
        (Scalar::Bytes(bytes), PrimitiveType::Fixed(_)) => out.extend_from_slice(bytes),
        (Scalar::Bytes(bytes), _) => wire::push_bytes(bytes, out),
        // Only a map's key gets here, and that is never null.
        (Scalar::Null | Scalar::Decimal(_), _) => out.push(0),
    }
}
