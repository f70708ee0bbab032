//! Keeps open files and waiting checkpoints within their share of memory. It spills them, and
//! closes the largest files only when that is not enough.

use std::cmp::Reverse;
use std::io;
use std::sync::Arc;

use tracing::warn;

use super::delivery::Delivery;
use super::memory::Share;
use super::open_files::OpenFiles;
use super::writing;
use crate::error::Result;
use crate::spool::SpillFile;
use crate::telemetry::Bottleneck;

pub struct Pressure {
    held: Arc<Share>,
    spill: Arc<SpillFile>,
    has_warned: bool,
}

impl Pressure {
    pub fn new(held: Arc<Share>, spill: Arc<SpillFile>) -> Self {
        Self {
            held,
            spill,
            has_warned: false,
        }
    }

    #[inline]
    pub fn relieve(&mut self, files: &mut OpenFiles, delivery: &mut Delivery) -> Result<()> {
        if self.held.used() <= self.held.limit() {
            return Ok(());
        }
        let before = delivery.waiting_for;
        delivery.waiting_for = Bottleneck::Memory;
        let outcome = self.free_memory(files, delivery);
        delivery.waiting_for = before;
        outcome
    }

    fn free_memory(&mut self, files: &mut OpenFiles, delivery: &mut Delivery) -> Result<()> {
        let limit = self.held.limit();
        // Going well below the limit makes each round worth its sort.
        let target = limit / 4 * 3;
        let spill_error = self.spill_down_to(target, files, delivery)?;
        if self.held.used() > target {
            // Files that are already closing free their memory by themselves.
            delivery.wait_until(|delivery| delivery.encode_queue.is_idle())?;
        }
        let tolerated = if spill_error.is_none() {
            limit / 8 * 7
        } else {
            target
        };
        if self.held.used() > tolerated {
            self.warn_of_early_closing(spill_error);
            self.close_largest(target, files, delivery)?;
        }
        Ok(())
    }

    /// Returns the error that stopped the spilling, if one did. The run can survive that.
    fn spill_down_to(
        &self,
        target: usize,
        files: &mut OpenFiles,
        delivery: &mut Delivery,
    ) -> Result<Option<io::Error>> {
        if delivery.checkpoints.spillable_memory() > target / 4 {
            let spilled = delivery.checkpoints.spill(&self.spill);
            if spilled.is_err() {
                return Ok(spilled.err());
            }
        }
        let largest_first =
            files.ids_by(|file| Reverse(file.memory() + delivery.encode_queue.memory_of(file.id)));
        // Bytes that only wait to be sent go first, since ending row groups makes small ones.
        for &id in &largest_first {
            if self.held.used() <= target {
                return Ok(None);
            }
            let spilled = delivery.encode_queue.spill(id, &self.spill);
            if spilled.is_err() {
                return Ok(spilled.err());
            }
        }
        for id in largest_first {
            let Some(file) = files.get_mut(id) else {
                continue;
            };
            if self.held.used() > target {
                // A row group's pages cannot be spilled until it ends.
                writing::end_row_group(file, delivery)?;
            }
            if self.held.used() <= target {
                break;
            }
            if let Some(table_rows) = &mut file.table {
                delivery.arrivals.spill(table_rows)?;
            }
            let spilled = file
                .spill(&self.spill)
                .and_then(|()| delivery.encode_queue.spill(id, &self.spill));
            if spilled.is_err() {
                return Ok(spilled.err());
            }
        }
        Ok(None)
    }

    fn close_largest(
        &self,
        target: usize,
        files: &mut OpenFiles,
        delivery: &mut Delivery,
    ) -> Result<()> {
        let mut excess = self.held.used().saturating_sub(target);
        let largest_first = files
            .ids_by(|file| Reverse(file.footprint() + delivery.encode_queue.footprint_of(file.id)));
        for id in largest_first {
            if excess == 0 {
                return delivery.wait_until(|delivery| delivery.encode_queue.is_idle());
            }
            if let Some(file) = files.remove(id) {
                excess = excess.saturating_sub(file.memory() + delivery.encode_queue.memory_of(id));
                writing::close(file, delivery)?;
            }
        }
        // What is left is checkpoints, which go once the files are stored.
        delivery.wait_until_stored()?;
        delivery.acknowledge_due()
    }

    fn warn_of_early_closing(&mut self, spill_error: Option<io::Error>) {
        if self.has_warned {
            return;
        }
        self.has_warned = true;
        let folder = self.spill.folder().display();
        let cause = match spill_error {
            Some(error) => format!(
                "rows could not be spilled to the temp folder {folder}: {error}. Give that folder \
                 more room"
            ),
            None => "there are too many open files or waiting checkpoints to keep track of. \
                     Use fewer partitions"
                .to_owned(),
        };
        warn!(
            "Some files are being closed before they are full, because {cause}, or raise \
             memory_limit_mb."
        );
    }
}
