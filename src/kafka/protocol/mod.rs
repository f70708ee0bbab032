//! The commit protocol, which puts each record in exactly one file.
//!
//! Each partition has a state object in the bucket, which is only ever swapped. A commit stages its
//! files as unfinished uploads, swaps in their list, completes them, and swaps the list out again.
//! The first swap is the commit point: whoever reads the list later completes it. A consumer that
//! has been replaced holds a stale version, so its swap fails. Nothing rests on the group, whose
//! offset only shows progress and takes an operator's resets.
//!
//! An Iceberg table keeps the state itself, and swaps it in the commit that adds the files.

mod bookmark;
mod brokers;
mod files;
mod journal;
mod mark;
mod probe;
mod recovery;
mod start;
mod state;
mod tenure;
mod topic_checks;

pub use bookmark::TableFinder;
pub use brokers::{Brokers, Committed, TopicId, retry_transient};
pub use files::Files;
pub use journal::{Head, Protocol};
pub use probe::{probe_swaps, probe_uploads};
pub use tenure::{Cut, Reader, Reading, hold};
