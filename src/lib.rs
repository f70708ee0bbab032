//! An Airbyte destination that writes Avro, CSV, JSON Lines, Parquet or Iceberg tables to S3.
//!
//! The product is the binary; [`run`] is all of it. `docs/architecture.md` explains the modules.

#![deny(unsafe_code)]
// Splits, staged uploads and swaps serve only `consume`, and statistics and identities only tables.
#![cfg_attr(
    not(all(feature = "kafka", feature = "iceberg")),
    allow(dead_code, unused_imports)
)]
#![cfg_attr(
    not(test),
    warn(clippy::unwrap_used, clippy::expect_used, clippy::panic)
)]

mod airbyte;
mod commands;
mod compare;
mod config;
#[cfg(feature = "connect")]
mod connect;
mod ddl;
mod digest;
mod error;
mod format;
#[cfg(feature = "iceberg")]
mod iceberg;
mod json;
#[cfg(feature = "kafka")]
mod kafka;
mod layout;
mod pipeline;
mod schema;
mod spool;
mod store;
mod sync;
mod telemetry;
#[cfg(any(test, feature = "fuzzing"))]
#[allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]
mod testing;
mod value;

pub use commands::run;
#[cfg(feature = "fuzzing")]
pub use testing::properties;

/// Property tests draw the same cases on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}
