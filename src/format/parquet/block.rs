//! Encodes one block of rows as pages, on a worker.

use std::cell::RefCell;
use std::io;

use super::column::Column;
use super::pages::{Chunk, PageBuffers, PageEncoder};
use super::plan::ParquetPlan;
use super::shred::shred;
use super::stripe;
use super::turn::Turn;
use crate::format::codec::Compressors;
use crate::format::encoder::{Block, Ends, StripePlace};
use crate::spool::Spool;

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
        rows: Spool,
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
        rows: Spool,
        scratch: &mut Scratch,
        compressors: &mut Compressors,
    ) -> io::Result<EncodedBlock> {
        let Task { block, mut turn } = self;
        let Scratch { columns, pages } = scratch;
        Column::fit(columns, &plan.leaves);
        fill(plan, &block, rows, columns)?;

        let mut encoder = PageEncoder {
            options: plan.options,
            columns: columns.len(),
            compressors,
            buffers: pages,
        };
        let mut chunks = Vec::with_capacity(columns.len());
        for (column, leaf) in columns.iter_mut().zip(&plan.leaves) {
            chunks.push(encoder.encode(column, leaf, &mut turn, block.ends >= Ends::Group)?);
            column.recycle(plan.leaves.len());
        }
        Ok(EncodedBlock { block, chunks })
    }
}

/// Moves a block's rows and stripes into `columns`.
fn fill(
    plan: &ParquetPlan,
    block: &Block,
    mut rest: Spool,
    columns: &mut [Column],
) -> io::Result<()> {
    let misfit = || io::Error::other("a block of rows does not fit its schema");
    let (mut row, mut byte) = (0, 0);
    for StripePlace { rows, bytes } in &block.stripes {
        let before = rest.take_front(bytes.start - byte)?;
        shred(&plan.fields, &before, rows.start - row, columns).ok_or_else(misfit)?;
        stripe::append(&rest.take_front(bytes.len())?, columns).ok_or_else(misfit)?;
        (row, byte) = (rows.end, bytes.end);
    }
    shred(&plan.fields, &rest.into_bytes()?, block.rows - row, columns).ok_or_else(misfit)
}
