//! Finds the rows that lose to another of their key, in fixed memory.
//!
//! The pipeline has left an identity for each new row. The table's files are read for the rows that
//! may share a key with one of those (`matcher.rs`), both sides are joined (`join.rs`), and the
//! losers become position deletes.

mod entries;
mod filter;
mod join;
mod key_range;
mod losers;
mod matcher;
mod scan;

pub use entries::{Entry, for_each_identity};
pub use losers::Losers;
pub use matcher::{Matcher, NewRows};
pub use scan::KeyColumns;
