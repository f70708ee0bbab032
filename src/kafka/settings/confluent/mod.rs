//! Translates the settings of Confluent's S3 sink into ours.

mod connector;
mod folders;
mod formats;
mod rotation;
mod store;
#[cfg(test)]
mod tests;
mod translator;

pub use connector::{Confluent, is_confluent};
pub use formats::{FileKind, FileSettings};
pub use translator::Translations;
