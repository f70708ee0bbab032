//! Has blocks encoded by the workers, joins them to their files, and cuts the files into parts.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use foldhash::HashMap;

use super::budget::{Budget, MEMORY_PER_BLOCK_BYTE};
use super::events::{Event, EventSender};
use super::ids::FileId;
use super::ledger::Hold;
use super::memory::{Reservation, Share};
use super::open_files::OpenFile;
use super::plans::Plans;
use super::rotation::FileSize;
use super::uploads::{Contents, Upload, Uploads};
use super::workers::Workers;
use crate::error::Result;
use crate::format::{Ends, FileEncoder};
use crate::spool::{SpillFile, Spool};

/// A writer's keys, its encoder and its upload's task.
const WRITER_BOOKKEEPING: usize = 8192;

pub struct EncodeQueue {
    /// A file gets its writer with its first block, so that a partition with a few rows costs
    /// little.
    writers: HashMap<FileId, Writer>,
    blocks_in_flight: usize,
    /// More blocks than keep the workers busy would only take memory.
    max_blocks: usize,
    part_size: usize,
    plans: Arc<Plans>,
    workers: Workers,
    events: EventSender,
    encoding: Arc<Share>,
    held: Arc<Share>,
}

/// A file from its first block until its last byte is with its upload.
struct Writer {
    encoder: Box<dyn FileEncoder>,
    upload: Upload,
    /// The size bound and the memory of each block that has not joined the file yet, oldest first.
    in_flight: VecDeque<(u64, Reservation)>,
    /// Counts only the rows that have been cut into blocks.
    size: FileSize,
    /// Final bytes that do not fill a part yet.
    unsent: Spool,
    sent: u64,
    /// Set once the last block has been queued.
    closed: Option<(Contents, Hold)>,
    memory: Reservation,
}

impl EncodeQueue {
    pub fn new(
        budget: &Budget,
        plans: Arc<Plans>,
        workers: Workers,
        events: EventSender,
        held: Arc<Share>,
    ) -> Self {
        Self {
            writers: HashMap::default(),
            blocks_in_flight: 0,
            max_blocks: 2 * budget.workers + 2,
            part_size: budget.part_size,
            plans,
            workers,
            events,
            encoding: Share::new(budget.encoding),
            held,
        }
    }

    pub fn is_idle(&self) -> bool {
        self.blocks_in_flight == 0
    }

    /// Whether the file's waiting rows may be queued now.
    pub fn has_room_for(&self, file: &OpenFile) -> bool {
        self.is_idle()
            || (self.blocks_in_flight < self.max_blocks
                && self.encoding.has_room_for(block_memory(file)))
    }

    /// The file's size with its waiting rows.
    pub fn size_of(&self, file: &OpenFile) -> FileSize {
        let mut size = match self.writers.get(&file.id) {
            Some(writer) => writer.size,
            None => FileSize::default(),
        };
        size.rows = file.rows;
        size.unencoded_bound += file.waiting_bound();
        size
    }

    /// Whether a block with [`Ends::Group`] would free memory.
    pub fn has_open_group(&self, id: FileId) -> bool {
        self.writers
            .get(&id)
            .is_some_and(|writer| writer.encoder.buffered().group_memory > 0)
    }

    pub fn memory_of(&self, id: FileId) -> usize {
        self.writers
            .get(&id)
            .map_or(0, |writer| writer.memory.bytes())
    }

    /// What closing the file would free here, in memory and on disk.
    pub fn footprint_of(&self, id: FileId) -> usize {
        let footprint = |writer: &Writer| {
            writer.memory.bytes() + writer.unsent.len()
                - writer.unsent.memory().min(writer.unsent.len())
        };
        self.writers.get(&id).map_or(0, footprint)
    }

    /// Hands the file's waiting rows to a worker, which sends an [`Event::Encoded`] when it is
    /// done.
    pub fn queue(&mut self, file: &mut OpenFile, ends: Ends, uploads: &mut Uploads) -> Result<()> {
        // Loading the schema through the registry counts it in the budget.
        let _loaded = self.plans.load(file.plan_id)?;
        let writer = self.writers.entry(file.id).or_insert_with(|| Writer {
            encoder: file.plan.encoder.clone().open_file(),
            upload: uploads.open(&file.plan, file.split, &file.partition, file.opened_at),
            in_flight: VecDeque::new(),
            size: FileSize::default(),
            unsent: Spool::default(),
            sent: 0,
            closed: None,
            memory: self.held.reserve(WRITER_BOOKKEEPING),
        });
        let memory = self.encoding.reserve(block_memory(file));
        let (block, rows) = file.cut(ends);
        let size_bound = block.size_bound;
        let job = writer.encoder.queue(block, rows)?;
        writer.in_flight.push_back((size_bound, memory));
        writer.size.unencoded_bound += size_bound;
        writer.size.blocks_in_flight += 1;
        self.blocks_in_flight += 1;

        let (id, events) = (file.id, self.events.clone());
        self.workers.run_first(move |scratch| {
            job(&mut scratch.compressors);
            events.send(Event::Encoded(id));
        });
        Ok(())
    }

    /// Queues the file's last block. Its upload finishes once all its blocks have joined it.
    pub fn close(&mut self, mut file: OpenFile, uploads: &mut Uploads) -> Result<()> {
        self.queue(&mut file, Ends::File, uploads)?;
        let contents = Contents {
            plan: file.plan,
            rows: file.rows,
            bytes: 0,
            file: file.id,
            split: file.split,
            table: file.table,
            last_ordinal: file.last_ordinal,
            was_quiet: file.is_quiet,
        };
        self.writers
            .entry(file.id)
            .and_modify(|writer| writer.closed = Some((contents, file.hold)));
        Ok(())
    }

    /// Drops what has been encoded of the file, and aborts its upload.
    pub fn discard(&mut self, id: FileId) {
        if let Some(writer) = self.writers.remove(&id) {
            self.blocks_in_flight -= writer.in_flight.len();
        }
    }

    /// Takes an [`Event::Encoded`]. An error comes from reading the spill or from a compressor.
    pub fn on_encoded(&mut self, id: FileId, uploads: &mut Uploads) -> io::Result<()> {
        // An earlier event may have collected this block too, and finished the file.
        let Some(writer) = self.writers.get_mut(&id) else {
            return Ok(());
        };
        self.blocks_in_flight -= writer.collect(self.part_size, uploads)?;
        let is_whole = writer.closed.is_some() && writer.in_flight.is_empty();
        if is_whole && let Some(writer) = self.writers.remove(&id) {
            writer.finish(uploads);
        }
        Ok(())
    }

    pub fn spill(&mut self, id: FileId, spill: &Arc<SpillFile>) -> io::Result<()> {
        let Some(writer) = self.writers.get_mut(&id) else {
            return Ok(());
        };
        let outcome = writer
            .unsent
            .spill(spill)
            .and_then(|()| writer.encoder.spill(spill));
        writer.account();
        outcome
    }
}

/// What the file's waiting rows take as a block, until that joins the file.
fn block_memory(file: &OpenFile) -> usize {
    file.waiting_bound() as usize * MEMORY_PER_BLOCK_BYTE + file.plan.sizes.block_memory
}

impl Writer {
    /// Joins the blocks that are next in order, and sends any full parts. Returns how many joined.
    fn collect(&mut self, part_size: usize, uploads: &mut Uploads) -> io::Result<usize> {
        let joined = self.encoder.collect(&mut self.unsent)?;
        for (size_bound, _memory) in self.in_flight.drain(..joined) {
            self.size.blocks_in_flight -= 1;
            self.size.unencoded_bound -= size_bound;
            self.size.encoded_bound += size_bound;
        }
        // The last part is kept back, so that a file of exactly one part is a single PUT.
        while self.unsent.len() > part_size {
            uploads.send_part(&mut self.upload, self.unsent.split_pages(part_size));
            self.sent += part_size as u64;
        }
        let buffered = self.encoder.buffered();
        self.size.encoded_bytes =
            self.sent + self.unsent.len() as u64 + buffered.bytes - buffered.margin;
        self.size.margin = buffered.margin;
        self.account();
        Ok(joined)
    }

    fn finish(mut self, uploads: &mut Uploads) {
        if let Some((mut contents, hold)) = self.closed {
            if let Some(table_rows) = &mut contents.table {
                table_rows.statistics = self.encoder.take_statistics();
            }
            let bytes = self.sent + self.unsent.len() as u64;
            uploads.finish(
                self.upload,
                self.unsent,
                Contents { bytes, ..contents },
                hold,
            );
        }
    }

    fn account(&mut self) {
        let buffered = self.encoder.buffered();
        self.memory.resize(
            WRITER_BOOKKEEPING
                + self.unsent.memory()
                + buffered.group_memory
                + buffered.file_memory,
        );
    }
}
