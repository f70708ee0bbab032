//! Finds the quiet files that hold a checkpoint back while full files are stored behind it.
//!
//! A crash repeats everything that was stored after the last acknowledged checkpoint. Closing the
//! quiet files bounds that, and waiting until enough has piled up keeps them few.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};

use super::ids::{FileId, Ordinal, Scope, StreamId};

pub struct Backlog {
    /// For each stream, the open files that no checkpoint covers yet.
    uncovered: HashMap<StreamId, BTreeSet<FileId>>,
    /// By their ordinals, the checkpoints that were the first to cover a file which is still open.
    waiting: BTreeMap<Ordinal, Waiting>,
    covered_at: HashMap<FileId, Ordinal>,
    bytes_per_file: u64,
}

struct Waiting {
    scope: Scope,
    files: BTreeSet<FileId>,
    /// The size of the files that were stored with records from after the checkpoint: in its scope,
    /// and in all.
    own_bytes: u64,
    all_bytes: u64,
}

/// A file that is now in the bucket.
pub struct StoredFile {
    pub stream: StreamId,
    pub last_ordinal: Ordinal,
    pub bytes: u64,
    /// The size at which its stream's files are full.
    pub full_size: u64,
}

impl Backlog {
    pub fn new(bytes_per_file: u64) -> Self {
        Self {
            uncovered: HashMap::default(),
            waiting: BTreeMap::new(),
            covered_at: HashMap::default(),
            bytes_per_file,
        }
    }

    pub fn opened(&mut self, id: FileId, stream: StreamId) {
        self.uncovered.entry(stream).or_default().insert(id);
    }

    pub fn closed(&mut self, id: FileId, stream: StreamId) {
        if let Some(uncovered) = self.uncovered.get_mut(&stream) {
            uncovered.remove(&id);
        }
        if let Some(ordinal) = self.covered_at.remove(&id)
            && let Some(waiting) = self.waiting.get_mut(&ordinal)
        {
            waiting.files.remove(&id);
            if waiting.files.is_empty() {
                self.waiting.remove(&ordinal);
            }
        }
    }

    pub fn checkpoint(&mut self, scope: Scope, ordinal: Ordinal) {
        let files: BTreeSet<FileId> = match scope {
            Scope::Stream(stream) => self.uncovered.remove(&stream).unwrap_or_default(),
            Scope::All => self
                .uncovered
                .drain()
                .flat_map(|(_, files)| files)
                .collect(),
            Scope::Unknown => return,
        };
        if !files.is_empty() {
            self.covered_at
                .extend(files.iter().map(|&id| (id, ordinal)));
            self.waiting.insert(
                ordinal,
                Waiting {
                    scope,
                    files,
                    own_bytes: 0,
                    all_bytes: 0,
                },
            );
        }
    }

    /// Returns the files that must close now. `last_ordinal` tells where an open file's latest row
    /// was.
    pub fn stored(
        &mut self,
        file: &StoredFile,
        last_ordinal: impl Fn(FileId) -> Ordinal,
    ) -> Vec<FileId> {
        let (mut due, mut blocked) = (Vec::new(), HashSet::default());
        for (&ordinal, waiting) in self.waiting.range_mut(..file.last_ordinal) {
            waiting.all_bytes += file.bytes;
            if matches!(waiting.scope, Scope::All) || waiting.scope == Scope::Stream(file.stream) {
                waiting.own_bytes += file.bytes;
            }
            let enough = file
                .full_size
                .max(waiting.files.len() as u64 * self.bytes_per_file);
            // Another stream's files are not repeated for this checkpoint's sake, so they do not
            // cut a file that still grows.
            let is_idle = || waiting.files.iter().all(|&id| last_ordinal(id) < ordinal);
            let is_due = waiting.own_bytes >= enough || (waiting.all_bytes >= enough && is_idle());
            // A checkpoint also waits for the files of the earlier ones.
            if is_due && !blocked.contains(&waiting.scope) {
                due.extend(&waiting.files);
            } else {
                blocked.insert(waiting.scope);
            }
        }
        due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Stream 0 has `quiet` open files, whose rows came before a checkpoint at ordinal 10.
    fn backlog(quiet: u64, scope: Scope) -> Backlog {
        let mut backlog = Backlog::new(10);
        (0..quiet).for_each(|id| backlog.opened(id, 0));
        backlog.checkpoint(scope, 10);
        backlog
    }

    /// How many files of 25 bytes it takes to close them, where 100 bytes are a full file.
    fn files_needed(
        mut backlog: Backlog,
        stream: StreamId,
        stored_ordinal: Ordinal,
        quiet_ordinal: Ordinal,
    ) -> Option<usize> {
        let file = StoredFile {
            stream,
            last_ordinal: stored_ordinal,
            bytes: 25,
            full_size: 100,
        };
        (1..100).find(|_| !backlog.stored(&file, |_| quiet_ordinal).is_empty())
    }

    #[test]
    fn quiet_files_close_after_a_full_files_worth_and_a_share_for_each() {
        assert_eq!(files_needed(backlog(1, Scope::All), 1, 20, 15), Some(4));
        assert_eq!(files_needed(backlog(30, Scope::All), 1, 20, 15), Some(12));
        assert_eq!(
            files_needed(backlog(1, Scope::All), 1, 9, 5),
            None,
            "those rows came before the checkpoint"
        );
        assert_eq!(files_needed(backlog(1, Scope::Unknown), 0, 20, 5), None);
    }

    #[test]
    fn another_streams_bytes_close_only_idle_files() {
        assert_eq!(
            files_needed(backlog(1, Scope::Stream(0)), 0, 20, 15),
            Some(4)
        );
        assert_eq!(
            files_needed(backlog(1, Scope::Stream(0)), 1, 20, 5),
            Some(4)
        );
        assert_eq!(files_needed(backlog(1, Scope::Stream(0)), 1, 20, 15), None);
    }

    #[test]
    fn a_later_checkpoint_waits_its_turn_and_a_closed_file_is_forgotten() {
        let mut backlog = backlog(30, Scope::All);
        backlog.opened(99, 0);
        backlog.checkpoint(Scope::All, 11);
        let file = StoredFile {
            stream: 0,
            last_ordinal: 20,
            bytes: 100,
            full_size: 100,
        };
        assert_eq!(backlog.stored(&file, |_| 0), [0; 0]);
        (0..30).for_each(|id| backlog.closed(id, 0));
        assert_eq!(backlog.stored(&file, |_| 0), [99]);
    }
}
