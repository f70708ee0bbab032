//! Writes the next snapshot: its manifests, their list, and its summary.

mod sink;
mod summary;
mod writer;

pub use writer::{Inheritance, SnapshotWriter};
