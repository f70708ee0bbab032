//! Everything after the open files: the encode queue, the uploads, the checkpoints, the
//! splits and the tables' commits.
//!
//! The sequencer waits for other threads only here, and handles their events meanwhile. An event
//! can change these parts, and has no way to reach an open file.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;
use tokio_util::sync::CancellationToken;

use super::checkpoints::Checkpoints;
use super::context::{Pipeline, stopped};
use super::encode_queue::EncodeQueue;
use super::events::{Event, UploadId, Uploaded};
use super::ids::StreamId;
use super::ledger::Order;
use super::splits::Splits;
use super::summary::Files;
use super::table_rows::Arrivals;
use super::transactions::Transactions;
use super::uploads::{DataFile, Uploads};
use crate::error::Result;
use crate::spool::SpillFile;
use crate::store::Bucket;
use crate::telemetry::{Bottleneck, Progress};

/// With no request ending for this long, the store holds the run up even if there is room for
/// input.
const STALLED: Duration = Duration::from_secs(5);
/// How long a failed run waits for its uploads to be aborted. Kubernetes kills after 30 seconds.
const ABORT_TIME: Duration = Duration::from_secs(20);

pub struct Delivery {
    pub encode_queue: EncodeQueue,
    pub uploads: Uploads,
    pub checkpoints: Checkpoints,
    pub splits: Splits,
    pub transactions: Transactions,
    pub arrivals: Arrivals,
    pub order: Order,
    /// What the progress line blames for a wait, unless the store is behind.
    pub waiting_for: Bottleneck,
    /// The files that have been stored since [`Delivery::take_stored`].
    stored: Vec<DataFile>,
    /// What tables have committed since [`Delivery::take_committed`].
    committed: Vec<(StreamId, Files)>,
    /// A hold has been released since checkpoints were last acknowledged.
    has_released: bool,
    events: Receiver<Event>,
    ticker: Ticker,
    spill: Arc<SpillFile>,
}

/// What must be looked at regularly, even while nothing happens.
struct Ticker {
    interval: Duration,
    next: Instant,
    progress: Arc<Progress>,
    bucket: Arc<Bucket>,
    stop: CancellationToken,
}

impl Delivery {
    pub fn new(
        pipeline: &Pipeline,
        encode_queue: EncodeQueue,
        uploads: Uploads,
        checkpoints: Checkpoints,
        splits: Splits,
        transactions: Transactions,
        events: Receiver<Event>,
    ) -> Self {
        Self {
            encode_queue,
            uploads,
            checkpoints,
            splits,
            transactions,
            arrivals: Arrivals::new(&pipeline.spill),
            committed: Vec::new(),
            order: Order::PerStream,
            waiting_for: Bottleneck::Input,
            stored: Vec::new(),
            has_released: false,
            events,
            ticker: Ticker {
                interval: pipeline.budget.tick,
                next: Instant::now() + pipeline.budget.tick,
                progress: pipeline.progress.clone(),
                bucket: pipeline.bucket.clone(),
                stop: pipeline.stop.clone(),
            },
            spill: pipeline.spill.clone(),
        }
    }

    pub fn take_stored(&mut self) -> Vec<DataFile> {
        std::mem::take(&mut self.stored)
    }

    pub fn take_committed(&mut self) -> Vec<(StreamId, Files)> {
        std::mem::take(&mut self.committed)
    }

    /// Handles the events that have come, and acknowledges what is due. It fails if an upload has
    /// failed, if the run was stopped, or if the source's peer has gone.
    pub fn poll(&mut self) -> Result<()> {
        while let Ok(event) = self.events.try_recv() {
            self.handle(event)?;
        }
        let now = Instant::now();
        let is_tick = now >= self.ticker.next;
        if is_tick {
            self.ticker.next = now + self.ticker.interval;
            self.report_progress();
            self.transactions.wake();
        }
        if is_tick || self.has_released {
            self.has_released = false;
            self.acknowledge_due()?;
            self.check_alive()?;
        }
        Ok(())
    }

    /// Blocks until the next event or tick.
    pub fn wait(&mut self) -> Result<()> {
        match self.events.recv_deadline(self.ticker.next) {
            Ok(event) => self.handle(event),
            Err(_) => Ok(()),
        }
    }

    pub fn wait_until(&mut self, is_done: impl Fn(&Self) -> bool) -> Result<()> {
        self.poll()?;
        while !is_done(self) {
            self.wait()?;
            self.poll()?;
        }
        Ok(())
    }

    /// Waits until every closed file is in the bucket, or staged there.
    pub fn wait_until_stored(&mut self) -> Result<()> {
        self.wait_until(|this| this.encode_queue.is_idle() && this.uploads.is_idle())?;
        // An upload that is stopped ends without an error, so idleness alone does not prove
        // success.
        self.check_alive()
    }

    /// Aborts the uploads that still run. Those that finish meanwhile count as stored.
    pub fn abort_uploads(&mut self) {
        self.uploads.cancel();
        self.transactions.abandon();
        let deadline = Instant::now() + ABORT_TIME;
        while !self.uploads.is_idle() {
            match self.events.recv_deadline(deadline) {
                // The error that led here is the one to report.
                Ok(Event::UploadEnded(id, outcome)) => _ = self.on_upload_ended(id, outcome),
                Ok(_) => {}
                Err(_) => return,
            }
        }
    }

    pub fn acknowledge_due(&mut self) -> Result<()> {
        let outcome = self.checkpoints.acknowledge_due(self.order);
        outcome.map_err(|error| self.spill.read_error("A waiting checkpoint", error))
    }

    pub fn check_alive(&self) -> Result<()> {
        if self.ticker.stop.is_cancelled() {
            return Err(stopped());
        }
        self.checkpoints.flush()
    }

    fn handle(&mut self, event: Event) -> Result<()> {
        match event {
            Event::Encoded(file) => {
                let outcome = self.encode_queue.on_encoded(file, &mut self.uploads);
                outcome.map_err(|error| self.spill.read_error("A block of rows", error))
            }
            Event::UploadEnded(id, outcome) => self.on_upload_ended(id, outcome),
            Event::CommitEnded {
                split,
                files,
                unwanted,
            } => {
                self.splits.on_commit_ended(split, files);
                unwanted
                    .into_iter()
                    .for_each(|file| self.uploads.remove(file));
                Ok(())
            }
            Event::Committed(stream, outcome) => {
                outcome?;
                let (holds, files) = self.transactions.on_committed(stream);
                holds
                    .into_iter()
                    .for_each(|hold| self.checkpoints.release(hold));
                self.has_released = true;
                self.committed.push((stream, files));
                Ok(())
            }
            Event::Wake => Ok(()),
        }
    }

    fn on_upload_ended(&mut self, id: UploadId, outcome: Result<Option<Uploaded>>) -> Result<()> {
        let Some((file, hold)) = self.uploads.ended(id, outcome)? else {
            return Ok(());
        };
        if file.contents.table.is_some() && file.contents.split.is_none() {
            self.transactions.on_uploaded(file, hold);
            return Ok(());
        }
        self.checkpoints.release(hold);
        self.has_released = true;
        match file.contents.split {
            None => self.stored.push(file),
            Some(id) => {
                let unwanted = self.splits.on_uploaded(id, file);
                self.remove(unwanted);
            }
        }
        Ok(())
    }

    /// Removes files that no commit will name.
    pub fn remove(&mut self, files: impl IntoIterator<Item = DataFile>) {
        for unwanted in files.into_iter().filter_map(DataFile::into_unwanted) {
            self.uploads.remove(unwanted);
        }
    }

    fn report_progress(&self) {
        let is_store_behind =
            !self.uploads.has_room() || self.ticker.bucket.stalled_for() >= STALLED;
        self.ticker.progress.report(if is_store_behind {
            Bottleneck::Store
        } else {
            self.waiting_for
        });
    }
}
