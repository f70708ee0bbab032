//! What the pipeline needs from an input.
//!
//! A source has lanes, each of which gives frames. Workers decode the frames in parallel. The
//! sequencer then takes the result in each lane's order, and shows it to the source. After each
//! step it asks the source for commands.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;

use super::attachment::Attachment;
use super::batch::Origin;
use super::batch_builder::BatchBuilder;
use super::checkpoints::Acknowledger;
use super::committer::Committer;
use super::ids::{PlanId, Position, Scope, SplitId, SplitOffset, StreamId};
use super::memory::Share;
use super::stats::Stats;
use super::uploads::DataFile;
use crate::error::{Error, Result};
use crate::json::Scanner;

/// All methods run on the sequencer's thread, so they need no locks and must not block.
pub trait Source {
    type Frame: Frame;

    /// Called once, first. Each lane is read by a thread of its own.
    fn open_lanes(&mut self) -> Vec<Box<dyn Lane<Self::Frame>>>;

    /// Called once. The acknowledger gets the source's checkpoints back, if it makes any.
    fn acknowledger(&self) -> Option<Arc<dyn Acknowledger>> {
        None
    }

    /// Called once. The committer gets the files of the source's splits, if it opens any.
    fn committer(&self) -> Option<Arc<dyn Committer>> {
        None
    }

    /// Tells of records that the pipeline has just taken. They are not durable yet.
    ///
    /// This and [`Source::on_control`] follow each lane's order. Lanes interleave in any way.
    fn on_records(&mut self, _stream: StreamId, _count: u64, _origin: Origin) {}

    /// Takes a message that is not a record. An error ends the input, as a bad message does.
    fn on_control(
        &mut self,
        control: <Self::Frame as Frame>::Control,
        position: Position,
        stats: &Stats,
    ) -> Result<()>;

    /// Called once, when every lane has ended or one has failed. Nothing after a failure has been
    /// taken from its lane, and the other lanes stop wherever they are.
    ///
    /// It is not called if the run is cancelled or the store fails first.
    fn on_end(&mut self, failure: Option<(Position, Error)>, stats: &Stats) -> Uncovered;

    /// Called after each of the three methods above, until it returns `None`. Each command is
    /// carried out before the next is asked for, so a source need not have many in memory at once.
    /// An error fails the run.
    fn next_command(&mut self) -> Result<Option<Command>>;

    /// Tells of a file that is durable. Files finish in any order, and a checkpoint that covers one
    /// may be acknowledged before this call. Every file is told of before the run returns, apart
    /// from those of splits, which go to the committer.
    fn on_stored(&mut self, _file: &DataFile) {}
}

/// One ordered sequence of messages, such as stdin or a socket.
pub trait Lane<F>: Send {
    /// Returns the lane's next frame, whose memory it has reserved from `memory`.
    ///
    /// It must return after about `timeout` if there is no input or no room, and lose nothing by
    /// that. The pipeline cancels a lane by not calling it again. An error is about the message
    /// after the last frame, and ends the input.
    fn fetch(&mut self, memory: &Arc<Share>, timeout: Duration) -> Result<Fetched<F>>;
}

pub enum Fetched<F> {
    Frame(F),
    /// There is no frame yet.
    Pending,
    End,
}

/// Neighbouring messages of one lane, not yet decoded. Dropping it frees its memory.
pub trait Frame: Send + 'static {
    /// A message that is not a record.
    type Control: Send + 'static;

    /// The size of the messages that have not been decoded yet, in bytes.
    fn remaining(&self) -> usize;

    /// Moves messages into `batch`, in order, until none remains or the batch is full. It is called
    /// again for the rest.
    ///
    /// It runs on a worker, alongside other frames of its lane, so it can rely on no earlier
    /// message. An error is about the message at the batch's present offset; those before it still
    /// count.
    fn decode(
        &mut self,
        batch: &mut BatchBuilder<Self::Control>,
        scanner: &mut Scanner,
    ) -> Result<()>;

    /// Adds the decoded records of a split's `offsets` again, as rows of the plan `onto`, and tells
    /// whether all of them fit it. It runs on the sequencer's thread, and only for plans with a
    /// rank.
    fn project(
        &mut self,
        _split: SplitId,
        _offsets: &[i64],
        _onto: PlanId,
        _batch: &mut BatchBuilder<Self::Control>,
    ) -> bool {
        false
    }
}

/// What a source asks of the pipeline. Commands are carried out in order, before any later message.
pub enum Command {
    /// Has `message` acknowledged once every record in `scope` that the pipeline has taken so far
    /// is durable. The checkpoints of one scope keep their order.
    Checkpoint { scope: Scope, message: Vec<u8> },
    /// Stores a file as it is. Later checkpoints of its stream wait for it, and so do later files
    /// of records, which may name it.
    Attach(Attachment),
    /// Starts a split, whose keys show `number`. Records of a split that is not open are dropped.
    OpenSplit { start: SplitOffset, number: i32 },
    /// Says that the split has no more records before this offset.
    Advance(SplitOffset),
    /// Commits all that the split has taken, and takes no more.
    EndSplit(SplitId),
    /// Drops whatever of the split has not gone to the committer.
    DiscardSplit(SplitId),
}

/// What becomes of the open files in which no checkpoint covers any record, at the end of input.
pub enum Uncovered {
    Store,
    /// The run has failed, and a retry will send those records again.
    DiscardExcept(HashSet<StreamId>),
}

impl Uncovered {
    pub(super) fn is_stored(&self, stream: StreamId) -> bool {
        match self {
            Uncovered::Store => true,
            Uncovered::DiscardExcept(streams) => streams.contains(&stream),
        }
    }
}
