//! Kafka Connect's data model, and all that works on it: decoders, transforms and writers.
//! Nothing here does I/O.

pub mod avro;
mod columns;
mod decimal;
mod decoder;
pub mod envelope;
mod json;
pub mod json_schema;
mod logical;
mod outcome;
mod projection;
pub mod protobuf;
mod record;
mod schema;
mod times;
pub mod transforms;
mod type_names;
mod value;

pub use columns::{ColumnRules, RowWriter};
pub use decoder::{Decoder, Dialect, Notes, SchemaSource};
pub use json::{JsonStyle, JsonWriter};
pub use logical::Logical;
pub use outcome::Outcome;
pub use projection::project;
pub use record::{Data, SinkRecord};
pub use schema::{Field, Kind, Schema};
pub use times::Time;
pub use value::{Member, Value};
