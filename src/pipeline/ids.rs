//! The numbers by which the parts of the pipeline refer to things.

/// A source numbers its streams from 0. A checkpoint covers one of them, or all.
pub type StreamId = usize;

/// A plan's place in the registry.
pub type PlanId = usize;

/// Rises in the order in which files were opened.
pub type FileId = u64;

/// Rises in the order in which the sequencer takes records and checkpoints, across all lanes.
pub type Ordinal = u64;

/// Names a part of the input whose files are committed together, such as a Kafka partition for as
/// long as one consumer reads it without a break. A source never uses an id again.
pub type SplitId = u64;

/// A place in a split. Offsets rise, and may have gaps.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SplitOffset {
    pub split: SplitId,
    pub offset: i64,
}

/// A place in the input.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Position {
    pub lane: usize,
    /// How many messages came before it on its lane.
    pub offset: u64,
}

/// The earlier records that a checkpoint covers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Scope {
    Stream(StreamId),
    All,
    /// The checkpoint names a stream that has no plan. It covers no record, but waits for all
    /// earlier ones, in case the name is another spelling of a stream that has some.
    Unknown,
}
