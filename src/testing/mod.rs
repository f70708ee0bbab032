//! The simulations, and the properties that tests and fuzzers share.

#[cfg(test)]
mod figures;
#[cfg(all(test, feature = "kafka"))]
mod kafka_simulation;
pub mod properties;
#[cfg(test)]
mod seeds;
#[cfg(test)]
mod simulation;
