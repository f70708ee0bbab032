//! One file, from its first row until its last byte is with the uploader.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use super::batch::Row;
use super::ledger::Hold;
use super::rotation::Fill;
use super::upload::{Contents, Upload};
use crate::error::Result;
use crate::format::{Block, Buffered, EncodeJob, Ends, FileEncoder};
use crate::spool::{SpillFile, Spool};

/// Its entries in the sequencer's maps, in the ledger and in the spill.
const BOOKKEEPING: usize = 400;
/// Its keys, its assembler and its upload's task.
const WRITER_BOOKKEEPING: usize = 8192;

pub struct OpenFile {
    pub stream: usize,
    pub partition: Arc<str>,
    pub hold: Hold,
    pub last_line: u64,
    /// It is closed because it holds a checkpoint back.
    pub is_quiet: bool,
    pub opened_at: jiff::Timestamp,
    /// Milliseconds since 1970.
    pub deadline: i64,
    pub fill: Fill,
    /// Its last block has been cut.
    pub is_closed: bool,
    waiting: Spool,
    waiting_rows: u64,
    waiting_weight: u64,
    /// Comes with the first block, so that a partition with a few rows costs little.
    writer: Option<Box<Writer>>,
}

pub struct Writer {
    assembler: Box<dyn FileEncoder>,
    upload: Upload,
    queued: VecDeque<Block>,
    /// Final bytes that do not fill a part yet.
    unsent: Spool,
    sent: u64,
}

impl Writer {
    pub fn new(assembler: Box<dyn FileEncoder>, upload: Upload) -> Self {
        Self {
            assembler,
            upload,
            queued: VecDeque::new(),
            unsent: Spool::default(),
            sent: 0,
        }
    }
}

impl OpenFile {
    pub fn new(
        stream: usize,
        partition: Arc<str>,
        hold: Hold,
        opened_at: jiff::Timestamp,
        deadline: i64,
    ) -> Self {
        let (fill, waiting) = Default::default();
        Self {
            stream,
            partition,
            hold,
            last_line: 0,
            is_quiet: false,
            opened_at,
            deadline,
            fill,
            is_closed: false,
            waiting,
            waiting_rows: 0,
            waiting_weight: 0,
            writer: None,
        }
    }

    /// `bytes` starts with `rows`. Returns how many bytes those are.
    pub fn push(&mut self, rows: &[Row], bytes: &[u8]) -> usize {
        let (length, weight) = rows.iter().fold((0, 0), |(length, weight), row| {
            (length + row.length, weight + row.weight as u64)
        });
        self.waiting.extend_from_slice(&bytes[..length]);
        self.waiting_rows += rows.len() as u64;
        self.waiting_weight += weight;
        self.fill.rows += rows.len() as u64;
        self.fill.unpacked_weight += weight;
        length
    }

    pub fn waiting_weight(&self) -> usize {
        self.waiting_weight as usize
    }

    /// Takes the waiting rows as a block.
    pub fn cut(
        &mut self,
        ends: Ends,
        new_writer: impl FnOnce(&Self) -> Writer,
    ) -> Result<EncodeJob> {
        let mut writer = self
            .writer
            .take()
            .unwrap_or_else(|| Box::new(new_writer(self)));
        let block = Block {
            rows: std::mem::take(&mut self.waiting_rows),
            size_bound: std::mem::take(&mut self.waiting_weight),
            ends,
        };
        let cut = writer
            .assembler
            .queue(block, std::mem::take(&mut self.waiting));
        writer.queued.push_back(block);
        self.fill.blocks_in_flight += 1;
        self.is_closed = ends == Ends::File;
        self.writer = Some(writer);
        cut
    }

    /// Takes the piece of block `number`, and sends any parts that are now full.
    /// Returns the blocks that have joined the file.
    pub fn accept(&mut self, part_size: usize) -> io::Result<Vec<Block>> {
        let mut joined = Vec::new();
        let Some(writer) = &mut self.writer else {
            return Ok(joined);
        };
        let count = writer.assembler.collect(&mut writer.unsent)?;
        for block in writer.queued.drain(..count) {
            self.fill.blocks_in_flight -= 1;
            self.fill.unpacked_weight -= block.size_bound;
            self.fill.packed_weight += block.size_bound;
            joined.push(block);
        }
        // The last part is kept back, so that a file of exactly one part is a single PUT.
        while writer.unsent.len() > part_size {
            writer
                .upload
                .send_part(writer.unsent.split_pages(part_size));
            writer.sent += part_size as u64;
        }
        let Buffered { bytes, margin, .. } = writer.assembler.buffered();
        self.fill.packed_bytes = writer.sent + writer.unsent.len() as u64 + bytes - margin;
        self.fill.margin = margin;
        Ok(joined)
    }

    pub fn is_complete(&self) -> bool {
        self.is_closed && self.fill.blocks_in_flight == 0
    }

    /// Hands the rest of a complete file to its upload, which then answers for the hold.
    pub fn finish(self) {
        if let Some(writer) = self.writer {
            let contents = Contents {
                hold: self.hold,
                rows: self.fill.rows,
                last_line: self.last_line,
                was_quiet: self.is_quiet,
            };
            writer.upload.finish(writer.unsent, contents);
        }
    }

    pub fn buffered(&self) -> Buffered {
        self.writer
            .as_ref()
            .map(|writer| writer.assembler.buffered())
            .unwrap_or_default()
    }

    pub fn spillable_memory(&self) -> usize {
        self.waiting.memory()
            + self
                .writer
                .as_ref()
                .map_or(0, |writer| writer.unsent.memory())
            + self.buffered().file_memory
    }

    pub fn memory(&self) -> usize {
        let own = size_of::<Self>()
            + BOOKKEEPING
            + self.partition.len()
            + self.writer.as_ref().map_or(0, |_| WRITER_BOOKKEEPING);
        own + self.spillable_memory() + self.buffered().group_memory
    }

    /// What closing the file would free, in memory and on disk.
    pub fn footprint(&self) -> usize {
        self.waiting.len()
            + self.writer.as_ref().map_or(0, |writer| writer.unsent.len())
            + self.memory()
            - self.spillable_memory()
    }

    pub fn spill(&mut self, file: &Arc<SpillFile>) -> io::Result<()> {
        self.waiting.spill(file)?;
        let Some(writer) = &mut self.writer else {
            return Ok(());
        };
        writer.unsent.spill(file)?;
        writer.assembler.spill(file)
    }
}
