//! Appends rows to files, has their blocks packed, and closes them.

use tracing::debug;

use super::{Event, Sequencer};
use crate::error::Result;
use crate::format::Ends;
use crate::pipeline::backlog::FileId;
use crate::pipeline::batch::Row;
use crate::pipeline::budget::LEASE_PER_BLOCK_BYTE;
use crate::pipeline::open_file::{OpenFile, Writer};
use crate::pipeline::rotation::{self, Fill};
use crate::pipeline::seam::Scope;

impl Sequencer {
    /// `bytes` starts with `rows`, which come from `line` on.
    pub(super) fn append(
        &mut self,
        stream: usize,
        partition: &str,
        line: u64,
        mut rows: &[Row],
        mut bytes: &[u8],
    ) -> Result<()> {
        while !rows.is_empty() {
            let id = self
                .files
                .taking(stream, partition)
                .unwrap_or_else(|| self.open(stream, partition, line));
            let (plan, sizes) = (
                &self.engine.plan.streams[stream],
                self.engine.plan.encoders.sizes(stream),
            );
            let (rotation, overhead) = (plan.rotation, sizes.overhead);
            let block_size = sizes.block_size.min(self.engine.budget.max_block);
            let pushed = self.files.update(id, |file| {
                // A block may overshoot, so that a chunk's rows usually stay in one piece.
                let count = file
                    .fill
                    .fitting(rows, &rotation, &overhead, 3 * block_size);
                bytes = &bytes[file.push(&rows[..count], bytes)..];
                file.last_line = line;
                (count, file.fill, file.waiting_weight())
            });
            let (count, fill, waiting_weight) = pushed.unwrap_or_default();
            rows = &rows[count..];
            if fill.seems_ripe(&rotation) {
                self.files.ripening.insert(id);
            }
            if fill.has_all_its_rows(&rotation) {
                self.close(id)?;
            } else if waiting_weight >= block_size {
                self.cut(id, Ends::Nothing)?;
            } else if count == 0 && fill.blocks_in_flight > 0 {
                self.wait_until(|this| this.fill(id).blocks_in_flight < fill.blocks_in_flight)?;
            } else if count == 0
                && (waiting_weight == 0
                    || fill.is_full(&rotation)
                    || self.settle(id, Ends::Nothing)?.is_full(&rotation))
            {
                self.close(id)?;
            }
        }
        Ok(())
    }

    fn open(&mut self, stream: usize, partition: &str, line: u64) -> FileId {
        let (plan, now) = (&self.engine.plan.streams[stream], (self.engine.clock)());
        let deadline = rotation::deadline(&plan.rotation, &plan.settings.timezone, now);
        self.files.insert(OpenFile::new(
            stream,
            partition.into(),
            self.checkpoints.ledger.hold(stream, line),
            now,
            deadline,
        ))
    }

    fn fill(&self, id: FileId) -> Fill {
        self.files.get(id).map(|file| file.fill).unwrap_or_default()
    }

    /// Hands the file's waiting rows to a worker, once the stages after this one have room.
    fn cut(&mut self, id: FileId, ends: Ends) -> Result<()> {
        let Some(file) = self.files.get(id) else {
            return Ok(());
        };
        let (stream, lease) = (file.stream, self.lease(file.stream, file.waiting_weight()));
        self.wait_until(|this| {
            let budget = &this.engine.budget;
            let can_pack = this.packs == 0
                || (this.packs < 2 * budget.workers + 2 && this.packing + lease <= budget.packing);
            can_pack && this.uploads.has_room()
        })?;
        let _loaded = self.engine.plan.encoders.get(stream)?;
        let new_writer = |file: &OpenFile| {
            let plan = &self.engine.plan.streams[file.stream];
            let ticket = self
                .numbering
                .ticket(plan.layout.series(&file.partition, file.opened_at));
            Writer::new(
                self.engine.plan.encoders.open_file(stream),
                self.uploads.open(file.stream, ticket),
            )
        };
        let Some(job) = self
            .files
            .update(id, |file| file.cut(ends, new_writer))
            .transpose()?
        else {
            return Ok(());
        };
        self.packs += 1;
        self.packing += lease;
        let events = self.sender.clone();
        self.workers.run_first(move |scratch| {
            job(&mut scratch.pack);
            // Nobody listens once the sync has failed.
            let _ = events.send(Event::Packed { file: id, stream });
        });
        Ok(())
    }

    /// What a block takes of the budget until it joins its file.
    fn lease(&self, stream: usize, weight: usize) -> usize {
        weight * LEASE_PER_BLOCK_BYTE + self.engine.plan.encoders.sizes(stream).block_memory
    }

    /// Packs all of the file's rows, so that its size is known.
    fn settle(&mut self, id: FileId, ends: Ends) -> Result<Fill> {
        if ends != Ends::Nothing
            || self
                .files
                .get(id)
                .is_some_and(|file| file.waiting_weight() > 0)
        {
            self.cut(id, ends)?;
        }
        self.wait_until(|this| this.fill(id).blocks_in_flight == 0)?;
        Ok(self.fill(id))
    }

    /// Ends the file's row group, if it has one open.
    pub(super) fn end_group(&mut self, id: FileId) -> Result<Fill> {
        let is_open = self
            .files
            .get(id)
            .is_some_and(|file| file.buffered().group_memory > 0);
        if is_open {
            self.settle(id, Ends::Group)
        } else {
            Ok(self.fill(id))
        }
    }

    pub(super) fn accept(&mut self, id: FileId, stream: usize) -> Result<()> {
        let part_size = self.engine.budget.part_size;
        let joined = self
            .files
            .update(id, |file| file.accept(part_size))
            .transpose();
        for block in joined
            .map_err(|error| self.spill_failure("A block of rows", &error))?
            .into_iter()
            .flatten()
        {
            self.packs -= 1;
            self.packing -= self.lease(stream, block.size_bound as usize);
        }
        if self.files.get(id).is_some_and(OpenFile::is_complete)
            && let Some(file) = self.files.remove(id)
        {
            self.stats.note_sent(stream, file.fill.rows);
            file.finish();
        }
        Ok(())
    }

    pub(super) fn close(&mut self, id: FileId) -> Result<()> {
        // A row names its transferred file, so the file goes first.
        self.wait_until(|this| this.transfers.is_empty())?;
        self.files.retire(id);
        self.cut(id, Ends::File)
    }

    /// Drops the file and aborts its upload. Its hold stays, so nothing that covers it is handed back.
    pub(super) fn discard(&mut self, id: FileId) -> Result<()> {
        self.wait_until(|this| this.fill(id).blocks_in_flight == 0)?;
        self.files.retire(id);
        self.files.remove(id);
        Ok(())
    }

    /// Closes the nearly full files that a checkpoint covers, so that a failure repeats few rows.
    pub(super) fn close_ripe(&mut self, scope: Scope) -> Result<()> {
        let stream_of = |&id: &FileId| Some((id, self.files.get(id)?.stream));
        let covered = self
            .files
            .ripening
            .iter()
            .filter_map(stream_of)
            .filter(|&(_, stream)| scope == Scope::All || scope == Scope::Stream(stream));
        for (id, stream) in covered.collect::<Vec<_>>() {
            let rotation = self.engine.plan.streams[stream].rotation;
            self.files.ripening.remove(&id);
            if self.fill(id).seems_ripe(&rotation)
                && self.settle(id, Ends::Nothing)?.seems_ripe(&rotation)
                // An open row group's dictionaries count at their size before compression.
                && self.end_group(id)?.seems_ripe(&rotation)
            {
                self.close(id)?;
            }
            self.relieve_pressure()?;
        }
        Ok(())
    }

    pub(super) fn has_overdue_file(&self) -> bool {
        self.overdue_file().is_some()
    }

    fn overdue_file(&self) -> Option<FileId> {
        let (deadline, oldest) = self.files.earliest_deadline()?;
        if deadline <= (self.engine.clock)().as_millisecond() {
            Some(oldest)
        } else {
            self.files.first_quiet()
        }
    }

    pub(super) fn close_overdue(&mut self) -> Result<()> {
        while let Some(id) = self.overdue_file() {
            if let Some(file) = self.files.get(id).filter(|file| file.is_quiet) {
                debug!(
                    "Stream {}: closing a quiet file that holds back a STATE.",
                    self.engine.plan.streams[file.stream].name
                );
            }
            self.close(id)?;
        }
        Ok(())
    }
}
