//! The pipeline from lines of input to objects in a bucket. `docs/architecture.md` has the picture.

mod advice;
mod backlog;
mod batch;
mod budget;
mod checkpoints;
mod encoders;
mod ending;
mod ledger;
mod naming;
mod open_file;
mod overwrite;
mod plan;
mod probe;
mod reader;
mod rotation;
mod seam;
mod sequencer;
mod stats;
mod transfer;
mod upload;
mod value_warnings;
mod workers;

use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use tracing::warn;

pub use advice::{advise, advise_on_fields};
pub use budget::Budget;
pub use plan::{Plan, StreamSpec};
pub use probe::probe;
pub use seam::{
    Bottleneck, Decoder, FileReference, Input, Message, Progress, Reporter, Scope, Status,
};

use crate::error::{Error, Result};
use crate::store::Bucket;
use overwrite::Snapshot;
use sequencer::Sequencer;

/// Everything that the threads of one sync share.
pub struct Engine {
    pub plan: Plan,
    pub budget: Budget,
    pub bucket: Bucket,
    pub decoder: Box<dyn Decoder>,
    pub reporter: Arc<dyn Reporter>,
    pub clock: Box<dyn Fn() -> jiff::Timestamp + Send + Sync>,
    pub runtime: tokio::runtime::Handle,
    /// Ends the sync early, as SIGTERM does.
    pub stop: CancellationToken,
}

impl Engine {
    /// Runs a sync to its end, on the calling thread.
    pub fn run(mut self, input: Box<dyn Input>) -> Result<()> {
        let snapshot = self.block_on(Progress::default(), Snapshot::take(&self));
        let snapshot = snapshot.inspect_err(|_| self.bucket.log_troubles())?;
        self.budget.set_aside(snapshot.memory());
        let engine = Arc::new(self);
        let outcome = engine.write(input, &snapshot);
        engine.bucket.log_troubles();
        outcome
    }

    fn write(self: &Arc<Self>, input: Box<dyn Input>, snapshot: &Snapshot) -> Result<()> {
        let (ending, written, progress) = Sequencer::start(self, input)?.run()?;
        // The platform cancels a sync by closing our pipes, which must not pass for its end.
        self.check_alive()?;
        let swept = self.block_on(progress, snapshot.sweep(self, &ending.replaced, &written));
        self.first_of(ending.failure.into_iter().chain(swept.err()))
    }

    /// A sync ends with one failure, so the others are logged.
    fn first_of(&self, failures: impl IntoIterator<Item = Error>) -> Result<()> {
        let mut failures = failures.into_iter();
        let first = failures.next();
        failures.for_each(|failure| warn!("{failure}"));
        first.map_or(Ok(()), Err)
    }

    /// Runs requests to the store, and goes on reporting progress meanwhile.
    fn block_on<T>(&self, progress: Progress, work: impl Future<Output = Result<T>>) -> Result<T> {
        let report = async {
            loop {
                tokio::time::sleep(self.budget.tick).await;
                self.reporter.progress(Progress {
                    waiting_for: Bottleneck::Store,
                    ..progress
                });
            }
        };
        self.runtime.block_on(async {
            tokio::select! {
                biased;
                () = self.stop.cancelled() => Err(stopped()),
                outcome = work => outcome,
                never = report => never,
            }
        })
    }

    fn check_alive(&self) -> Result<()> {
        if self.stop.is_cancelled() {
            Err(stopped())
        } else {
            self.reporter.check_open()
        }
    }
}

fn stopped() -> Error {
    Error::transient(
        "The sync was stopped by a signal. Every echoed STATE's records are in the bucket; run it again to go on.",
    )
}
