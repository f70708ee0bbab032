//! What must hold for any input. Each `check` panics if it does not.
//!
//! The fuzz targets in `fuzz/` and the seeded tests here run the same checks, from the same seeds.

pub mod codecs;
pub mod dates;
mod file;
#[cfg(feature = "connect")]
pub mod messages;
pub mod one_pass;
mod page_index;
mod read_back;
pub mod scanner;
pub mod schemas;
mod statistics;
mod stripes;
mod survival;
pub mod templates;
#[cfg(test)]
mod tests;
