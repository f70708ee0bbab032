//! Deletes a finished stream's old objects: those that were there at the start, and that the rule
//! selects. A snapshot is taken before the run. After it, a survey judges each object, and only
//! then does the sweep delete any.

mod baseline;
mod rule;
mod snapshot;
mod survey;
mod sweep;
#[cfg(test)]
mod tests;

pub use snapshot::Snapshot;
pub use survey::{Inventory, Survey};
pub use sweep::Sweep;
