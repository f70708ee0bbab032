//! Decodes the registry's Avro messages, and encodes values under their writer's schema again.

mod decode;
mod encode;
mod mapping;
mod nodes;
mod parse;
#[cfg(test)]
mod tests;
mod text;
mod transcode;

pub use decode::AvroDecoder;
pub use nodes::WriterSchema;
