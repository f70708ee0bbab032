//! Keeps open files and waiting checkpoints within their share of memory: by spilling them, and
//! only when that fails by closing the largest files.

use std::cmp::Reverse;
use std::io;

use tracing::warn;

use super::Sequencer;
use crate::error::Result;
use crate::pipeline::open_file::OpenFile;

impl Sequencer {
    fn held(&self) -> usize {
        self.files.memory() + self.checkpoints.memory()
    }

    pub(super) fn relieve_pressure(&mut self) -> Result<()> {
        let limit = self.engine.budget.held;
        if self.held() <= limit {
            return Ok(());
        }
        self.is_short_of_memory = true;
        let outcome = self.free_memory(limit);
        self.is_short_of_memory = false;
        outcome
    }

    fn free_memory(&mut self, limit: usize) -> Result<()> {
        // Going well below the limit makes each round worth its sort.
        let target = limit / 4 * 3;
        let spilled = self.spill_down_to(target)?;
        if self.held() > target {
            // Files that are already closing free their memory by themselves.
            self.wait_until(|this| this.packs == 0)?;
        }
        if self.held()
            > if spilled.is_ok() {
                limit / 8 * 7
            } else {
                target
            }
        {
            self.warn_of_pressure(spilled.err());
            self.close_largest(target)?;
        }
        Ok(())
    }

    /// The inner error is the spill's, which the sync can survive.
    fn spill_down_to(&mut self, target: usize) -> Result<io::Result<()>> {
        let mut spilled = if self.checkpoints.text_memory() > target / 4 {
            self.checkpoints.spill(&self.spill)
        } else {
            Ok(())
        };
        for id in self.files.open_ids(|file| Reverse(file.memory())) {
            if self.held() <= target || spilled.is_err() {
                break;
            }
            // A row group's pages cannot be spilled until it ends.
            self.end_group(id)?;
            if self.held() > target {
                spilled = self
                    .files
                    .update(id, |file| file.spill(&self.spill))
                    .unwrap_or(Ok(()));
            }
        }
        Ok(spilled)
    }

    fn close_largest(&mut self, target: usize) -> Result<()> {
        let mut excess = self.held().saturating_sub(target);
        for id in self.files.open_ids(|file| Reverse(file.footprint())) {
            if excess == 0 {
                return self.wait_until(|this| this.packs == 0);
            }
            excess = excess.saturating_sub(self.files.get(id).map_or(0, OpenFile::memory));
            self.close(id)?;
        }
        // What is left is checkpoints, which go once the files are stored.
        self.wait_until_stored()?;
        self.hand_back(self.order)
    }

    fn warn_of_pressure(&mut self, spill_error: Option<io::Error>) {
        if std::mem::replace(&mut self.has_warned_of_pressure, true) {
            return;
        }
        let cause = match spill_error {
            Some(error) => {
                let folder = self.engine.plan.temp_folder.display();
                format!("rows could not be spilled to the temp folder {folder}: {error}. Give that folder more room, or raise memory_limit_mb")
            }
            None => "there are too many open files or waiting STATEs to keep track of. Use fewer partitions, or raise memory_limit_mb".to_owned(),
        };
        warn!("Some files are being closed before they are full, because {cause}.");
    }
}
