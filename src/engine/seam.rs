//! What the engine needs from the protocol on either side of it.

use std::io::Read;
use std::path::PathBuf;
use std::time::Duration;

use crate::failure::Result;
use crate::record::{Record, Scanner};

/// Lines of messages.
pub trait Input: Read + Send {
    /// Waits up to `limit` for a read not to block.
    fn is_ready(&self, limit: Duration) -> bool;
}

/// Tells what a line means. Streams are known by their place in the plan.
pub trait Decoder: Send + Sync {
    fn decode<'a>(&self, line: &'a str, scanner: &'a mut Scanner, now_millis: i64) -> Result<Message<'a>>;
}

pub enum Message<'a> {
    Record {
        stream: usize,
        record: Record<'a>,
        file: Option<Box<FileReference>>,
    },
    /// `body` is handed back once every record that the checkpoint covers is stored.
    Checkpoint {
        scope: Scope,
        body: Vec<u8>,
    },
    /// `None` is a stream that is not in the plan.
    Status {
        stream: Option<usize>,
        status: Status,
    },
    SourceFailed,
    /// Text that is no message.
    Stray,
    Nothing,
}

/// The earlier records that a checkpoint covers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Stream(usize),
    All,
    /// Those of a stream that is not in the plan, and so has none.
    Unknown,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    #[default]
    Running,
    Complete,
    Incomplete,
}

/// A staged file that goes to the bucket byte for byte.
pub struct FileReference {
    pub staged: PathBuf,
    pub relative_path: String,
    /// Whether its record is written too.
    pub has_row: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Level {
    Info,
    Warning,
}

pub trait Reporter: Send + Sync {
    /// Hands back a checkpoint, with the number of records since the one before.
    fn acknowledge(&self, body: &[u8], records: u64);
    fn log(&self, level: Level, message: &str);
    /// Called several times a second with the totals read so far.
    fn progress(&self, records: u64, bytes: u64);
    /// Flushes, and fails if anything could not be reported.
    fn check_open(&self) -> Result<()>;
}
