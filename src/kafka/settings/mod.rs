//! The settings of `consume`: Kafka's under Kafka's names, and beside them any of `write`.

mod client;
mod file;
mod flat;
mod parse;
mod providers;
mod sasl;
#[cfg(test)]
mod tests;
mod tls;
mod values;

pub use client::FirstOffset;
pub use file::SettingsFile;
pub use parse::{CommitSettings, ConsumeConfig, Delivery, Subscription};
pub use sasl::{OAuthClient, TokenSource};
pub use values::{Converter, DeadLetterTopic, OnBadRecord, OnTombstone, ValueSettings};
