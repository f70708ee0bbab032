//! The threads that decode frames and encode blocks.

use std::thread::{Builder, Scope};

use crossbeam_channel::{Receiver, Sender, select_biased, unbounded};

use crate::error::{Error, Result};
use crate::format::{Compressors, RowScratch};
use crate::json::Scanner;

/// What a worker keeps from job to job.
#[derive(Default)]
pub struct Scratch {
    pub scanner: Scanner,
    pub rows: RowScratch,
    /// The size of its last batch's rows over that of their messages.
    pub growth: Option<f64>,
    pub compressors: Compressors,
}

type Job = Box<dyn FnOnce(&mut Scratch) + Send>;

/// The threads end once the last clone of this is dropped.
#[derive(Clone)]
pub struct Workers {
    urgent: Sender<Job>,
    ordinary: Sender<Job>,
}

impl Workers {
    pub fn start<'scope>(scope: &'scope Scope<'scope, '_>, count: usize) -> Result<Self> {
        let (urgent, urgent_jobs) = unbounded();
        let (ordinary, ordinary_jobs) = unbounded();
        for _ in 0..count {
            let (urgent_jobs, ordinary_jobs) = (urgent_jobs.clone(), ordinary_jobs.clone());
            spawn(scope, "worker", move || work(&urgent_jobs, &ordinary_jobs))?;
        }
        Ok(Self { urgent, ordinary })
    }

    /// For work that frees memory, or that the sequencer is waiting for.
    pub fn run_first(&self, job: impl FnOnce(&mut Scratch) + Send + 'static) {
        // Sending cannot fail, since the threads outlive every sender.
        let _ = self.urgent.send(Box::new(job));
    }

    pub fn run(&self, job: impl FnOnce(&mut Scratch) + Send + 'static) {
        let _ = self.ordinary.send(Box::new(job));
    }
}

fn work(urgent: &Receiver<Job>, ordinary: &Receiver<Job>) {
    let mut scratch = Scratch::default();
    loop {
        let job = select_biased! {
            recv(urgent) -> job => job,
            recv(ordinary) -> job => job,
        };
        let Ok(job) = job else { return };
        job(&mut scratch);
    }
}

/// Starts a thread that is joined when `scope` ends.
pub fn spawn<'scope>(
    scope: &'scope Scope<'scope, '_>,
    name: &str,
    work: impl FnOnce() + Send + 'scope,
) -> Result<()> {
    /// Room for the deepest record that the scanner lets through.
    const STACK: usize = 8 << 20;
    match Builder::new()
        .name(name.to_owned())
        .stack_size(STACK)
        .spawn_scoped(scope, work)
    {
        Ok(_) => Ok(()),
        Err(error) => {
            let message = format!(
                "A thread could not be started: {error}. Raise the container's process limit."
            );
            Err(Error::system(message).caused_by(error))
        }
    }
}
