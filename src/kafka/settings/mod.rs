//! The settings of `consume`: Kafka's under Kafka's names, and beside them any of `write`.

mod client;
mod confluent;
mod converters;
mod file;
mod flat;
mod limits;
mod parse;
mod providers;
mod registry;
mod sasl;
#[cfg(test)]
pub(super) mod tests;
mod tls;
mod values;

pub use client::{ClientSettings, FirstOffset};
pub use confluent::FileKind;
pub use converters::{Converter, ConverterSettings};
pub use file::SettingsFile;
pub use parse::{CommitSettings, ConsumeConfig, Delivery, Subscription};
pub use registry::{RegistryAuth, RegistryServer, RegistrySettings, Trust};
pub use sasl::{MskRole, OAuthClient, TokenSource};
pub use values::{Compatibility, DeadLetterTopic, OnBadRecord, OnTombstone, ValueSettings};
