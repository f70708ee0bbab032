//! Parquet files whose pages are encoded in parallel.
//!
//! The `parquet` crate's column writers take a whole column chunk on one thread, and cost too much
//! to set up for thousands of small files. So each block of rows becomes pages on its own.

mod bounds;
mod column;
mod dictionary;
mod footer;
mod hybrid;
mod pages;
mod plan;
mod schema;
mod shred;
mod thrift;

use std::cell::RefCell;
use std::io;
use std::sync::Arc;

use bytes::Bytes;

use super::codec::Compressors;
use super::encoder::{Block, Buffered, Ends, Sizes};
use super::parts::Container;
use crate::config::ParquetOptions;
use crate::error::Result;
use crate::schema::Field;
use crate::spool::{SpillFile, Spool};
use column::Column;
use dictionary::SharedDictionary;
use footer::{Footer, MAGIC};
use pages::{Chunk, PageEncoder};
use plan::ParquetPlan;

/// What a worker keeps, for all columns together, of buffers that its last block hardly used.
const KEPT_COLUMN_BYTES: usize = 1 << 20;

thread_local! {
    /// A worker keeps its buffers from block to block.
    static SCRATCH: RefCell<Scratch> = RefCell::default();
}

pub struct ParquetContainer(ParquetPlan);

pub struct Task {
    block: Block,
    dictionaries: Arc<[SharedDictionary]>,
    turn: u32,
}

impl ParquetContainer {
    pub fn new(message_name: &str, fields: &[&Field], options: ParquetOptions) -> Result<Self> {
        ParquetPlan::new(message_name, fields, options).map(Self)
    }
}

impl Container for ParquetContainer {
    type File = ParquetFile;
    type Task = Task;
    type Encoded = EncodedBlock;

    fn sizes(&self) -> Sizes {
        self.0.sizes()
    }

    fn prepare(&self, file: &mut ParquetFile, block: Block) -> Task {
        file.prepare(&self.0, block)
    }

    fn encode(
        &self,
        task: Task,
        rows: Bytes,
        compressors: &mut Compressors,
    ) -> io::Result<EncodedBlock> {
        let Task {
            block,
            dictionaries,
            turn,
        } = task;
        let chunks = SCRATCH.with_borrow_mut(|scratch| {
            pack(
                &self.0,
                rows,
                block,
                &dictionaries,
                turn,
                scratch,
                compressors,
            )
        })?;
        Ok(EncodedBlock { block, chunks })
    }

    fn append(
        &self,
        file: &mut ParquetFile,
        encoded: EncodedBlock,
        out: &mut Spool,
    ) -> io::Result<()> {
        file.append(&self.0, encoded, out)
    }

    fn buffered(file: &ParquetFile) -> Buffered {
        file.buffered()
    }

    fn spill(file: &mut ParquetFile, spill: &Arc<SpillFile>) -> io::Result<()> {
        file.spill(spill)
    }
}

#[derive(Default)]
struct Scratch {
    columns: Vec<Column>,
    pages: pages::Buffers,
}

pub struct EncodedBlock {
    block: Block,
    chunks: Vec<Chunk>,
}

#[derive(Default)]
pub struct ParquetFile {
    /// The row group that new blocks join.
    filling: Option<Filling>,
    /// The row group whose pieces are arriving.
    chunks: Vec<Chunk>,
    group_rows: u64,
    buffered: Buffered,
    footer: Footer,
    written: u64,
    /// Of the pieces so far, to tell from a weight how large a row group will be.
    packed_weight: u64,
    packed_size: u64,
}

struct Filling {
    dictionaries: Arc<[SharedDictionary]>,
    blocks: u32,
    weight: u64,
}

impl ParquetFile {
    fn prepare(&mut self, plan: &ParquetPlan, mut block: Block) -> Task {
        let mut group = self.filling.take().unwrap_or_else(|| Filling {
            dictionaries: plan
                .leaves
                .iter()
                .map(|_| SharedDictionary::default())
                .collect(),
            blocks: 0,
            weight: 0,
        });
        let (dictionaries, turn) = (group.dictionaries.clone(), group.blocks);
        group.blocks += 1;
        group.weight += block.size_bound;
        let size_per_weight = if self.packed_weight == 0 {
            0.75
        } else {
            self.packed_size as f64 / self.packed_weight as f64
        };
        if (group.weight + block.size_bound / 2) as f64 * size_per_weight
            >= plan.options.row_group_size as f64
        {
            block.ends = block.ends.max(Ends::Group);
        }
        self.filling = (block.ends == Ends::Nothing).then_some(group);
        Task {
            block,
            dictionaries,
            turn,
        }
    }

    fn append(
        &mut self,
        plan: &ParquetPlan,
        EncodedBlock { block, chunks }: EncodedBlock,
        out: &mut Spool,
    ) -> io::Result<()> {
        self.group_rows += block.rows;
        self.packed_weight += block.size_bound;
        self.packed_size += chunks
            .iter()
            .map(Chunk::size_before_compression)
            .sum::<u64>();
        if self.chunks.is_empty() {
            self.chunks = chunks;
        } else {
            for ((chunk, more), leaf) in self.chunks.iter_mut().zip(chunks).zip(&plan.leaves) {
                chunk.append(more, leaf);
            }
        }
        if block.ends >= Ends::Group {
            self.write_group(plan, out);
        }
        let open_footer = if self.chunks.is_empty() {
            0
        } else {
            plan.group_footer_bound
        };
        self.buffered = Buffered {
            bytes: self.chunks.iter().map(Chunk::size_bound).sum::<u64>()
                + self.footer.groups.len() as u64
                + open_footer,
            margin: self.chunks.iter().map(Chunk::margin).sum::<u64>() + open_footer,
            group_memory: self.chunks.iter().map(Chunk::memory).sum(),
            file_memory: 0,
        };
        if block.ends == Ends::File {
            std::mem::take(&mut self.footer).write(plan, out)?;
            self.buffered = Buffered::default();
        }
        Ok(())
    }

    fn write_group(&mut self, plan: &ParquetPlan, out: &mut Spool) {
        let chunks = std::mem::take(&mut self.chunks);
        if self.written == 0 {
            out.extend_from_slice(MAGIC);
            self.written = MAGIC.len() as u64;
        }
        let rows = std::mem::take(&mut self.group_rows);
        if rows == 0 {
            return;
        }
        self.footer.add_group(rows, self.written, &chunks, plan);
        for page in chunks
            .into_iter()
            .flat_map(|chunk| chunk.dictionary_page.into_iter().chain(chunk.pages))
        {
            self.written += page.len() as u64;
            out.push(page);
        }
    }

    pub fn buffered(&self) -> Buffered {
        Buffered {
            file_memory: self.footer.groups.memory(),
            ..self.buffered
        }
    }

    pub fn spill(&mut self, spill: &Arc<SpillFile>) -> io::Result<()> {
        self.footer.groups.spill(spill)
    }
}

fn pack(
    plan: &ParquetPlan,
    rows: Bytes,
    block: Block,
    dictionaries: &[SharedDictionary],
    turn: u32,
    scratch: &mut Scratch,
    compressors: &mut Compressors,
) -> io::Result<Vec<Chunk>> {
    let Scratch { columns, pages } = scratch;
    columns.resize_with(plan.leaves.len(), Column::default);
    for (column, leaf) in columns.iter_mut().zip(&plan.leaves) {
        column.is_in_list = leaf.max_repetition > 0;
    }
    shred::shred(&plan.fields, &rows, block.rows, columns)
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
    let encode = |((column, leaf), dictionary): ((&mut Column, _), _)| {
        let chunk = encoder.encode(column, leaf, dictionary, turn, block.ends >= Ends::Group);
        column.recycle(kept_bytes);
        chunk
    };
    columns
        .iter_mut()
        .zip(&plan.leaves)
        .zip(dictionaries)
        .map(encode)
        .collect()
}
