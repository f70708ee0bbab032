//! Makes a batch of a frame's messages.

use bytes::Bytes;

use super::batch::{Batch, CompanionStart, Item, Origin, Row, RowList, Run};
use super::ids::PlanId;
use super::loaded_plans::{LoadedPlan, LoadedPlans};
use super::table_rows::push_identity;
use crate::error::Result;
use crate::format::RowScratch;
use crate::json::{Json, Scanner};
use crate::value::{Finding, OnePass, Path, Record, RecordText, RowChanges};

/// A stripe costs time for each column, so only a run of this many rows goes on as one.
const ROWS_BEFORE_STRIPE: usize = 32;
/// A stripe has a level for each absent value, so a sparse record is faster as a row.
const LEAST_TEXT_PER_COLUMN: usize = 6;

/// A frame adds its messages to this.
pub struct BatchBuilder<'a, C> {
    batch: Batch<C>,
    /// The batch's first buffer, until it is finished.
    bytes: Vec<u8>,
    /// Whether the batch's last buffer awaits the scratch's stripe.
    has_open_stripe: bool,
    /// The size bound of all the stripes' rows, which stands for their memory.
    striped_bytes: usize,
    /// The batch is full at this many bytes.
    room: usize,
    now: jiff::Timestamp,
    plans: LoadedPlans<'a>,
    scratch: &'a mut RowScratch,
    one_pass: OnePass,
    /// The CSV cells of the compact record that is being added.
    cells: Vec<u8>,
    /// Takes the findings of a partition that is only looked at.
    uncounted: RowChanges,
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
            buffers: vec![Bytes::new()],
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
            has_open_stripe: false,
            striped_bytes: 0,
            room,
            now,
            plans,
            scratch,
            one_pass: OnePass::default(),
            cells: Vec::new(),
            uncounted: RowChanges::default(),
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
            + self.striped_bytes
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
        let length = bytes.len() - start;
        batch.push_row(Row { length, size_bound }, origin, time);

        let partition = text_start..batch.text.len();
        if let Some((_, Item::Run(run))) = batch.items.last_mut()
            && !run.is_stripe
            && run.takes(id, origin, &batch.text, partition.clone())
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
            split: origin.place.map(|place| place.split),
            group: partition.end..batch.text.len(),
            partition,
            rows: batch.rows.len() - 1..batch.rows.len(),
            buffer: 0,
            start,
            is_stripe: false,
            identities: identity_start..batch.identities.len(),
            input_bytes: origin.bytes,
            is_joint: plan.settings.joint_rotation.is_some(),
            companions: Vec::new(),
        };
        batch.items.push((batch.messages, Item::Run(run)));
        Ok(())
    }

    /// As [`BatchBuilder::add_record`], for a record that fits a typed plan, or is compact and goes
    /// to JSON or CSV. The plan must need no more than its row. Otherwise it adds nothing, and
    /// returns `None`.
    #[inline]
    pub fn add_in_one_pass(
        &mut self,
        id: PlanId,
        text: RecordText,
        origin: Origin,
        scanner: &mut Scanner,
    ) -> Option<Result<()>> {
        if self.add_to_stripe(id, text, origin, scanner).is_some() {
            return Some(Ok(()));
        }
        let loaded = self.plans.get(id).ok().filter(|own| !own.reads_data)?;
        let Some(fields) = loaded.encoder.row_type() else {
            let mut cells = std::mem::take(&mut self.cells);
            let record = loaded
                .backoff
                .attempt(|| loaded.encoder.read_compact(text, self.scratch, &mut cells));
            let outcome = record.map(|record| self.add_record(id, &record, origin));
            self.cells = cells;
            return outcome;
        };
        let mut one_pass = std::mem::take(&mut self.one_pass);
        let record = loaded
            .backoff
            .attempt(|| one_pass.read(fields, text, scanner));
        let outcome = record.map(|record| self.add_record(id, &record, origin));
        self.one_pass = one_pass;
        outcome
    }

    /// Adds the record as columns, if it continues a long run and fits its schema.
    #[inline]
    fn add_to_stripe(
        &mut self,
        id: PlanId,
        text: RecordText,
        origin: Origin,
        scanner: &mut Scanner,
    ) -> Option<()> {
        let loaded = self.plans.get(id).ok()?;
        let is_dense = text.length >= loaded.stripe_columns? * LEAST_TEXT_PER_COLUMN;
        let (_, Item::Run(run)) = self.batch.items.last()? else {
            return None;
        };
        let is_open = run.is_stripe && self.has_open_stripe;
        let is_long = is_open || run.rows.len() >= ROWS_BEFORE_STRIPE;
        if !is_long || !is_dense || !loaded.backoff.is_working() {
            return None;
        }
        let (partitioner, names) = (
            loaded.plan.layout.partitioner.as_ref(),
            &mut self.batch.text,
        );
        let start = names.len();
        let time = partitioner.and_then(|partitioner| {
            let record = Record::new(Json::EMPTY_OBJECT, text.emitted_at);
            partitioner
                .push(&record, self.now, &mut self.uncounted, names)
                .ok()?
        });
        let belongs = run.takes(id, origin, names, start..names.len());
        names.truncate(start);
        // A path that lacks its time is a finding, which `add_record` counts.
        if !belongs || time.is_none() && partitioner.is_some() {
            return None;
        }

        if !is_open {
            self.end_stripe();
        }
        let encoder = &self.plans.get(id).ok()?.encoder;
        let Some(size_bound) = encoder.push_to_stripe(text, scanner, self.scratch) else {
            self.end_stripe();
            return None;
        };
        self.striped_bytes += size_bound;
        let batch = &mut self.batch;
        batch.push_row(
            Row {
                length: 0,
                size_bound,
            },
            origin,
            time,
        );
        if let Some((_, Item::Run(run))) = batch.items.last_mut() {
            if is_open {
                run.rows.end += 1;
                run.input_bytes += origin.bytes;
            } else {
                let next = run.followed_by_stripe(batch.buffers.len(), origin);
                batch.items.push((batch.messages, Item::Run(next)));
                batch.buffers.push(Bytes::new());
                self.has_open_stripe = true;
            }
        }
        Some(())
    }

    /// It also empties a stripe whose first record was given up.
    fn end_stripe(&mut self) {
        let stripe = self.scratch.stripe.finish();
        if std::mem::take(&mut self.has_open_stripe)
            && let Some(buffer) = self.batch.buffers.last_mut()
        {
            *buffer = stripe;
        }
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
            let changes = if is_counted {
                &mut self.scratch.row_changes
            } else {
                &mut self.uncounted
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
        self.end_stripe();
        // A file may take these bytes as they are, and the budget cannot see spare room.
        self.bytes.shrink_to_fit();
        self.batch.buffers[0] = self.bytes.into();
        self.batch.findings = self.scratch.row_changes.findings.take();
        self.batch
    }
}
