//! Airbyte's side of the engine: the catalog, messages on stdin, and messages on stdout.

mod catalog;
mod decode;
mod output;
mod stdio;

pub use catalog::{Streams, read_catalog};
pub use output::Output;
pub use stdio::Stdin;
