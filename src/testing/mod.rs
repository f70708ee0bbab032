//! The simulation, and the properties that tests and fuzzers share.

pub mod properties;
#[cfg(test)]
mod simulation;
