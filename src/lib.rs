//! An Airbyte destination that writes Avro, CSV, JSON Lines or Parquet to S3.
//!
//! The product is the binary; [`run`] is all of it. `docs/architecture.md` explains the modules.

#![forbid(unsafe_code)]
#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod commands;
mod compare;
mod config;
mod digest;
mod engine;
mod failure;
mod format;
#[cfg(test)]
mod invariants;
mod json;
mod layout;
mod protocol;
mod record;
mod schema;
mod spool;
mod store;
mod sync;
mod telemetry;

pub use commands::run;

/// Property tests draw the same cases on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
