//! The columns that a schema gets in Avro and Parquet, and a value as a row of them.

mod row;
mod slots;

pub use row::RowWriter;
pub use slots::ColumnRules;
