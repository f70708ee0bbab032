//! The memory limit, cut into one share for each stage so that none can starve another.
//!
//! A full share makes the sequencer wait or spill, which keeps chunks in the input's share, which
//! makes the reader wait. What the shares leave is for the program itself and the allocator.

use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use super::Plan;
use crate::config::{self, Config, Environment, Format};
use crate::sync::{lock, wait_while};

const MB: usize = config::MB as usize;
/// What the program takes with a small catalog, which the shares leave room for.
const PROGRAM: usize = 12 * MB;
/// A chunk's lease covers it and the rows made of it.
pub const LEASE_PER_INPUT_BYTE: usize = 3;
/// A block's lease covers it and its piece.
pub const LEASE_PER_BLOCK_BYTE: usize = 2;

#[derive(Debug, Clone)]
pub struct Budget {
    pub workers: usize,
    pub chunk_size: usize,
    pub max_line: usize,
    pub max_block: usize,
    pub part_size: usize,
    /// Chunks, from their reading until the sequencer is done with them.
    pub input: usize,
    /// Open files and waiting checkpoints.
    pub held: usize,
    /// Blocks being packed.
    pub packing: usize,
    /// Parts and files being sent.
    pub uploading: usize,
    pub spill: u64,
    /// What must be stored behind a checkpoint for each file that is closed early for its sake.
    pub backlog_per_file: u64,
    /// How often an idle sequencer looks at the clock, and how often checkpoints are handed back.
    pub tick: Duration,
}

impl Budget {
    pub fn new(config: &Config, environment: &Environment, plan: &Plan) -> Self {
        // The plans of a large catalog can take a good part of the limit before any record comes.
        let whole = config.memory_limit as usize;
        let taken =
            Environment::resident_memory().saturating_sub(PROGRAM) + plan.encoders.reserve();
        let limit = whole.saturating_sub(taken).max(whole / 4);
        let percent = |share: usize| limit / 100 * share;
        let per_worker = 10 * MB
            + plan
                .encoders
                .all_sizes()
                .map(|sizes| sizes.worker_memory)
                .max()
                .unwrap_or(0);
        let workers = environment.cores.min(percent(50) / per_worker).max(1);
        let part_size = config.part_size as usize;
        // Parquet gives out a whole row group at once.
        let is_bursty = matches!(config.format, Format::Parquet(_));
        let enough_parts = if is_bursty {
            usize::MAX
        } else {
            (workers.max(2) * 2 - 1) * part_size.max(16 * MB)
        };
        // Parquet's waiting rows and its pages lie in different threads' heaps, and each heap keeps its peak.
        // A small limit has no room for both.
        let held = if is_bursty {
            (limit.saturating_sub(72 * MB) / 2).clamp(percent(22), percent(35))
        } else {
            percent(35)
        };
        Self {
            workers,
            chunk_size: MB,
            max_line: 128 * MB,
            max_block: percent(15) / LEASE_PER_BLOCK_BYTE / (workers + 1),
            part_size,
            // More than keeps the workers and the network busy would only raise the peak.
            input: percent(15).min((2 * workers + 2) * LEASE_PER_INPUT_BYTE * MB),
            held,
            packing: percent(15),
            uploading: percent(20).min(enough_parts),
            spill: environment.spill_limit,
            backlog_per_file: config::MB,
            tick: Duration::from_millis(200),
        }
    }

    /// Takes from the open files' share what something else turns out to need, up to half of it.
    pub fn set_aside(&mut self, bytes: usize) {
        self.held -= bytes.min(self.held / 2);
    }
}

/// A share that a thread of its own waits for.
pub struct Gate {
    limit: usize,
    used: Mutex<usize>,
    freed: Condvar,
}

/// Gives its bytes back when dropped.
pub struct Lease {
    gate: Arc<Gate>,
    bytes: usize,
}

impl Gate {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self {
            limit,
            used: Mutex::new(0),
            freed: Condvar::new(),
        })
    }

    pub fn is_unused(&self) -> bool {
        *lock(&self.used) == 0
    }

    /// A lease larger than the whole share is granted once it would be the only one.
    pub fn lease(self: &Arc<Self>, bytes: usize) -> Lease {
        *wait_while(&self.freed, lock(&self.used), |used| {
            *used > 0 && *used + bytes > self.limit
        }) += bytes;
        Lease {
            gate: self.clone(),
            bytes,
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        *lock(&self.gate.used) -= self.bytes;
        self.gate.freed.notify_one();
    }
}
