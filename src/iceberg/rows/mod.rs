//! Single values of a table, from the row form and from Arrow's arrays.

mod arrow;
mod picker;
mod scalar;

pub use arrow::{RowSource, ScalarColumn};
pub use picker::Picker;
pub use scalar::{KeyHasher, Scalar};
