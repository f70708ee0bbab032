//! Settings, from JSON to validated types.
//!
//! `validate` checks each setting's type, choices and bounds against `spec/spec.json`. The other
//! files read the checked values, and hold the rules that the spec cannot state.

mod access;
mod catalog;
mod environment;
mod file;
mod format;
mod objects;
mod proxy;
mod section;
mod settings;
mod spec;
mod stream;
mod table;
#[cfg(test)]
mod tests;
mod units;
mod validate;

pub use access::{Access, Addressing, Endpoint};
pub use catalog::{
    CatalogSettings, GlueSettings, Login, OAuthSettings, RestSettings, TableOptions,
};
pub use environment::{Environment, SocketSettings};
pub use file::{JsonFile, decode_text};
pub use format::{
    AvroCodec, CsvOptions, Format, JsonLayout, ParquetCodec, ParquetOptions, TextCodec,
};
pub use objects::ObjectOptions;
pub use proxy::Proxy;
pub use settings::{Config, OverwriteScope, Retries};
pub use spec::{config_schema, spec};
#[cfg(feature = "kafka")]
pub use stream::locale_named;
pub use stream::{Extractor, JointRotation, Rotation, StreamSettings, TimestampUnit};
pub use table::{FieldPath, PartitionTerm, PartitionTransform, TableSettings};
pub use units::MB;
