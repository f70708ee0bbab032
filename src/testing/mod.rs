//! The simulations, and the properties that tests and fuzzers share.

#[cfg(all(test, feature = "connect"))]
pub mod decoding;
#[cfg(test)]
mod figures;
#[cfg(all(test, feature = "kafka"))]
pub mod http_server;
#[cfg(all(test, feature = "kafka"))]
mod kafka_simulation;
pub mod properties;
#[cfg(all(test, feature = "kafka"))]
pub mod scripted_store;
#[cfg(test)]
mod seeds;
#[cfg(test)]
mod simulation;
#[cfg(all(test, feature = "iceberg"))]
mod table_simulation;
