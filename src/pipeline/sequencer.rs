//! The one thread that sees the input in order. It moves rows into open files, and carries out the
//! source's commands, so row order, part numbers and checkpoints need no locks.

use std::thread::Scope as ThreadScope;

use super::attachment::Attachment;
use super::batch::{Batch, Item, Origin, Run};
use super::checkpoints::Checkpoints;
use super::context::Pipeline;
use super::delivery::Delivery;
use super::encode_queue::EncodeQueue;
use super::events;
use super::ids::{FileId, Ordinal, Position, Scope, SplitId};
use super::input::{Input, Next, ReadFrame};
use super::ledger::Order;
use super::memory::Share;
use super::open_files::OpenFiles;
use super::placement::{Placement, RunRows};
use super::pressure::Pressure;
use super::source::{Command, Frame, Source, Uncovered};
use super::splits::Splits;
use super::stats::Stats;
use super::summary::Summary;
use super::table_rows::StreamEnd;
use super::transactions::Transactions;
use super::uploads::{Contents, Uploads};
use super::warnings::ValueWarnings;
use super::workers::Workers;
use super::writing;
use crate::error::{Error, Result};
use crate::telemetry::Bottleneck;
use crate::value::Finding;

const ATTACHMENTS_AT_ONCE: usize = 8;

/// Runs the source to its end on the calling thread, and joins every thread that it starts.
///
/// Success means that all files which the source wants stored are, and that every checkpoint which
/// they complete is acknowledged. Bad input is no error here: [`Source::on_end`] is told of it.
/// The summary holds what was stored, even by a run that has failed.
pub fn run<S: Source>(pipeline: &Pipeline, source: &mut S) -> (Summary, Result<()>) {
    std::thread::scope(|scope| {
        let (mut sequencer, input) = match Sequencer::start(scope, pipeline, source) {
            Ok(started) => started,
            Err(error) => return (Summary::default(), Err(error)),
        };
        let stored = sequencer
            .take_input(input)
            .and_then(|uncovered| sequencer.store_the_rest(&uncovered));
        let wound_up = sequencer.wind_up();
        let unconfirmed = sequencer.delivery.uploads.unconfirmed();
        (
            sequencer.stats.summarise(&pipeline.plans, unconfirmed),
            stored.and(wound_up),
        )
    })
}

struct Sequencer<'a, S: Source> {
    pipeline: &'a Pipeline,
    source: &'a mut S,
    files: OpenFiles,
    pressure: Pressure,
    delivery: Delivery,
    stats: Stats,
    value_warnings: ValueWarnings,
    /// The ordinal of the last run, checkpoint or attachment.
    ordinal: Ordinal,
}

/// Why the sequencer takes no more input.
enum Halt {
    /// What came before this place is still stored and acknowledged.
    BadInput(Position, Error),
    /// The store has failed, or the run was stopped.
    Failed(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Halt::Failed(error)
    }
}

impl<'a, S: Source> Sequencer<'a, S> {
    fn start<'scope>(
        scope: &'scope ThreadScope<'scope, '_>,
        pipeline: &'a Pipeline,
        source: &'a mut S,
    ) -> Result<(Self, Input<S::Frame>)> {
        let budget = &pipeline.budget;
        let (sender, events) = events::channel();
        let workers = Workers::start(scope, budget.workers)?;
        let held = Share::new(budget.held);
        let input = Input::start(
            scope,
            source.open_lanes(),
            pipeline,
            workers.clone(),
            sender.clone(),
        )?;
        let encode_queue = EncodeQueue::new(
            budget,
            pipeline.plans.clone(),
            workers,
            sender.clone(),
            held.clone(),
        );
        let checkpoints =
            Checkpoints::new(&held, source.acknowledger(), pipeline.bucket.is_dry_run());
        let committer = source.committer();
        let stages_files = committer
            .as_ref()
            .is_some_and(|committer| committer.stages_files());
        let splits = Splits::new(committer, pipeline.clock.clone(), sender.clone());
        let transactions = Transactions::new(pipeline.runtime.clone(), sender.clone());
        let sequencer = Self {
            pipeline,
            source,
            files: OpenFiles::new(held.clone(), budget.backlog_per_file),
            pressure: Pressure::new(held, pipeline.spill.clone()),
            delivery: Delivery::new(
                pipeline,
                encode_queue,
                Uploads::new(pipeline, stages_files, sender),
                checkpoints,
                splits,
                transactions,
                events,
            ),
            stats: Stats::default(),
            value_warnings: ValueWarnings::new(pipeline.plans.clone()),
            ordinal: 0,
        };
        Ok((sequencer, input))
    }

    fn take_input(&mut self, mut input: Input<S::Frame>) -> Result<Uncovered> {
        let failure = match self.take_batches(&mut input) {
            Ok(()) => None,
            Err(Halt::BadInput(position, error)) => Some((position, error)),
            Err(Halt::Failed(error)) => return Err(error),
        };
        drop(input);
        let uncovered = self.source.on_end(failure, &self.stats);
        match self.carry_out_commands(Position { lane: 0, offset: 0 }) {
            Ok(()) => Ok(uncovered),
            Err(Halt::BadInput(_, error) | Halt::Failed(error)) => Err(error),
        }
    }

    fn take_batches(&mut self, input: &mut Input<S::Frame>) -> Result<(), Halt> {
        loop {
            self.delivery.poll()?;
            self.note_stored();
            self.value_warnings.report_new();
            self.delivery.waiting_for = Bottleneck::Workers;
            self.close_due()?;
            match input.next() {
                Next::Batch(start, batch, mut frame) => {
                    self.take_batch(start, *batch, &mut frame)?;
                    input.finish(start.lane, frame);
                }
                Next::Failed(position, error) => return Err(Halt::BadInput(position, error)),
                Next::End => return Ok(()),
                Next::Pending => {
                    if input.is_starved() {
                        self.delivery.waiting_for = Bottleneck::Input;
                    }
                    self.delivery.wait()?;
                }
            }
        }
    }

    fn close_due(&mut self) -> Result<()> {
        let now = (self.pipeline.clock)();
        while let Some(file) = self.files.remove_due(now) {
            writing::close(file, &mut self.delivery)?;
        }
        let due = self.delivery.splits.take_due(now);
        due.into_iter().try_for_each(|id| self.close(id))?;
        self.cut_tables(false)
    }

    /// `is_joint` says that a checkpoint has just come which covers every stream.
    fn cut_tables(&mut self, is_joint: bool) -> Result<()> {
        let Delivery {
            transactions,
            checkpoints,
            ..
        } = &mut self.delivery;
        if transactions.is_unused() {
            return Ok(());
        }
        let now = (self.pipeline.clock)();
        let open = transactions.cut_due(now, is_joint, |stream| checkpoints.last_of(stream));
        open.into_iter().try_for_each(|id| self.close(id))
    }

    fn take_batch(
        &mut self,
        start: Position,
        mut batch: Batch<<S::Frame as Frame>::Control>,
        frame: &mut ReadFrame<S::Frame>,
    ) -> Result<(), Halt> {
        for count in batch.findings.drain(..) {
            self.value_warnings.add(count);
        }
        for (offset, item) in std::mem::take(&mut batch.items) {
            let position = Position {
                offset: start.offset + offset,
                ..start
            };
            match item {
                Item::Run(run) => {
                    self.ordinal += 1;
                    let count = run.rows.len() as u64;
                    self.stats.note_records(run.stream, count);
                    self.append(&batch, &run, frame)?;
                    let origin = Origin {
                        group: &batch.text[run.group],
                        bytes: run.input_bytes,
                        place: None,
                    };
                    self.source.on_records(run.stream, count, origin);
                }
                Item::Control(control) => {
                    let outcome = self.source.on_control(control, position, &self.stats);
                    outcome.map_err(|error| Halt::BadInput(position, error))?;
                }
                Item::Failed(error) => return Err(Halt::BadInput(position, error)),
            }
            self.carry_out_commands(position)?;
            // One batch can fill a block of each of hundreds of files, and bring them all back from
            // the spill.
            self.pressure.relieve(&mut self.files, &mut self.delivery)?;
        }
        self.pipeline
            .progress
            .add_input(self.stats.total_records(), batch.input_bytes);
        Ok(())
    }

    fn append<C>(
        &mut self,
        batch: &Batch<C>,
        run: &Run,
        frame: &mut ReadFrame<S::Frame>,
    ) -> Result<()> {
        let number = match run.split.map(|split| self.delivery.splits.number_of(split)) {
            Some(None) => return Ok(()),
            number => number.flatten().unwrap_or(0),
        };
        let rows = RunRows::new(batch, run, run.rows.len(), self.ordinal);
        let mut placement = Placement {
            pipeline: self.pipeline,
            files: &mut self.files,
            delivery: &mut self.delivery,
            split: run.split,
            number,
            partition: &batch.text[run.partition.clone()],
        };
        let Some(split) = run.split.filter(|_| run.is_joint) else {
            return placement.append(rows);
        };
        placement.append_jointly(rows, &batch.times[run.rows.clone()], |offsets, onto| {
            let mut projected = frame.project(self.pipeline, split, offsets, onto)?;
            // The other findings were counted when the records were first decoded.
            let dropped = projected
                .findings
                .drain(..)
                .filter(|count| count.finding == Finding::Projected);
            dropped.for_each(|count| self.value_warnings.add(count));
            Some(projected)
        })
    }

    /// `position` is that of the message which led to the commands.
    #[inline]
    fn carry_out_commands(&mut self, position: Position) -> Result<(), Halt> {
        while let Some(command) = self.source.next_command()? {
            self.ordinal += 1;
            match command {
                Command::Checkpoint { scope, message } => self.checkpoint(scope, &message)?,
                Command::Attach(attachment) => self.attach(attachment, position)?,
                Command::OpenSplit { start, number } => self.delivery.splits.open(start, number),
                Command::Advance(to) => self.delivery.splits.advance(to),
                Command::EndSplit(split) => self.end_split(split)?,
                Command::DiscardSplit(split) => self.discard_split(split),
            }
            self.pressure.relieve(&mut self.files, &mut self.delivery)?;
        }
        Ok(())
    }

    /// Also closes the nearly full files that the checkpoint covers, so that a failure repeats few
    /// rows.
    fn checkpoint(&mut self, scope: Scope, message: &[u8]) -> Result<()> {
        self.delivery.checkpoints.push(scope, self.ordinal, message);
        for id in self.files.on_checkpoint(scope, self.ordinal) {
            // Memory pressure may have closed it in an earlier round of this loop.
            let Some(file) = self.files.get_mut(id) else {
                continue;
            };
            let is_nearly_full = writing::is_nearly_full(file, &mut self.delivery)?;
            if is_nearly_full {
                self.close(id)?;
            }
            self.pressure.relieve(&mut self.files, &mut self.delivery)?;
        }
        self.cut_tables(scope == Scope::All)
    }

    fn attach(&mut self, attachment: Attachment, position: Position) -> Result<(), Halt> {
        let Attachment {
            plan,
            key,
            content_type,
            counts_as_record,
            open,
        } = attachment;
        self.delivery.waiting_for = Bottleneck::Store;
        // Two copies of one file must land in order.
        self.delivery.wait_until(|delivery| {
            let mut under_way = delivery.uploads.attachment_keys();
            under_way.len() < ATTACHMENTS_AT_ONCE && under_way.all(|other| *other != key)
        })?;
        let file = open().map_err(|error| Halt::BadInput(position, error))?;
        let plan = self.pipeline.plans.get(plan);
        self.stats
            .note_records(plan.stream, u64::from(counts_as_record));
        let hold = self.delivery.checkpoints.hold(plan.stream, self.ordinal);
        let contents = Contents {
            plan,
            rows: 0,
            bytes: file.size(),
            file: 0,
            split: None,
            table: None,
            last_ordinal: self.ordinal,
            was_quiet: false,
        };
        self.delivery
            .uploads
            .attach(key, content_type, file, contents, hold);
        Ok(())
    }

    fn end_split(&mut self, split: SplitId) -> Result<()> {
        let open = self.delivery.splits.end(split);
        open.into_iter().try_for_each(|id| self.close(id))
    }

    fn discard_split(&mut self, split: SplitId) {
        let (open, uploaded) = self.delivery.splits.discard(split);
        for file in open.into_iter().filter_map(|id| self.files.remove(id)) {
            self.delivery.encode_queue.discard(file.id);
            self.delivery.checkpoints.release(file.hold);
        }
        self.delivery.remove(uploaded);
    }

    fn close(&mut self, id: FileId) -> Result<()> {
        match self.files.remove(id) {
            Some(file) => writing::close(file, &mut self.delivery),
            None => Ok(()),
        }
    }

    fn note_stored(&mut self) {
        for file in self.delivery.take_stored() {
            self.stats.note_stored(&file, &self.pipeline.bucket);
            self.files.on_stored(&file.contents);
            self.source.on_stored(&file);
        }
        for (stream, files) in self.delivery.take_committed() {
            self.stats.note_committed(stream, files);
        }
    }

    fn store_the_rest(&mut self, uncovered: &Uncovered) -> Result<()> {
        self.delivery.order = Order::OfInput;
        self.delivery.waiting_for = Bottleneck::Store;
        let checkpoints = &self.delivery.checkpoints;
        self.delivery.transactions.end(|stream| StreamEnd {
            last_checkpoint: checkpoints.last_of(stream),
            keeps_uncovered: uncovered.is_stored(stream),
        });
        for id in self.files.ids_by(|file| file.id) {
            let Some(file) = self.files.remove(id) else {
                continue;
            };
            if uncovered.is_stored(file.plan.stream)
                || self.delivery.checkpoints.is_awaited(&file.hold)
            {
                writing::close(file, &mut self.delivery)?;
            } else {
                // Its hold is never released, so no checkpoint that covers it is acknowledged.
                self.delivery.encode_queue.discard(file.id);
                self.delivery
                    .transactions
                    .on_discarded(file.plan.stream, file.id);
            }
        }
        self.delivery
            .wait_until(|delivery| delivery.splits.is_idle() && delivery.transactions.is_idle())?;
        // The last commits may have left uploads to abort.
        self.delivery.wait_until_stored()
    }

    /// Runs after a failure too, so that what was stored is acknowledged and logged.
    fn wind_up(&mut self) -> Result<()> {
        self.delivery.abort_uploads();
        self.note_stored();
        self.delivery.order = Order::PerStream;
        let acknowledged = self.delivery.acknowledge_due();
        self.value_warnings.report_totals();
        acknowledged.and_then(|()| self.delivery.check_alive())
    }
}
