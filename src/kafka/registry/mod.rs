//! Fetches schemas from Schema Registry.

mod bearer;
mod client;
mod error;
mod http;
mod nodes;
mod schema;
#[cfg(test)]
mod tests;

pub use client::RegistryClient;
pub use error::FetchError;
pub use schema::{SchemaId, SchemaType};
