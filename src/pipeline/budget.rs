//! The memory limit, cut into one share for each stage so that none can starve another.
//!
//! A full share makes the sequencer wait or spill. That keeps frames in the input's share, which
//! makes the lanes wait. What the shares leave is for the program itself and the allocator.

use std::time::Duration;

use tracing::warn;

use super::plans::Plans;
use crate::config::{self, Config, Environment, Format};

const MB: usize = config::MB as usize;
/// What the program takes with a few streams, which the shares leave room for.
const PROGRAM: usize = 12 * MB;
/// A frame's reservation covers it and the rows that are made of it.
pub const MEMORY_PER_INPUT_BYTE: usize = 3;
/// A block's reservation covers its rows and their encoded form.
pub const MEMORY_PER_BLOCK_BYTE: usize = 2;

/// Sizes are in bytes.
#[derive(Debug, Clone)]
pub struct Budget {
    pub workers: usize,
    /// What a lane aims at for one frame.
    pub frame_size: usize,
    pub max_block: usize,
    pub part_size: usize,
    /// The share of frames, from their reading until the sequencer is done with them.
    pub input: usize,
    /// The share of open files and waiting checkpoints.
    pub held: usize,
    /// The share of blocks that are being encoded.
    pub encoding: usize,
    /// The share of parts and files that are being sent.
    pub uploading: usize,
    /// The most that may be spilled to disk.
    pub spill: u64,
    /// What must be stored behind a checkpoint for each file that is closed early for its sake.
    pub backlog_per_file: u64,
    /// How often an idle sequencer looks at the clock and at the stop signal.
    pub tick: Duration,
}

impl Budget {
    /// Call it once the plans are registered, since what they take comes off the limit. So
    /// does `source_memory`, which the source needs beside its frames.
    pub fn new(
        config: &Config,
        environment: &Environment,
        plans: &Plans,
        source_memory: usize,
    ) -> Self {
        let whole = config.memory_limit as usize;
        let taken = Environment::resident_memory().saturating_sub(PROGRAM) + plans.reload_reserve();
        if taken > whole {
            warn!(
                "The streams' plans alone take {} MB, so the run will pass its memory limit. \
                 Raise memory_limit_mb, or write fewer streams at once.",
                taken / MB
            );
        }
        let limit = whole.saturating_sub(taken + source_memory).max(whole / 4);
        let percent = |share: usize| limit / 100 * share;
        let per_worker = 10 * MB + plans.most_worker_memory();
        let workers = environment.cores.min(percent(50) / per_worker).max(1);
        let part_size = config.part_size as usize;

        // More than keeps the workers and the network busy would only raise the peak.
        let enough_frames = (2 * workers + 2) * MEMORY_PER_INPUT_BYTE * MB;
        let enough_parts = (workers.max(2) * 2 - 1) * part_size.max(16 * MB);
        let (held, uploading) = if matches!(config.format, Format::Parquet(_)) {
            // Parquet's waiting rows and its pages lie in different threads' heaps, and each heap
            // keeps its peak, so a small limit has no room for both. It also gives out a whole row
            // group at once.
            let held = (limit.saturating_sub(72 * MB) / 2).clamp(percent(22), percent(35));
            (held, percent(20))
        } else {
            (percent(35), percent(20).min(enough_parts))
        };
        Self {
            workers,
            frame_size: MB,
            max_block: percent(15) / MEMORY_PER_BLOCK_BYTE / (workers + 1),
            part_size,
            input: percent(15).min(enough_frames),
            held,
            encoding: percent(15),
            uploading,
            spill: environment.spill_limit,
            backlog_per_file: config::MB,
            tick: Duration::from_millis(200),
        }
    }

    /// Takes from the open files' share what something else turns out to need, up to half of it.
    pub fn set_aside(&mut self, bytes: usize) {
        self.held -= bytes.min(self.held / 2);
    }

    /// The size of a frame, such that those which `lanes` lanes are still filling take little.
    pub fn frame_size_for(&self, lanes: usize) -> usize {
        const SMALLEST: usize = 64 << 10;
        let each = self.input / MEMORY_PER_INPUT_BYTE / lanes.max(1);
        self.frame_size.min(each.max(SMALLEST))
    }
}
