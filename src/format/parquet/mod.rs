//! Parquet files whose pages are encoded in parallel.
//!
//! The `parquet` crate's column writers take a whole column chunk on one thread, and cost too much
//! to set up for thousands of small files. So each block of rows is encoded as pages on its own.

mod block;
mod bounds;
mod chunk_metadata;
mod column;
mod container;
mod dictionary;
mod file;
mod footer;
mod hybrid;
mod leaf;
mod page_index;
mod pages;
mod plan;
mod schema;
mod shred;
mod size_bound;
pub mod stripe;
mod stripe_reader;
#[cfg(test)]
mod tests;
mod thrift;
mod totals;
mod turn;

pub use container::ParquetContainer;
pub use size_bound::bytes_added_to_row;
