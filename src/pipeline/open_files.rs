//! The files that still take rows. Only the sequencer's own calls change them; no event does.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use bytes::Bytes;

use super::backlog::{Backlog, StoredFile};
use super::batch::Row;
use super::file_map::{Destination, FileMap};
use super::ids::{FileId, Ordinal, PlanId, Scope};
use super::ledger::Hold;
use super::memory::{Reservation, Share};
use super::plan::Plan;
use super::rotation;
use super::table_rows::TableRows;
use super::uploads::{Contents, SplitFile};
use crate::format::{Block, Ends, StripePlace};
use crate::layout::FileStart;
use crate::spool::{SpillFile, Spool};

/// A file's entries in the maps here, in the ledger and in the spill.
const BOOKKEEPING: usize = 400;

/// A file's rows that have not been cut into a block yet. The encode queue has the rest of it.
pub struct OpenFile {
    pub id: FileId,
    pub plan_id: PlanId,
    pub plan: Arc<Plan>,
    pub partition: Arc<str>,
    pub split: Option<SplitFile>,
    /// Set if its plan has a table.
    pub table: Option<Box<TableRows>>,
    pub hold: Hold,
    pub opened_at: jiff::Timestamp,
    /// All its rows so far, and the ordinal of the last.
    pub rows: u64,
    pub last_ordinal: Ordinal,
    /// It must close because it holds a checkpoint back.
    pub is_quiet: bool,
    /// When it must close, in milliseconds since 1970.
    pub deadline: i64,
    waiting: Spool,
    waiting_rows: u64,
    waiting_stripes: Vec<StripePlace>,
    waiting_bound: u64,
    memory: Reservation,
}

impl OpenFile {
    /// `bytes` are those of `rows`. If they are all of `buffer`, they are shared and not copied. A
    /// part of it would keep memory that is not counted.
    pub fn push(&mut self, rows: &[Row], bytes: &[u8], buffer: &Bytes, ordinal: Ordinal) {
        if std::ptr::eq(bytes, &buffer[..]) {
            self.waiting.push(buffer.clone());
        } else {
            self.waiting.extend_from_slice(bytes);
        }
        self.waiting_rows += rows.len() as u64;
        self.waiting_bound += rows.iter().map(|row| row.size_bound as u64).sum::<u64>();
        self.rows += rows.len() as u64;
        self.last_ordinal = ordinal;
        self.account();
    }

    /// `stripe` has just `rows`.
    pub fn push_stripe(&mut self, rows: &[Row], stripe: &Bytes, ordinal: Ordinal) {
        let (row, byte) = (self.waiting_rows, self.waiting.len());
        self.waiting_stripes.push(StripePlace {
            rows: row..row + rows.len() as u64,
            bytes: byte..byte + stripe.len(),
        });
        self.push(rows, stripe, stripe, ordinal);
    }

    /// The size bound of the waiting rows.
    pub fn waiting_bound(&self) -> u64 {
        self.waiting_bound
    }

    /// Takes the waiting rows as a block.
    pub fn cut(&mut self, ends: Ends) -> (Block, Spool) {
        let block = Block {
            rows: self.waiting_rows,
            stripes: std::mem::take(&mut self.waiting_stripes),
            size_bound: self.waiting_bound,
            ends,
        };
        let rows = std::mem::take(&mut self.waiting);
        self.waiting_rows = 0;
        self.waiting_bound = 0;
        self.account();
        (block, rows)
    }

    pub fn spill(&mut self, file: &Arc<SpillFile>) -> io::Result<()> {
        self.waiting.spill(file)?;
        self.account();
        Ok(())
    }

    pub fn memory(&self) -> usize {
        self.memory.bytes()
    }

    /// What closing the file would free here, in memory and on disk.
    pub fn footprint(&self) -> usize {
        self.waiting.len() + self.fixed_memory()
    }

    fn fixed_memory(&self) -> usize {
        size_of::<Self>() + BOOKKEEPING + self.partition.len()
    }

    fn account(&mut self) {
        let table = self
            .table
            .as_ref()
            .map_or(0, |rows| size_of::<TableRows>() + rows.identities.memory());
        let waiting =
            self.waiting.memory() + self.waiting_stripes.capacity() * size_of::<StripePlace>();
        self.memory.resize(self.fixed_memory() + waiting + table);
    }
}

pub struct OpenFiles {
    files: FileMap<OpenFile>,
    /// A split's files are not in here, nor a table's, since they close together.
    deadlines: BTreeSet<(i64, FileId)>,
    /// Files that the next checkpoint of their stream may close.
    nearly_full: BTreeSet<FileId>,
    backlog: Backlog,
    /// Files that hold a checkpoint back, and must close.
    quiet: BTreeSet<FileId>,
    held: Arc<Share>,
}

/// What a file needs to open.
pub struct NewFile {
    pub plan: Arc<Plan>,
    pub hold: Hold,
    pub now: jiff::Timestamp,
    /// Where it starts, if it is a split's.
    pub start: FileStart,
}

impl OpenFiles {
    pub fn new(held: Arc<Share>, backlog_per_file: u64) -> Self {
        Self {
            files: FileMap::new(),
            deadlines: BTreeSet::new(),
            nearly_full: BTreeSet::new(),
            backlog: Backlog::new(backlog_per_file),
            quiet: BTreeSet::new(),
            held,
        }
    }

    /// The file for a partition's rows, which is opened if there is none.
    pub fn get_or_open(&mut self, to: Destination, new: impl FnOnce() -> NewFile) -> &mut OpenFile {
        self.files.get_or_add(to, |id| {
            let NewFile {
                plan,
                hold,
                now,
                start,
            } = new();
            let partition: Arc<str> = to.partition.into();
            let deadline = rotation::deadline(&plan.rotation, &plan.settings.timezone, now);
            if to.split.is_none() && plan.table.is_none() {
                self.deadlines.insert((deadline, id));
                self.backlog.opened(id, plan.stream);
            }
            OpenFile {
                id,
                plan_id: to.plan,
                table: plan
                    .table
                    .as_ref()
                    .map(|_| Box::new(TableRows::new(partition.clone()))),
                plan,
                partition,
                split: to.split.map(|split| SplitFile {
                    split,
                    id,
                    start,
                    last_offset: start.offset,
                }),
                hold,
                opened_at: now,
                rows: 0,
                last_ordinal: 0,
                is_quiet: false,
                deadline,
                waiting: Spool::default(),
                waiting_rows: 0,
                waiting_stripes: Vec::new(),
                waiting_bound: 0,
                memory: self.held.reserve(0),
            }
        })
    }

    pub fn find(&self, to: Destination) -> Option<FileId> {
        self.files.find(to)
    }

    /// `None` if the file has been closed since its id was taken.
    pub fn get_mut(&mut self, id: FileId) -> Option<&mut OpenFile> {
        self.files.get_mut(id)
    }

    /// Takes the file out, to be closed or discarded. Its partition's next row opens a new one.
    pub fn remove(&mut self, id: FileId) -> Option<OpenFile> {
        let file = self.files.remove(id)?;
        self.deadlines.remove(&(file.deadline, id));
        self.nearly_full.remove(&id);
        self.quiet.remove(&id);
        self.backlog.closed(id, file.plan.stream);
        Some(file)
    }

    /// Takes out a file that is too old, or that holds a checkpoint back.
    pub fn remove_due(&mut self, now: jiff::Timestamp) -> Option<OpenFile> {
        let id = match *self.deadlines.first()? {
            (deadline, oldest) if deadline <= now.as_millisecond() => oldest,
            _ => *self.quiet.first()?,
        };
        self.remove(id)
    }

    pub fn mark_nearly_full(&mut self, id: FileId) {
        self.nearly_full.insert(id);
    }

    /// Notes a checkpoint, and returns the files in its scope that were marked as nearly full.
    pub fn on_checkpoint(&mut self, scope: Scope, ordinal: Ordinal) -> Vec<FileId> {
        self.backlog.checkpoint(scope, ordinal);
        let is_covered = |id: &FileId| match scope {
            Scope::Stream(stream) => self
                .files
                .get(*id)
                .is_some_and(|file| file.plan.stream == stream),
            Scope::All => true,
            Scope::Unknown => false,
        };
        self.nearly_full.extract_if(.., is_covered).collect()
    }

    /// Notes a stored file, which may make quiet ones due.
    pub fn on_stored(&mut self, contents: &Contents) {
        // Files that were closed for one checkpoint's sake must not close more for the next.
        if contents.was_quiet {
            return;
        }
        let stored = StoredFile {
            stream: contents.plan.stream,
            last_ordinal: contents.last_ordinal,
            bytes: contents.bytes,
            full_size: contents.plan.rotation.max_bytes,
        };
        let last_ordinal = |id| self.files.get(id).map_or(0, |file| file.last_ordinal);
        for id in self.backlog.stored(&stored, last_ordinal) {
            if let Some(file) = self.files.get_mut(id) {
                file.is_quiet = true;
                self.quiet.insert(id);
            }
        }
    }

    /// The ids of all files, ordered by `key` and then by age.
    pub fn ids_by<K: Ord>(&self, key: impl Fn(&OpenFile) -> K) -> Vec<FileId> {
        let mut keyed: Vec<_> = self.files.iter().map(|file| (key(file), file.id)).collect();
        keyed.sort_unstable();
        keyed.into_iter().map(|(_, id)| id).collect()
    }
}
