//! The threads that do the work on bytes.

use crossbeam_channel::{Receiver, Sender, select_biased, unbounded};

use super::batch::BatchScratch;
use crate::error::{Error, Result};
use crate::format::Compressors;

/// What a worker keeps from job to job.
#[derive(Default)]
pub struct Scratch {
    pub batch: BatchScratch,
    pub pack: Compressors,
}

type Job = Box<dyn FnOnce(&mut Scratch) + Send>;

/// Jobs of each kind start in the order in which they are given. The threads end with the last clone.
#[derive(Clone)]
pub struct Workers {
    urgent: Sender<Job>,
    ordinary: Sender<Job>,
}

impl Workers {
    pub fn start(count: usize) -> Result<Self> {
        let ((urgent, urgent_jobs), (ordinary, ordinary_jobs)) = (unbounded(), unbounded());
        for _ in 0..count {
            let queues = (urgent_jobs.clone(), ordinary_jobs.clone());
            spawn("worker", move || work(&queues.0, &queues.1))?;
        }
        Ok(Self { urgent, ordinary })
    }

    /// For work that frees memory, or that the sequencer is waiting for.
    pub fn run_first(&self, job: impl FnOnce(&mut Scratch) + Send + 'static) {
        // The threads outlive every sender.
        let _ = self.urgent.send(Box::new(job));
    }

    pub fn run(&self, job: impl FnOnce(&mut Scratch) + Send + 'static) {
        let _ = self.ordinary.send(Box::new(job));
    }
}

fn work(urgent: &Receiver<Job>, ordinary: &Receiver<Job>) {
    let mut scratch = Scratch::default();
    while let Ok(job) = select_biased! { recv(urgent) -> job => job, recv(ordinary) -> job => job }
    {
        job(&mut scratch);
    }
}

pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<()> {
    // Room for the deepest record that the scanner lets through.
    const STACK: usize = 8 << 20;
    let thread = std::thread::Builder::new()
        .name(name.to_owned())
        .stack_size(STACK)
        .spawn(work);
    thread.map(drop).map_err(|error| {
        Error::system(format!(
            "A thread could not be started: {error}. Raise the container's process limit."
        ))
    })
}
