//! What a table needs to know of an open file's rows.

use std::sync::Arc;

use super::ids::Ordinal;
use crate::error::{Error, Result};
use crate::format::FileStatistics;
use crate::spool::{SpillFile, Spool};

/// A closed file's identities count in no share, so only this much of them stays in memory.
const KEPT_WHEN_CLOSED: usize = 1 << 10;
const KEPT_WHILE_OPEN: usize = 256 << 10;

pub struct TableRows {
    pub partition: Arc<str>,
    /// In the form of [`super::TableFile::identities`].
    pub identities: Spool,
    /// How many rows came before the last checkpoint that came before one of them.
    covered: u64,
    /// Set once the file is whole.
    pub statistics: FileStatistics,
}

/// How a stream's input has ended.
#[derive(Clone, Copy)]
pub struct StreamEnd {
    pub last_checkpoint: Ordinal,
    /// The rows after that are to appear too.
    pub keeps_uncovered: bool,
}

/// Numbers the rows of all files as they arrive.
pub struct Arrivals {
    count: u64,
    /// Identities cannot be stored early to make room, so their spill has no limit but the disk.
    spill: Arc<SpillFile>,
}

/// Appends an identity as a batch holds it. `write` appends its bytes, if it has any.
pub fn push_identity(
    out: &mut Vec<u8>,
    write: impl FnOnce(&mut Vec<u8>) -> Result<()>,
) -> Result<()> {
    let start = out.len();
    out.extend_from_slice(&[0; 4]);
    let outcome = write(out);
    match out.len() - start - 4 {
        length @ 1.. if outcome.is_ok() => {
            out[start..start + 4].copy_from_slice(&(length as u32).to_le_bytes())
        }
        _ => out.truncate(start),
    }
    outcome
}

/// Takes the first of a batch's identities, with its length.
pub fn take_identity<'a>(identities: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = u32::from_le_bytes(*identities.first_chunk()?);
    identities.split_off(..4 + length as usize)
}

impl Arrivals {
    pub fn new(rows_spill: &SpillFile) -> Self {
        Self {
            count: 0,
            spill: Arc::new(SpillFile::new(rows_spill.folder().to_owned(), u64::MAX)),
        }
    }

    /// Moves the identities of `count` rows to their file.
    pub fn add(
        &mut self,
        file: &mut TableRows,
        identities: &mut &[u8],
        count: usize,
    ) -> Result<()> {
        for identity in std::iter::from_fn(|| take_identity(identities)).take(count) {
            self.count += 1;
            file.identities.extend_from_slice(&self.count.to_le_bytes());
            file.identities.extend_from_slice(identity);
        }
        self.spill_over(KEPT_WHILE_OPEN, file)
    }

    /// Frees what it can of a file that closes, or that takes too much memory.
    pub fn spill(&self, file: &mut TableRows) -> Result<()> {
        self.spill_over(KEPT_WHEN_CLOSED, file)
    }

    fn spill_over(&self, limit: usize, file: &mut TableRows) -> Result<()> {
        if file.identities.memory() <= limit {
            return Ok(());
        }
        file.identities.spill(&self.spill).map_err(|error| {
            Error::system(format!(
                "The keys of the rows that wait for a commit could not be moved to the temp folder \
                 {}: {error}. Give that folder more room.",
                self.spill.folder().display()
            ))
            .caused_by(error)
        })
    }
}

impl TableRows {
    pub fn new(partition: Arc<str>) -> Self {
        Self {
            partition,
            identities: Spool::default(),
            covered: 0,
            statistics: FileStatistics::default(),
        }
    }

    /// Call it before adding rows to a file that has `rows`, the last of them at `last_row`.
    pub fn note_checkpoint(&mut self, checkpoint: Ordinal, rows: u64, last_row: Ordinal) {
        self.covered = self.covered_rows(checkpoint, rows, last_row);
    }

    /// How many of the file's rows came before its stream's last `checkpoint`.
    pub fn covered_rows(&self, checkpoint: Ordinal, rows: u64, last_row: Ordinal) -> u64 {
        if last_row < checkpoint {
            rows
        } else {
            self.covered
        }
    }
}
