//! Keeps a table that gets many small commits as quick as one that was loaded once. Manifests are
//! merged by each commit, and old metadata files are deleted by the catalog.

mod compaction;
mod expiry;
mod plan;
mod retention;
mod rewrite;

pub use compaction::compact;
pub use expiry::expire;
pub use plan::Effort;
