//! Decodes the registry's Protobuf messages.
//!
//! The text is compiled once into a plan of every message type. A type's schema is unfolded from
//! the plan when its first message arrives, and the reader walks the wire format beside both.

mod bundled;
mod column;
mod compile;
mod decoder;
mod field_meta;
mod options;
mod plan;
mod planner;
mod reader;
mod scalar;
#[cfg(test)]
mod tests;
mod unfold;
mod well_known;
mod wire;

pub use decoder::ProtobufDecoder;
pub use options::ProtobufOptions;
