//! JSON without a tree: a scanner that lays a text out as tokens, and writers for what it found.

mod compact_checker;
mod document;
mod escape;
pub mod reader;
mod repeats;
mod scan;
mod search;
mod split;
mod tape;
pub mod text;

pub use compact_checker::CompactChecker;
pub use document::{CompressedJson, Document};
pub use repeats::{RepeatFilter, push_without_repeats};
pub use scan::{MAX_DEPTH, Scanned, Scanner, SyntaxError, SyntaxErrorKind};
pub use split::SplitJson;
pub use tape::{Json, Kind};
