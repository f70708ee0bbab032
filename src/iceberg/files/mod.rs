//! A table's Parquet files: reading any writer's, and describing and writing ours.

mod deletes;
mod describe;
mod reader;
mod writer;

pub use deletes::{read_positions, write_positions};
pub use describe::Description;
pub use reader::ParquetFile;
pub use writer::RowWriter;
