//! The files being written, with a running total of their memory.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;

use crate::pipeline::backlog::{Backlog, FileId, StoredFile};
use crate::pipeline::open_file::OpenFile;
use crate::pipeline::seam::Scope;

pub struct Files {
    all: HashMap<FileId, Box<OpenFile>>,
    /// For each stream, the file that takes each partition's rows.
    taking: Vec<HashMap<Arc<str>, FileId>>,
    deadlines: BTreeSet<(i64, FileId)>,
    /// Files that the next checkpoint of their stream may close.
    pub ripening: BTreeSet<FileId>,
    backlog: Backlog,
    /// Files that hold a checkpoint back, and must close.
    quiet: BTreeSet<FileId>,
    next_id: FileId,
    memory: usize,
}

impl Files {
    pub fn new(streams: usize, backlog_per_file: u64) -> Self {
        let backlog = Backlog::new(streams, backlog_per_file);
        let (all, deadlines, ripening, quiet) = Default::default();
        Self {
            all,
            taking: vec![HashMap::default(); streams],
            deadlines,
            ripening,
            backlog,
            quiet,
            next_id: 0,
            memory: 0,
        }
    }

    pub fn memory(&self) -> usize {
        self.memory
    }

    pub fn get(&self, id: FileId) -> Option<&OpenFile> {
        self.all.get(&id).map(Box::as_ref)
    }

    pub fn taking(&self, stream: usize, partition: &str) -> Option<FileId> {
        self.taking[stream].get(partition).copied()
    }

    pub fn insert(&mut self, file: OpenFile) -> FileId {
        self.next_id += 1;
        self.memory += file.memory();
        self.taking[file.stream].insert(file.partition.clone(), self.next_id);
        self.deadlines.insert((file.deadline, self.next_id));
        self.backlog.opened(self.next_id, file.stream);
        self.all.insert(self.next_id, Box::new(file));
        self.next_id
    }

    /// The only way to change a file, so that the total stays right.
    pub fn update<T>(&mut self, id: FileId, change: impl FnOnce(&mut OpenFile) -> T) -> Option<T> {
        let file = self.all.get_mut(&id)?;
        self.memory -= file.memory();
        let result = change(file);
        self.memory += file.memory();
        Some(result)
    }

    /// The file takes no more rows.
    pub fn retire(&mut self, id: FileId) {
        if let Some(file) = self.all.get(&id) {
            self.taking[file.stream].remove(&file.partition);
            self.deadlines.remove(&(file.deadline, id));
            self.ripening.remove(&id);
            self.quiet.remove(&id);
            self.backlog.closed(id, file.stream);
        }
    }

    /// Call it only for a file that has been retired.
    pub fn remove(&mut self, id: FileId) -> Option<OpenFile> {
        let file = self.all.remove(&id)?;
        self.memory -= file.memory();
        Some(*file)
    }

    pub fn note_checkpoint(&mut self, scope: Scope, line: u64) {
        self.backlog.checkpoint(scope, line);
    }

    pub fn note_stored(&mut self, file: &StoredFile) {
        let quiet = self.backlog.stored(file, |id| {
            self.all.get(&id).map_or(0, |file| file.last_line)
        });
        for id in quiet {
            self.update(id, |file| file.is_quiet = true);
            self.quiet.insert(id);
        }
    }

    pub fn first_quiet(&self) -> Option<FileId> {
        self.quiet.first().copied()
    }

    pub fn earliest_deadline(&self) -> Option<(i64, FileId)> {
        self.deadlines.first().copied()
    }

    /// The files that still take rows, ordered by `key` and then by age.
    pub fn open_ids<K: Ord>(&self, key: impl Fn(&OpenFile) -> K) -> Vec<FileId> {
        let mut keyed: Vec<_> = self
            .all
            .iter()
            .filter(|(_, file)| !file.is_closed)
            .map(|(&id, file)| (key(file), id))
            .collect();
        keyed.sort_unstable();
        keyed.into_iter().map(|(_, id)| id).collect()
    }
}
