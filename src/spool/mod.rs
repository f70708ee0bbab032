//! A queue of bytes that can move from memory to disk.
//!
//! Rows that wait for their block, parts that wait to be full and checkpoints that wait for their
//! rows are all spools, so one call frees the memory of any of them.

mod pages;
mod queue;
mod spill;

pub use queue::{Frozen, Spool, tight};
pub use spill::SpillFile;
