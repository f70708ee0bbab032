//! A batch is what a worker makes of a frame: rows, and the source's other messages between them.

use std::ops::Range;

use bytes::Bytes;

use super::ids::{PlanId, SplitId, SplitOffset, StreamId};
use crate::compare::same;
use crate::error::Error;
use crate::value::ColumnCount;

/// What a source wants to be told back about its records.
#[derive(Debug, Clone, Copy, Default)]
pub struct Origin<'a> {
    /// Records are told of together only if this is the same.
    pub group: &'a str,
    /// Their size in the input.
    pub bytes: u64,
    /// Set on every record of a source that has splits, and on no other.
    pub place: Option<SplitOffset>,
}

pub struct Batch<C> {
    /// Each with its message's offset in the batch.
    pub items: Vec<(u64, Item<C>)>,
    /// The rows, one after another. Until the runs are gathered, the first buffer has all of them but
    /// the stripes, which have one each.
    pub buffers: Vec<Bytes>,
    pub rows: Vec<Row>,
    /// Each row's offset in its split, if the source has splits.
    pub offsets: Vec<i64>,
    /// For each of those, the time that its path uses, in milliseconds since 1970.
    pub times: Vec<Option<i64>>,
    /// One for each row of a deduplicated table, with its length in front.
    pub identities: Vec<u8>,
    /// The rows of each run's first companion, then those of its second.
    pub companions: Vec<RowList>,
    /// The runs' partitions and groups.
    pub text: String,
    /// Here a count's `stream` is the id of a plan.
    pub findings: Vec<ColumnCount>,
    pub messages: u64,
    pub input_bytes: u64,
}

impl<C> Batch<C> {
    pub fn row_bytes(&self) -> usize {
        self.buffers.iter().map(Bytes::len).sum()
    }

    /// Adds what every row has, whichever run it is in.
    #[inline]
    pub fn push_row(&mut self, row: Row, origin: Origin, time: Option<jiff::Timestamp>) {
        if let Some(place) = origin.place {
            self.offsets.push(place.offset);
            self.times.push(time.map(jiff::Timestamp::as_millisecond));
        }
        self.rows.push(row);
    }

    pub fn first_run(&self) -> Option<&Run> {
        match self.items.first()? {
            (_, Item::Run(run)) => Some(run),
            _ => None,
        }
    }
}

#[derive(Default)]
pub struct RowList {
    pub bytes: Vec<u8>,
    pub rows: Vec<Row>,
}

/// Where a run's rows start in a companion's [`RowList`].
pub struct CompanionStart {
    pub plan: PlanId,
    pub row: usize,
    pub byte: usize,
}

#[derive(Debug, Clone, Copy)]
pub struct Row {
    /// Zero in a stripe.
    pub length: usize,
    pub size_bound: usize,
}

pub enum Item<C> {
    Run(Run),
    Control(C),
    /// Always the last item.
    Failed(Error),
}

/// Neighbouring rows of one plan, split, partition and group.
pub struct Run {
    pub plan: PlanId,
    pub stream: StreamId,
    pub split: Option<SplitId>,
    pub partition: Range<usize>,
    pub group: Range<usize>,
    pub rows: Range<usize>,
    /// Which of the batch's buffers has the rows, and where in it the first starts.
    pub buffer: usize,
    pub start: usize,
    /// Its rows are one stripe, which is all of its buffer.
    pub is_stripe: bool,
    /// Its rows' part of the batch's identities.
    pub identities: Range<usize>,
    pub input_bytes: u64,
    /// Whether its plan has a joint rotation.
    pub is_joint: bool,
    pub companions: Vec<CompanionStart>,
}

impl Run {
    /// Whether a record belongs with its rows. `text` is the batch's, and holds `partition`.
    #[inline]
    pub fn takes(&self, plan: PlanId, origin: Origin, text: &str, partition: Range<usize>) -> bool {
        let text = text.as_bytes();
        self.plan == plan
            && self.split == origin.place.map(|place| place.split)
            && same(&text[self.partition.clone()], &text[partition])
            && same(&text[self.group.clone()], origin.group.as_bytes())
    }

    /// The run of a stripe that starts with the next row.
    pub fn followed_by_stripe(&self, buffer: usize, origin: Origin) -> Run {
        Run {
            partition: self.partition.clone(),
            group: self.group.clone(),
            rows: self.rows.end..self.rows.end + 1,
            buffer,
            start: 0,
            is_stripe: true,
            identities: 0..0,
            input_bytes: origin.bytes,
            companions: Vec::new(),
            ..*self
        }
    }
}
