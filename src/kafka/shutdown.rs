//! How the parts of a consumer tell each other to stop.

use std::sync::{Arc, Mutex};

use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tracing::warn;

use crate::error::{Error, Result};
use crate::sync::lock;

#[derive(Default)]
pub struct Shutdown {
    /// Asks for what has been read to be stored and committed, and for no more to be read.
    pub drain: CancellationToken,
    /// Gives up on that too.
    pub abandon: CancellationToken,
    failure: Mutex<Option<Error>>,
}

impl Shutdown {
    /// The other partitions are still drained. A run ends with one error, so later ones are logged.
    pub fn fail(&self, error: Error) {
        match &mut *lock(&self.failure) {
            Some(first) if first.message != error.message => warn!("{error}"),
            Some(_) => {}
            unset => *unset = Some(error),
        }
        self.drain.cancel();
    }

    /// Runs `work` in the background, and fails if that does.
    pub fn supervise(
        self: &Arc<Self>,
        runtime: &Handle,
        work: impl Future<Output = Result<()>> + Send + 'static,
    ) -> JoinHandle<()> {
        let shutdown = self.clone();
        runtime.spawn(async move {
            if let Err(error) = work.await {
                shutdown.fail(error);
            }
        })
    }

    pub fn outcome(&self) -> Result<()> {
        lock(&self.failure).clone().map_or(Ok(()), Err)
    }
}
