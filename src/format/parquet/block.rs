//! Encodes one block of rows as pages, on a worker.

use std::cell::RefCell;
use std::io;

use bytes::Bytes;

use super::column::Column;
use super::pages::{Chunk, PageBuffers, PageEncoder};
use super::plan::ParquetPlan;
use super::shred::shred;
use super::turn::Turn;
use crate::format::codec::Compressors;
use crate::format::encoder::{Block, Ends};

/// How much unused buffer space a worker keeps between blocks, for all columns together.
const KEPT_COLUMN_BYTES: usize = 1 << 20;

thread_local! {
    /// A worker keeps its buffers from block to block.
    static SCRATCH: RefCell<Scratch> = RefCell::default();
}

#[derive(Default)]
struct Scratch {
    /// These are empty between blocks.
    columns: Vec<Column>,
    pages: PageBuffers,
}

/// A block that waits to be encoded. It is safe to drop it instead: see [`Turn`].
pub struct Task {
    pub block: Block,
    pub turn: Turn,
}

pub struct EncodedBlock {
    pub block: Block,
    /// The block's pages, by column.
    pub chunks: Vec<Chunk>,
}

impl Task {
    pub fn encode(
        self,
        plan: &ParquetPlan,
        rows: Bytes,
        compressors: &mut Compressors,
    ) -> io::Result<EncodedBlock> {
        SCRATCH.with_borrow_mut(|scratch| {
            let encoded = self.encode_with(plan, rows, scratch, compressors);
            if encoded.is_err() {
                // The values left behind must not end up in this worker's next block.
                scratch.columns.clear();
            }
            encoded
        })
    }

    fn encode_with(
        self,
        plan: &ParquetPlan,
        rows: Bytes,
        scratch: &mut Scratch,
        compressors: &mut Compressors,
    ) -> io::Result<EncodedBlock> {
        let Task { block, mut turn } = self;
        let Scratch { columns, pages } = scratch;
        columns.resize_with(plan.leaves.len(), Column::default);
        for (column, leaf) in columns.iter_mut().zip(&plan.leaves) {
            column.is_in_list = leaf.max_repetition > 0;
        }
        shred(&plan.fields, &rows, block.rows, columns)
            .ok_or_else(|| io::Error::other("a block of rows does not fit its schema"))?;
        drop(rows);

        // A sparse stream fills other columns in each block, and their spare room would add up.
        let kept_bytes = (KEPT_COLUMN_BYTES / columns.len().max(1)).min(4096);
        let mut encoder = PageEncoder {
            options: plan.options,
            columns: columns.len(),
            compressors,
            buffers: pages,
        };
        let mut chunks = Vec::with_capacity(columns.len());
        for (column, leaf) in columns.iter_mut().zip(&plan.leaves) {
            chunks.push(encoder.encode(column, leaf, &mut turn, block.ends >= Ends::Group)?);
            column.recycle(kept_bytes);
        }
        Ok(EncodedBlock { block, chunks })
    }
}
