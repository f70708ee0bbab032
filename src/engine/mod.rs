//! The pipeline from lines of input to objects in a bucket. `docs/architecture.md` has the picture.

mod advice;
mod batch;
mod budget;
mod checkpoints;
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
#[cfg(test)]
mod simulation;
mod tally;
mod transfer;
mod upload;
mod workers;

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

pub use advice::advise;
pub use budget::Budget;
pub use plan::{Plan, StreamSpec};
pub use probe::probe;
pub use seam::{Decoder, FileReference, Input, Level, Message, Reporter, Scope, Status};

use crate::failure::{Failure, Result};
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
    pub fn run(self, input: Box<dyn Input>) -> Result<()> {
        let engine = Arc::new(self);
        let snapshot = engine.block_on(Snapshot::take(&engine))?;
        let outcome = Sequencer::start(&engine, input)?.run();
        if let Some(failure) = engine.bucket.failed_abort() {
            engine.warn(&format!(
                "An unfinished upload stays in the bucket until a lifecycle rule removes it. {failure}"
            ));
        }
        let (ending, written) = outcome?;
        // The platform cancels a sync by closing our pipes, which must not pass for its end.
        engine.check_alive()?;
        let swept = engine.block_on(snapshot.sweep(&engine, &ending.replaced, &written));
        engine.first_of(ending.failure.into_iter().chain(swept.err()))
    }

    fn warn(&self, message: &str) {
        self.reporter.log(Level::Warning, message);
    }

    /// A sync ends with one failure, so the others are logged.
    fn first_of(&self, failures: impl IntoIterator<Item = Failure>) -> Result<()> {
        let mut failures = failures.into_iter();
        let first = failures.next();
        failures.for_each(|failure| self.warn(&failure.message));
        first.map_or(Ok(()), Err)
    }

    fn block_on<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.runtime.block_on(self.stop.run_until_cancelled(work)).unwrap_or_else(|| Err(stopped()))
    }

    fn check_alive(&self) -> Result<()> {
        if self.stop.is_cancelled() { Err(stopped()) } else { self.reporter.check_open() }
    }
}

fn stopped() -> Failure {
    Failure::transient(
        "The sync was stopped by a signal. Every echoed STATE's records are in the bucket; run it again to go on.",
    )
}
