//! SIGTERM and SIGINT.

use tokio::runtime::Runtime;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::error::{Error, Result};

pub struct Signals {
    terminate: Signal,
    interrupt: Signal,
}

impl Signals {
    /// From now on, neither signal ends the process by itself.
    pub fn watch(runtime: &Runtime) -> Result<Self> {
        let _inside = runtime.enter();
        let watch = |kind| {
            signal(kind).map_err(|error| {
                Error::system(format!(
                    "The connector could not watch for signals: {error}."
                ))
            })
        };
        Ok(Self {
            terminate: watch(SignalKind::terminate())?,
            interrupt: watch(SignalKind::interrupt())?,
        })
    }

    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}
