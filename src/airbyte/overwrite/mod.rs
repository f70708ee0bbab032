//! Deletes a finished stream's old objects: those that were there at the start, and that the rule
//! selects.

mod rule;
mod snapshot;
mod sweep;
#[cfg(test)]
mod tests;

pub use snapshot::Snapshot;
pub use sweep::{Sweep, WrittenFolders};
