//! The one thread that sees the input in order. It owns the open files and the ledger.
//!
//! While a sync runs, it waits for other threads only in [`Sequencer::wait_until`], and handling an event never waits.

mod files;
mod pressure;
mod writing;

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, unbounded};
use foldhash::HashSet;
use tracing::warn;

use super::Engine;
use super::backlog::{FileId, StoredFile};
use super::batch::{Batch, Item};
use super::budget::Gate;
use super::checkpoints::Checkpoints;
use super::ending::{Ending, Evidence, Seen};
use super::ledger::Order;
use super::naming::Numbering;
use super::overwrite::Written;
use super::reader::{Chunk, Reader};
use super::seam::{Bottleneck, Input, Progress, Scope};
use super::stats::Stats;
use super::transfer::{Staged, Transfer};
use super::upload::{Contents, Notice, Stored, Uploads};
use super::value_warnings::ValueWarnings;
use super::workers::{self, Scratch, Workers};
use crate::error::{Error, Result};
use crate::spool::SpillFile;
use files::Files;

const TRANSFERS_AT_ONCE: usize = 8;
/// With no request ending for this long, the store holds the sync up even if there is still room for more input.
const STALLED: Duration = Duration::from_secs(5);
/// How long a failed sync waits for its uploads to be aborted. Kubernetes kills after 30 seconds.
const ABORT_TIME: Duration = Duration::from_secs(20);

pub enum Event {
    /// What comes in the input at this place.
    Input(u64, Arrival),
    Packed {
        file: FileId,
        stream: usize,
    },
    Upload(Notice),
}

pub enum Arrival {
    /// The chunk holds the lines that the batch had no room for.
    Batch(Batch, Chunk),
    End(Result<()>),
}

pub struct Sequencer {
    engine: Arc<Engine>,
    workers: Workers,
    uploads: Arc<Uploads>,
    events: Receiver<Event>,
    sender: Sender<Event>,
    arrivals: BTreeMap<u64, Arrival>,
    lines: u64,
    files: Files,
    numbering: Numbering,
    checkpoints: Checkpoints,
    order: Order,
    spill: Arc<SpillFile>,
    has_warned_of_pressure: bool,
    is_short_of_memory: bool,
    /// The input's share of the budget.
    input_gate: Arc<Gate>,
    /// A file has been stored since checkpoints were last handed back.
    has_stored: bool,
    /// Blocks being packed, and what they have of the budget.
    packs: usize,
    packing: usize,
    /// The keys of transfers under way.
    transfers: HashSet<String>,
    stats: Stats,
    value_warnings: ValueWarnings,
    source_error: Option<String>,
    evidence: Evidence,
    seen: Vec<Seen>,
    written: Written,
    last_tick: Instant,
}

impl Sequencer {
    pub fn start(engine: &Arc<Engine>, input: Box<dyn Input>) -> Result<Self> {
        let (sender, events) = unbounded();
        let workers = Workers::start(engine.budget.workers)?;
        let input_gate = Gate::new(engine.budget.input);
        let (reader, shared) = (
            Reader::new(input, input_gate.clone(), &engine.budget),
            (engine.clone(), workers.clone(), sender.clone()),
        );
        let notices = sender.clone();
        // Nobody listens once the sync has ended.
        let uploads = Uploads::new(engine, move |notice| {
            drop(notices.send(Event::Upload(notice)))
        });
        let cancel = uploads.cancel.clone();
        workers::spawn("reader", move || {
            feed(reader, &shared.0, &shared.1, &shared.2, || {
                cancel.is_cancelled()
            })
        })?;
        let plan = &engine.plan;
        Ok(Self {
            engine: engine.clone(),
            workers,
            uploads,
            events,
            sender,
            arrivals: BTreeMap::new(),
            lines: 0,
            files: Files::new(plan.streams.len(), engine.budget.backlog_per_file),
            numbering: Numbering::default(),
            checkpoints: Checkpoints::new(plan.streams.len()),
            order: Order::PerStream,
            spill: Arc::new(SpillFile::new(
                plan.temp_folder.clone(),
                engine.budget.spill,
            )),
            has_warned_of_pressure: false,
            is_short_of_memory: false,
            input_gate,
            has_stored: false,
            packs: 0,
            packing: 0,
            transfers: HashSet::default(),
            stats: Stats::new(plan.streams.len()),
            value_warnings: ValueWarnings::default(),
            source_error: None,
            evidence: Evidence {
                on_platform: plan.on_platform,
                assume_complete: plan.assume_complete,
                ..Evidence::default()
            },
            seen: vec![Seen::default(); plan.streams.len()],
            written: Written::default(),
            last_tick: Instant::now(),
        })
    }

    /// An error means that not all of the files which should be stored are.
    pub fn run(mut self) -> Result<(Ending, Written, Progress)> {
        let (ending, stored) = match self.take_input() {
            Ok(ending) => {
                let stored = self.store_the_rest(&ending);
                (ending, stored)
            }
            Err(failure) => (Ending::default(), Err(failure)),
        };
        self.abort_uploads();
        let handed_back = self.hand_back(Order::PerStream);
        self.value_warnings.report_totals(&self.engine.plan);
        self.stats.summarise(&self.engine);
        if let Err(failure) = stored.and(handed_back) {
            // The store's failure ends the sync, but what was wrong with the input must be mended too.
            if let Some(other) = ending.failure {
                warn!("{other}");
            }
            return Err(failure);
        }
        let progress = self.progress();
        Ok((ending, self.written, progress))
    }

    fn take_input(&mut self) -> Result<Ending> {
        let mut place = 0;
        loop {
            self.wait_until(|this| this.arrivals.contains_key(&place) || this.has_overdue_file())?;
            self.close_overdue()?;
            match self.arrivals.remove(&place) {
                None => {}
                Some(Arrival::End(Ok(()))) => return Ok(self.judge()),
                Some(Arrival::End(Err(failure))) => {
                    return Ok(self.cut_short(bad_line(self.lines + 1, failure)));
                }
                Some(Arrival::Batch(batch, rest)) => {
                    if let Some(failure) = self.apply(batch)? {
                        return Ok(self.cut_short(failure));
                    }
                    if rest.lines().is_empty() {
                        place += 1;
                    } else {
                        self.workers
                            .run_first(scan_job(place, rest, &self.engine, &self.sender));
                    }
                    self.relieve_pressure()?;
                }
            }
        }
    }

    fn cut_short(&self, failure: Error) -> Ending {
        if let Some(message) = &self.source_error {
            warn!("The source failed with {message}.");
        }
        Ending::failed(failure)
    }

    /// Returns what is wrong with the input, if anything is.
    fn apply(&mut self, batch: Batch) -> Result<Option<Error>> {
        self.evidence.has_message |= batch.has_message;
        batch
            .findings
            .into_iter()
            .for_each(|count| self.value_warnings.add(count));
        for (index, item) in batch.items {
            let line = self.lines + index + 1;
            match item {
                Item::Run(run) => {
                    self.count(run.stream, run.rows.len() as u64);
                    self.append(
                        run.stream,
                        &batch.partitions[run.partition],
                        line,
                        &batch.rows[run.rows],
                        &batch.bytes[run.start..],
                    )?;
                    // One batch can fill a block of each of hundreds of files, and bring them all back from the spill.
                    self.relieve_pressure()?;
                }
                Item::Checkpoint(scope, body) => {
                    self.evidence.has_checkpoint = true;
                    match scope {
                        Scope::Stream(stream) => self.seen[stream].has_own_checkpoint = true,
                        Scope::Unknown => self.stats.note_unknown_checkpoint(line),
                        Scope::All => {}
                    }
                    self.files.note_checkpoint(scope, line);
                    self.checkpoints.push(scope, line, &body);
                    self.close_ripe(scope)?;
                }
                Item::Status(stream, status) => {
                    self.evidence.has_status = true;
                    if let Some(seen) = stream.map(|stream| &mut self.seen[stream]) {
                        seen.status = seen.status.max(status);
                    }
                }
                Item::Transfer(transfer) => {
                    // Two copies of one file must land in order.
                    self.wait_until(|this| {
                        this.transfers.len() < TRANSFERS_AT_ONCE
                            && !this.transfers.contains(&transfer.key)
                    })?;
                    match Staged::open(&transfer.staged, &self.engine.plan.staging_folder) {
                        Ok(staged) => self.start_transfer(*transfer, staged, line),
                        Err(failure) => return Ok(Some(bad_line(line, failure))),
                    }
                }
                Item::SourceFailed(message) => {
                    self.evidence.source_failed = true;
                    match self.source_error {
                        None => self.source_error = Some(message),
                        Some(_) => warn!("The source also failed with {message}."),
                    }
                }
                Item::OtherCommand(command) => self.evidence.other_command = Some(command),
                Item::UnknownType => {
                    self.evidence.has_other_text = true;
                    self.stats.note_unknown_type();
                }
                Item::Stray => {
                    self.evidence.has_other_text = true;
                    self.stats.note_stray(line);
                }
                Item::InvalidUtf8 => self.stats.note_invalid_utf8(line),
                Item::Failed(failure) => return Ok(Some(bad_line(line, failure))),
            }
        }
        self.lines += batch.lines;
        self.stats.input_bytes += batch.input_bytes as u64;
        Ok(None)
    }

    fn count(&mut self, stream: usize, records: u64) {
        self.checkpoints.ledger.count(stream, records);
        self.seen[stream].records += records;
        self.evidence.has_record = true;
        self.stats.note_records(stream, records);
    }

    fn start_transfer(&mut self, transfer: Transfer, staged: Staged, line: u64) {
        self.count(transfer.stream, u64::from(!transfer.has_row));
        self.transfers.insert(transfer.key.clone());
        let hold = self.checkpoints.ledger.hold(transfer.stream, line);
        self.stats.note_sent(transfer.stream, 0);
        let contents = Contents {
            hold,
            rows: 0,
            last_line: line,
            was_quiet: false,
        };
        self.uploads
            .spawn(transfer.run(staged, contents, self.uploads.clone()));
    }

    fn judge(&self) -> Ending {
        let streams = self.engine.plan.streams.iter().zip(&self.seen);
        let evidence = Evidence {
            covers_every_record: self.checkpoints.ledger.covers_every_record(),
            ..self.evidence
        };
        Ending::judge(
            streams.map(|(plan, seen)| (plan.name.as_str(), plan.replaces, *seen)),
            evidence,
            self.source_error.as_deref(),
        )
    }

    fn store_the_rest(&mut self, ending: &Ending) -> Result<()> {
        self.order = Order::OfInput;
        for id in self.files.open_ids(|_| true) {
            // The retry of a failed sync sends again the rows that no checkpoint covers.
            let is_wanted = self.files.get(id).is_some_and(|file| {
                ending.failure.is_none()
                    || ending.replaces(file.stream)
                    || self.checkpoints.ledger.is_awaited(&file.hold)
            });
            if is_wanted {
                self.close(id)?
            } else {
                self.discard(id)?
            }
        }
        self.wait_until_stored()?;
        ending
            .warnings
            .iter()
            .for_each(|warning| warn!("{warning}"));
        Ok(())
    }

    /// An upload that is stopped ends without an error, so idleness alone does not prove success.
    fn wait_until_stored(&mut self) -> Result<()> {
        self.wait_until(|this| this.packs == 0 && this.uploads.is_idle())?;
        self.engine.check_alive()
    }

    fn abort_uploads(&mut self) {
        self.uploads.cancel.cancel();
        let deadline = Instant::now() + ABORT_TIME;
        while !self.uploads.is_idle()
            && let Ok(event) = self.events.recv_deadline(deadline)
        {
            if let Event::Upload(Notice::Ended(outcome)) = event {
                // The failure that led here is the one to report.
                let _ = self.note_upload(outcome);
            }
        }
    }

    fn wait_until(&mut self, is_done: impl Fn(&Self) -> bool) -> Result<()> {
        loop {
            while let Ok(event) = self.events.try_recv() {
                self.handle(event)?;
            }
            let is_tick = self.last_tick.elapsed() >= self.engine.budget.tick;
            if is_tick {
                self.last_tick = Instant::now();
                self.engine.reporter.progress(self.progress());
                self.value_warnings.report_new(&self.engine.plan);
            }
            if is_tick || self.has_stored {
                self.has_stored = false;
                self.hand_back(self.order)?;
                self.engine.check_alive()?;
            }
            if is_done(self) {
                return Ok(());
            }
            if let Ok(event) = self
                .events
                .recv_deadline(self.last_tick + self.engine.budget.tick)
            {
                self.handle(event)?;
            }
        }
    }

    fn progress(&self) -> Progress {
        let has_input_ended = self.order == Order::OfInput;
        let is_store_behind = !self.uploads.has_room() || self.transfers.len() >= TRANSFERS_AT_ONCE;
        let waiting_for = if is_store_behind || self.engine.bucket.stalled_for() >= STALLED {
            Bottleneck::Store
        } else if self.is_short_of_memory {
            Bottleneck::Memory
        } else if self.packs > 0 || !self.input_gate.is_unused() {
            Bottleneck::Workers
        } else if has_input_ended {
            Bottleneck::Store
        } else {
            Bottleneck::Input
        };
        Progress {
            records: self.stats.records,
            bytes: self.stats.input_bytes,
            waiting_for,
        }
    }

    fn handle(&mut self, event: Event) -> Result<()> {
        match event {
            Event::Input(place, arrival) => drop(self.arrivals.insert(place, arrival)),
            Event::Packed { file, stream } => self.accept(file, stream)?,
            Event::Upload(Notice::Ended(outcome)) => self.note_upload(outcome)?,
            Event::Upload(Notice::RoomFreed) => {}
        }
        Ok(())
    }

    fn note_upload(&mut self, outcome: Result<Option<Stored>>) -> Result<()> {
        self.uploads.note_end();
        if let Some(stored) = outcome? {
            self.stats.note_stored(&stored, &self.engine);
            self.has_stored = true;
            // Files that were closed for one checkpoint's sake must not close more for the next.
            if !stored.contents.was_quiet {
                let (stream, full_size) = (
                    stored.stream,
                    self.engine.plan.streams[stored.stream].rotation.max_bytes,
                );
                self.files.note_stored(&StoredFile {
                    stream,
                    last_line: stored.contents.last_line,
                    bytes: stored.bytes,
                    full_size,
                });
            }
            self.written
                .note(&self.engine.plan, stored.stream, &stored.key);
            if stored.is_transfer {
                self.transfers.remove(&stored.key);
            }
            self.checkpoints.ledger.release(stored.contents.hold);
        }
        Ok(())
    }

    fn hand_back(&mut self, order: Order) -> Result<()> {
        self.checkpoints
            .hand_back(order, &*self.engine.reporter)
            .map_err(|error| self.spill_failure("A waiting STATE", &error))
    }

    fn spill_failure(&self, what: &str, error: &io::Error) -> Error {
        let folder = self.engine.plan.temp_folder.display();
        Error::system(format!(
            "{what} could not be processed: {error}. Check the disk that holds the temp folder {folder}."
        ))
    }
}

fn bad_line(line: u64, failure: Error) -> Error {
    failure.at(format!("Bad input at line {line}"))
}

/// The reader's thread.
fn feed(
    mut reader: Reader,
    engine: &Arc<Engine>,
    workers: &Workers,
    events: &Sender<Event>,
    has_ended: impl Fn() -> bool,
) {
    for place in (0..).take_while(|_| !has_ended()) {
        match reader.next_chunk() {
            Ok(Some(chunk)) => workers.run(scan_job(place, chunk, engine, events)),
            // Nobody listens once the sync has failed.
            end => return drop(events.send(Event::Input(place, Arrival::End(end.map(drop))))),
        }
    }
}

fn scan_job(
    place: u64,
    mut chunk: Chunk,
    engine: &Arc<Engine>,
    events: &Sender<Event>,
) -> impl FnOnce(&mut Scratch) + use<> {
    let (engine, events) = (engine.clone(), events.clone());
    move |scratch| {
        let batch = Batch::build(&mut chunk, &engine, &mut scratch.batch);
        let _ = events.send(Event::Input(place, Arrival::Batch(batch, chunk)));
    }
}
