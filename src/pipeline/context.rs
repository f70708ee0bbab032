//! What one run of the pipeline is given.

use std::sync::Arc;

use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::budget::Budget;
use super::plans::Plans;
use crate::error::{Error, Result};
use crate::spool::SpillFile;
use crate::store::Bucket;
use crate::telemetry::{Bottleneck, Progress};

pub type Clock = Arc<dyn Fn() -> jiff::Timestamp + Send + Sync>;

pub struct Pipeline {
    /// Starts the id of every file of this run.
    pub run_id: String,
    pub plans: Arc<Plans>,
    pub budget: Budget,
    pub bucket: Arc<Bucket>,
    /// Takes the bytes that wait, when memory is short.
    pub spill: Arc<SpillFile>,
    pub progress: Arc<Progress>,
    pub clock: Clock,
    /// Runs the requests to the store.
    pub runtime: Handle,
    /// Ends the run early, as SIGTERM does.
    pub stop: CancellationToken,
}

impl Pipeline {
    /// Runs requests to the store before or after the pipeline, with its progress and its stop
    /// signal.
    pub fn block_on<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let report = async {
            loop {
                tokio::time::sleep(self.budget.tick).await;
                self.progress.report(Bottleneck::Store);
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
}

pub fn stopped() -> Error {
    Error::transient(
        "The run was stopped by a signal. The records of every acknowledged checkpoint are in the \
         bucket.",
    )
}
