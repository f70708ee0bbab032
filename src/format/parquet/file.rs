//! One open file: it assigns blocks to row groups, and writes each row group once it is complete.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use super::block::{EncodedBlock, Task};
use super::footer::{Footer, MAGIC};
use super::pages::Chunk;
use super::plan::ParquetPlan;
use super::totals::Totals;
use super::turn::Turns;
use crate::config::ParquetCodec;
use crate::format::encoder::{Block, Buffered, Ends};
use crate::format::statistics::FileStatistics;
use crate::spool::{SpillFile, Spool};

/// The share of its size bound that a block is assumed to take, until one has been measured.
const ASSUMED_SIZE_RATIO: f64 = 0.75;
/// A wasted dictionary is tried again in time, since values and the sizes of row groups change.
const GROUPS_BEFORE_RETRY: u32 = 8;

#[derive(Default)]
pub struct ParquetFile {
    /// The row group that new blocks join.
    open_group: Option<OpenGroup>,
    /// The pages of the row group whose encoded blocks are arriving, by column.
    chunks: Vec<Chunk>,
    group_rows: u64,
    buffered: Buffered,
    footer: Footer,
    written: u64,
    /// The size bounds of the blocks encoded so far, and their real size before compression. The
    /// ratio predicts how large a row group will be.
    encoded_size_bound: u64,
    encoded_size: u64,
    /// The columns whose dictionary was wasted, and how many more row groups will have none.
    plain_columns: BTreeMap<usize, u32>,
    totals: Totals,
    /// Set once a table's file has ended.
    pub statistics: FileStatistics,
}

struct OpenGroup {
    turns: Turns,
    size_bound: u64,
}

impl ParquetFile {
    /// Adds the block to the open row group, and makes it the group's last if that is now full.
    pub fn prepare(&mut self, plan: &ParquetPlan, mut block: Block) -> Task {
        let open = self.open_group.take();
        let mut group = open.unwrap_or_else(|| self.start_group(plan));
        let turn = group.turns.issue();
        group.size_bound += block.size_bound;
        // Counting half of another block ends the group at the block nearest to its target size.
        let expected_size = (group.size_bound + block.size_bound / 2) as f64 * self.size_ratio();
        if expected_size >= plan.options.row_group_size as f64 {
            block.ends = block.ends.max(Ends::Group);
        }
        if block.ends == Ends::Nothing {
            self.open_group = Some(group);
        }
        Task { block, turn }
    }

    fn start_group(&mut self, plan: &ParquetPlan) -> OpenGroup {
        let mut turns = Turns::new(plan.leaves.len());
        self.plain_columns.retain(|&column, groups_left| {
            turns.forgo_dictionary(column);
            *groups_left -= 1;
            *groups_left > 0
        });
        OpenGroup {
            turns,
            size_bound: 0,
        }
    }

    fn size_ratio(&self) -> f64 {
        if self.encoded_size_bound == 0 {
            ASSUMED_SIZE_RATIO
        } else {
            self.encoded_size as f64 / self.encoded_size_bound as f64
        }
    }

    pub fn append(
        &mut self,
        plan: &ParquetPlan,
        EncodedBlock { block, chunks }: EncodedBlock,
        out: &mut Spool,
    ) -> io::Result<()> {
        self.group_rows += block.rows;
        self.encoded_size_bound += block.size_bound;
        self.encoded_size += chunks
            .iter()
            .map(Chunk::size_before_compression)
            .sum::<u64>();
        if self.chunks.is_empty() {
            self.chunks = chunks;
        } else {
            for (chunk, more) in self.chunks.iter_mut().zip(chunks) {
                chunk.append(more);
            }
        }
        if block.ends >= Ends::Group {
            self.write_group(plan, out);
        }
        self.buffered = self.measure_buffered(plan);
        if block.ends == Ends::File {
            let footer = std::mem::take(&mut self.footer);
            footer.write(&plan.schema, plan.leaves.len(), self.written, out)?;
            self.buffered = Buffered::default();
            self.statistics = std::mem::take(&mut self.totals).finish(&plan.leaves, &plan.measured);
        }
        Ok(())
    }

    fn measure_buffered(&self, plan: &ParquetPlan) -> Buffered {
        let open_footer = if self.chunks.is_empty() {
            0
        } else {
            plan.group_footer_bound
        };
        Buffered {
            bytes: self.chunks.iter().map(Chunk::size_bound).sum::<u64>()
                + self.footer.size_bound()
                + open_footer,
            margin: self.chunks.iter().map(Chunk::margin).sum::<u64>() + open_footer,
            group_memory: self.chunks.iter().map(Chunk::memory).sum(),
            file_memory: 0,
        }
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
        // Without a codec, even a poor dictionary saves space.
        if plan.options.codec != ParquetCodec::Uncompressed {
            let wasted = (0..)
                .zip(&chunks)
                .filter(|(_, chunk)| chunk.has_wasted_dictionary);
            self.plain_columns
                .extend(wasted.map(|(column, _)| (column, GROUPS_BEFORE_RETRY)));
        }
        if !plan.measured.is_empty() {
            self.totals
                .add_group(self.written, &chunks, &plan.leaves, &plan.measured);
        }
        self.footer.add_group(
            rows,
            self.written,
            &chunks,
            &plan.schema,
            &plan.leaves,
            plan.options.codec,
        );
        for chunk in chunks {
            let data_pages = chunk.pages.into_iter().map(|page| page.bytes);
            for page in chunk.dictionary_page.into_iter().chain(data_pages) {
                self.written += page.len() as u64;
                out.push(page);
            }
        }
    }

    pub fn buffered(&self) -> Buffered {
        Buffered {
            file_memory: self.footer.memory() + self.totals.memory(),
            ..self.buffered
        }
    }

    pub fn spill(&mut self, spill: &Arc<SpillFile>) -> io::Result<()> {
        self.footer.spill(spill)
    }
}
