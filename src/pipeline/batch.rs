//! A batch is what a worker makes of a frame: rows, and the source's other messages between them.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::ids::{PlanId, SplitId, SplitOffset, StreamId};
use super::one_pass_backoff::Backoff;
use super::plan::Plan;
use super::plans::Plans;
use super::table_rows::push_identity;
use crate::compare::same;
use crate::error::{Error, Result};
use crate::format::{RowEncoder, RowScratch};
use crate::json::Scanner;
use crate::value::{ColumnCount, Finding, OnePass, Path, Record, RecordText, RowChanges};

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
    /// The rows, one after another. There is one buffer until the runs are gathered.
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
    /// Its rows' part of the batch's identities.
    pub identities: Range<usize>,
    pub input_bytes: u64,
    /// Whether its plan has a joint rotation.
    pub is_joint: bool,
    pub companions: Vec<CompanionStart>,
}

/// A frame adds its messages to this.
pub struct BatchBuilder<'a, C> {
    batch: Batch<C>,
    /// The batch's buffer, until it is finished.
    bytes: Vec<u8>,
    /// The batch is full at this many bytes.
    room: usize,
    now: jiff::Timestamp,
    plans: LoadedPlans<'a>,
    scratch: &'a mut RowScratch,
    one_pass: OnePass,
}

/// The plans that one batch has used, so that most records need no lock.
pub struct LoadedPlans<'a> {
    registry: &'a Plans,
    by_id: IndexMap<PlanId, LoadedPlan, RandomState>,
    /// The place of the last one that was asked for, which is mostly the next too.
    latest: usize,
    memory: usize,
    memory_limit: usize,
}

struct LoadedPlan {
    plan: Arc<Plan>,
    encoder: Arc<dyn RowEncoder>,
    reads_data: bool,
    backoff: Backoff,
}

impl<'a> LoadedPlans<'a> {
    /// Holding a resolved schema keeps it in memory even if the registry drops it. So the `workers`
    /// together hold at most a quarter of the registry's share.
    pub fn new(registry: &'a Plans, workers: usize) -> Self {
        Self {
            registry,
            by_id: IndexMap::default(),
            latest: 0,
            memory: 0,
            memory_limit: registry.memory_limit() / 4 / workers,
        }
    }

    #[inline]
    fn get(&mut self, id: PlanId) -> Result<&mut LoadedPlan> {
        let latest = self.by_id.get_index(self.latest);
        if latest.is_none_or(|(latest, _)| *latest != id) {
            self.latest = self.load(id)?;
        }
        Ok(&mut self.by_id[self.latest])
    }

    /// Returns the plan's place.
    #[inline(never)]
    fn load(&mut self, id: PlanId) -> Result<usize> {
        if let Some(place) = self.by_id.get_index_of(&id) {
            return Ok(place);
        }
        if self.memory > self.memory_limit {
            self.by_id.clear();
            self.memory = 0;
        }
        let plan = self.registry.get(id);
        self.memory += plan.sizes.encoder_memory;
        let loaded = LoadedPlan {
            reads_data: plan.reads_data(),
            plan,
            encoder: self.registry.load(id)?,
            backoff: Backoff::default(),
        };
        Ok(self.by_id.insert_full(id, loaded).0)
    }
}

impl<'a, C> BatchBuilder<'a, C> {
    pub(super) fn new(
        expected_bytes: usize,
        room: usize,
        now: jiff::Timestamp,
        plans: LoadedPlans<'a>,
        scratch: &'a mut RowScratch,
    ) -> Self {
        let batch = Batch {
            items: Vec::new(),
            buffers: Vec::new(),
            rows: Vec::new(),
            offsets: Vec::new(),
            times: Vec::new(),
            identities: Vec::new(),
            companions: Vec::new(),
            text: String::new(),
            findings: Vec::new(),
            messages: 0,
            input_bytes: 0,
        };
        Self {
            batch,
            bytes: Vec::with_capacity(expected_bytes),
            room,
            now,
            plans,
            scratch,
            one_pass: OnePass::default(),
        }
    }

    /// When the batch was started.
    pub fn now(&self) -> jiff::Timestamp {
        self.now
    }

    /// Rows can be many times the size of their messages, so a frame may need several batches.
    #[inline]
    pub fn is_full(&self) -> bool {
        let batch = &self.batch;
        let memory = self.bytes.len()
            + batch.text.len()
            + batch.identities.len()
            + size_of_val(&batch.items[..])
            + size_of_val(&batch.rows[..])
            + size_of_val(&batch.offsets[..])
            + size_of_val(&batch.times[..])
            + batch
                .companions
                .iter()
                .map(|list| list.bytes.len() + size_of_val(&list.rows[..]))
                .sum::<usize>()
            + self.scratch.row_changes.findings.memory();
        memory >= self.room
    }

    /// Moves on to the next offset. Call it after each message, with the message's size.
    #[inline]
    pub fn end_message(&mut self, bytes: usize) {
        self.batch.messages += 1;
        self.batch.input_bytes += bytes as u64;
    }

    pub fn add_control(&mut self, control: C) {
        self.batch
            .items
            .push((self.batch.messages, Item::Control(control)));
    }

    /// Counts a value for the warnings about the plan's stream.
    pub fn note(&mut self, plan: PlanId, finding: Finding, path: &Path) {
        let findings = &mut self.scratch.row_changes.findings;
        findings.start_row(plan);
        findings.note(finding, path);
    }

    /// Fails only if the record cannot fill a field that the stream's `avro_schema` requires, one
    /// of Confluent's folders, or a table's key. The batch is then as it was.
    pub fn add_record(&mut self, id: PlanId, record: &Record, origin: Origin) -> Result<()> {
        let LoadedPlan { plan, encoder, .. } = self.plans.get(id)?;
        let (batch, bytes, scratch) = (&mut self.batch, &mut self.bytes, &mut *self.scratch);
        let (start, text_start) = (bytes.len(), batch.text.len());
        scratch.row_changes.findings.start_row(id);
        encoder.start_row(record, scratch);
        let time = plan
            .layout
            .partitioner
            .as_ref()
            .map_or(Ok(None), |partitioner| {
                partitioner.push(record, self.now, &mut scratch.row_changes, &mut batch.text)
            });
        let pushed = time.and_then(|time| Ok((time, encoder.push_row(record, scratch, bytes)?)));
        let identity_start = batch.identities.len();
        let pushed = pushed.and_then(|pushed| {
            if let Some(table) = &plan.table {
                let (row, partition) = (&bytes[start..], &mut batch.text);
                push_identity(&mut batch.identities, |out| {
                    table.binding.inspect(record, row, partition, out)
                })?;
            }
            Ok(pushed)
        });
        let (time, size_bound) = pushed.inspect_err(|_| {
            bytes.truncate(start);
            batch.text.truncate(text_start);
        })?;
        if let Some(place) = origin.place {
            batch.offsets.push(place.offset);
            batch.times.push(time.map(jiff::Timestamp::as_millisecond));
        }
        let split = origin.place.map(|place| place.split);
        batch.rows.push(Row {
            length: bytes.len() - start,
            size_bound,
        });

        let partition = text_start..batch.text.len();
        let text = batch.text.as_bytes();
        if let Some((_, Item::Run(run))) = batch.items.last_mut()
            && run.plan == id
            && run.split == split
            && same(&text[run.partition.clone()], &text[partition.clone()])
            && same(&text[run.group.clone()], origin.group.as_bytes())
        {
            batch.text.truncate(text_start);
            run.rows.end += 1;
            run.identities.end = batch.identities.len();
            run.input_bytes += origin.bytes;
            return Ok(());
        }
        batch.text.push_str(origin.group);
        let run = Run {
            plan: id,
            stream: plan.stream,
            split,
            group: partition.end..batch.text.len(),
            partition,
            rows: batch.rows.len() - 1..batch.rows.len(),
            buffer: 0,
            start,
            identities: identity_start..batch.identities.len(),
            input_bytes: origin.bytes,
            is_joint: plan.settings.joint_rotation.is_some(),
            companions: Vec::new(),
        };
        batch.items.push((batch.messages, Item::Run(run)));
        Ok(())
    }

    /// As [`BatchBuilder::add_record`], for a record that fits a typed plan which needs no more
    /// than its row. For any other it adds nothing, and returns `None`.
    #[inline]
    pub fn add_in_one_pass(
        &mut self,
        id: PlanId,
        text: RecordText,
        origin: Origin,
        scanner: &mut Scanner,
    ) -> Option<Result<()>> {
        let loaded = self.plans.get(id).ok()?;
        let fields = loaded.encoder.row_type().filter(|_| !loaded.reads_data)?;
        let mut one_pass = std::mem::take(&mut self.one_pass);
        let record = loaded
            .backoff
            .attempt(|| one_pass.read(fields, text, scanner));
        let outcome = record.map(|record| self.add_record(id, &record, origin));
        self.one_pass = one_pass;
        outcome
    }

    /// Adds a row for the record that was added last, in a file that has a row for each of its own
    /// file's. `place` counts a record's companions, which must be the same for all of a plan's.
    pub fn add_companion(&mut self, place: usize, plan: PlanId, record: &Record) -> Result<()> {
        let encoder = &self.plans.get(plan)?.encoder;
        let Batch {
            items, companions, ..
        } = &mut self.batch;
        companions.resize_with(companions.len().max(place + 1), RowList::default);
        let RowList { bytes, rows } = &mut companions[place];
        let (row, byte) = (rows.len(), bytes.len());
        encoder.start_row(record, self.scratch);
        let size_bound = encoder.push_row(record, self.scratch, bytes)?;
        rows.push(Row {
            length: bytes.len() - byte,
            size_bound,
        });
        if let Some((_, Item::Run(run))) = items.last_mut()
            && run.companions.len() == place
        {
            run.companions.push(CompanionStart { plan, row, byte });
        }
        Ok(())
    }

    /// The partition of a record, for the key of its attachment. A missing value is counted in the
    /// warnings only if `is_counted`, since a record that is also added counts its own.
    pub fn partition_of(
        &mut self,
        id: PlanId,
        record: &Record,
        is_counted: bool,
    ) -> Result<String> {
        let mut partition = String::new();
        if let Some(partitioner) = &self.plans.registry.get(id).layout.partitioner {
            let mut uncounted = RowChanges::default();
            let changes = if is_counted {
                &mut self.scratch.row_changes
            } else {
                &mut uncounted
            };
            changes.findings.start_row(id);
            partitioner.push(record, self.now, changes, &mut partition)?;
        }
        Ok(partition)
    }

    pub(super) fn finish(mut self, outcome: Result<()>) -> Batch<C> {
        if let Err(error) = outcome {
            self.batch
                .items
                .push((self.batch.messages, Item::Failed(error)));
        }
        // A file may take these bytes as they are, and the budget cannot see spare room.
        self.bytes.shrink_to_fit();
        self.batch.buffers.push(self.bytes.into());
        self.batch.findings = self.scratch.row_changes.findings.take();
        self.batch
    }
}
