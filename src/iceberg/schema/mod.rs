//! Fits a stream's columns and partitions to its table's, and changes the table where it must.
//! Nothing here does I/O.

mod conversion;
mod evolve;
mod evolver;
mod inner;
mod layout;
mod notes;
mod pairing;
mod partitioning;
mod types;
mod update;

pub use inner::is_within;
pub use layout::{Leaf, all_columns, chain_to, leaves};
pub use notes::ColumnNotes;
pub use update::{Fitted, Starting, fit, new_table};
#[cfg(test)]
mod tests;
