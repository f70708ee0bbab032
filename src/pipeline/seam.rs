//! What the engine needs from the protocol on either side of it.

use std::io::Read;
use std::path::PathBuf;
use std::time::Duration;

use crate::error::Result;
use crate::json::Scanner;
use crate::value::Record;

/// Lines of messages.
pub trait Input: Read + Send {
    /// Waits up to `limit` for a read not to block.
    fn is_ready(&self, limit: Duration) -> bool;
}

/// Tells what a line means. Streams are known by their place in the plan.
pub trait Decoder: Send + Sync {
    fn decode<'a>(
        &self,
        line: &'a str,
        scanner: &'a mut Scanner,
        now_millis: i64,
    ) -> Result<Message<'a>>;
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
    /// With the source's own message.
    SourceFailed(String),
    /// What a source prints for this command, in place of records.
    OtherCommand(&'static str),
    /// A message that means nothing to a destination, such as a log line.
    Ignored,
    /// It may be a message of a later version of the protocol.
    UnknownType,
    /// Text that is no message.
    Stray,
    Blank,
}

/// The earlier records that a checkpoint covers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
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

/// The totals read so far, and what holds the sync up now.
#[derive(Debug, Clone, Copy, Default)]
pub struct Progress {
    pub records: u64,
    pub bytes: u64,
    pub waiting_for: Bottleneck,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Bottleneck {
    Input,
    #[default]
    Store,
    Memory,
    Workers,
}

pub trait Reporter: Send + Sync {
    /// Hands back a checkpoint, with the number of records since the one before.
    fn acknowledge(&self, body: &[u8], records: u64);
    /// Called several times a second.
    fn progress(&self, progress: Progress);
    /// Flushes, and fails if anything could not be reported.
    fn check_open(&self) -> Result<()>;
}
