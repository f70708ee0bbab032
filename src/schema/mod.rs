//! The type tree that Avro and Parquet share, and the two ways to get one.

pub mod avro;
mod column_types;
mod declared;
mod json_schema;
pub mod names;
mod stream;
pub mod supplied;
#[cfg(test)]
mod tests;
mod types;
mod union;

pub use column_types::{ColumnType, Retyper};
pub use stream::{Declaration, StreamSchema};
pub use types::{
    Field, JsonShape, KeyIndex, MAX_PRECISION, Plain, RecordType, Slot, Source, Type, Unit,
};
pub use union::{Style, Target};
