//! Decodes the registry's JSON Schema messages.
//!
//! The schema is compiled once into a tree of shapes. This is no validator: only a value that its
//! column cannot hold is an error, and other keywords count only in choosing a union's branch.

mod compile;
mod conjunction;
mod decoder;
mod fit;
mod reader;
mod references;
mod scalar;
mod shape;
#[cfg(test)]
mod tests;
mod union;

pub use decoder::JsonSchemaDecoder;
