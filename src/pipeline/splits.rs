//! Decides where each split is cut, and hands its files to the committer.
//!
//! A cut is an offset that no file spans, so it needs all the split's files closed. A file that
//! fills while others are open therefore waits for the next cut. Nothing here does I/O.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use foldhash::HashMap;

use super::committer::{Commit, Committer};
use super::context::Clock;
use super::events::EventSender;
use super::ids::{FileId, SplitId, SplitOffset};
use super::joint::JointCount;
use super::uploads::{DataFile, SplitFile};
use crate::layout::FileStart;

/// How long full files wait for the open ones, once they are as many. So at least half of all files
/// are full, and a quiet folder delays no busy one for long.
const FULL_FILE_WAIT_MS: i64 = 10_000;
/// How long a split with no file waits before it commits the offsets that it has passed over.
const IDLE_WAIT_MS: i64 = 2_000;
/// Bounds the files that wait for a cut, and also those that wait for their commit.
const MAX_WAITING_FILES: usize = 2_000;
const NEVER: i64 = i64::MAX;

pub struct Splits {
    splits: HashMap<SplitId, Split>,
    committer: Option<Arc<dyn Committer>>,
    clock: Clock,
    events: EventSender,
    /// No split is due before this time, in milliseconds since 1970.
    earliest_deadline: i64,
    /// The closed files of all splits that no cut covers yet.
    uncut_files: usize,
    /// The files that a cut covers, and whose commit has not ended.
    uncommitted_files: usize,
    commits_under_way: usize,
}

struct Split {
    /// The number that its keys show.
    number: i32,
    /// The offset after the last that has been taken.
    next: i64,
    open: BTreeSet<FileId>,
    uncut_files: usize,
    /// When it should be cut.
    deadline: i64,
    /// The files that are open or on their way, by first offset.
    unfinished: BTreeSet<(i64, FileId)>,
    finished: Vec<DataFile>,
    /// Those that have not gone to the committer, each with the number of files that it adds.
    cuts: VecDeque<(i64, usize)>,
    is_committing: bool,
    is_ending: bool,
    joint_count: JointCount,
}

impl Split {
    /// A cut by time waits for the one before. So a slow store gets larger files, and not more.
    fn is_busy(&self) -> bool {
        self.is_committing || !self.cuts.is_empty()
    }
}

impl Splits {
    pub fn new(committer: Option<Arc<dyn Committer>>, clock: Clock, events: EventSender) -> Self {
        Self {
            splits: HashMap::default(),
            committer,
            clock,
            events,
            earliest_deadline: NEVER,
            uncut_files: 0,
            uncommitted_files: 0,
            commits_under_way: 0,
        }
    }

    pub fn open(&mut self, start: SplitOffset, number: i32) {
        let split = Split {
            number,
            next: start.offset,
            open: BTreeSet::new(),
            uncut_files: 0,
            deadline: NEVER,
            unfinished: BTreeSet::new(),
            finished: Vec::new(),
            cuts: VecDeque::new(),
            is_committing: false,
            is_ending: false,
            joint_count: JointCount::default(),
        };
        self.splits.insert(start.split, split);
    }

    /// The number that the split's keys show, or `None` if it takes no more records.
    pub fn number_of(&self, id: SplitId) -> Option<i32> {
        let split = self.splits.get(&id).filter(|split| !split.is_ending)?;
        Some(split.number)
    }

    pub fn joint_count(&mut self, id: SplitId) -> Option<&mut JointCount> {
        Some(&mut self.splits.get_mut(&id)?.joint_count)
    }

    pub fn is_idle(&self) -> bool {
        self.splits.is_empty() && self.commits_under_way == 0
    }

    /// Whether the committer has kept up.
    pub fn has_room(&self) -> bool {
        self.uncommitted_files < MAX_WAITING_FILES
    }

    /// Notes that every record before `to` has been taken, or is not to be stored.
    pub fn advance(&mut self, to: SplitOffset) {
        let is_behind = |split: &&mut Split| !split.is_ending && split.next < to.offset;
        let Some(split) = self.splits.get_mut(&to.split).filter(is_behind) else {
            return;
        };
        split.next = to.offset;
        if split.deadline == NEVER {
            split.deadline = (self.clock)().as_millisecond() + IDLE_WAIT_MS;
            self.earliest_deadline = self.earliest_deadline.min(split.deadline);
        }
    }

    /// `deadline` is when the file must close.
    pub fn on_opened(&mut self, file: SplitFile, deadline: i64) {
        let Some(split) = self.splits.get_mut(&file.split) else {
            return;
        };
        if split.open.is_empty() || deadline < split.deadline {
            split.deadline = deadline;
        }
        self.earliest_deadline = self.earliest_deadline.min(split.deadline);
        split.open.insert(file.id);
        split.unfinished.insert((file.start.offset, file.id));
    }

    /// Closing the last open file makes a cut.
    pub fn on_closed(&mut self, file: SplitFile) {
        let Some(split) = self.splits.get_mut(&file.split) else {
            return;
        };
        split.open.remove(&file.id);
        split.uncut_files += 1;
        self.uncut_files += 1;
        if split.open.is_empty() {
            self.cut(file.split);
        } else if split.uncut_files >= split.open.len() {
            let is_crowded = self.uncut_files >= MAX_WAITING_FILES;
            let wait = if is_crowded { 0 } else { FULL_FILE_WAIT_MS };
            split.deadline = split.deadline.min((self.clock)().as_millisecond() + wait);
            self.earliest_deadline = self.earliest_deadline.min(split.deadline);
        }
    }

    /// Gives the file back if its split has been discarded.
    pub fn on_uploaded(&mut self, id: SplitFile, file: DataFile) -> Option<DataFile> {
        let Some(split) = self.splits.get_mut(&id.split) else {
            return Some(file);
        };
        split.unfinished.remove(&(id.start.offset, id.id));
        split.finished.push(file);
        self.hand_over(id.split);
        None
    }

    pub fn on_commit_ended(&mut self, id: SplitId, files: usize) {
        self.uncommitted_files -= files;
        self.commits_under_way -= 1;
        if let Some(split) = self.splits.get_mut(&id) {
            split.is_committing = false;
            self.earliest_deadline = self.earliest_deadline.min(split.deadline);
            self.hand_over(id);
        }
    }

    /// Returns the open files of the splits that must be cut now. The caller must close them all.
    pub fn take_due(&mut self, now: jiff::Timestamp) -> Vec<FileId> {
        let now = now.as_millisecond();
        if now < self.earliest_deadline {
            return Vec::new();
        }
        let is_crowded = self.uncut_files >= MAX_WAITING_FILES;
        let (mut due, mut earliest) = (Vec::new(), NEVER);
        for (&id, split) in &self.splits {
            if split.is_ending || (split.is_busy() && !is_crowded) {
                continue;
            }
            if split.deadline <= now {
                due.push(id);
            } else {
                earliest = earliest.min(split.deadline);
            }
        }
        self.earliest_deadline = earliest;
        due.into_iter().flat_map(|id| self.start_cut(id)).collect()
    }

    /// Has the split's last commit made. The caller must close the files that this returns.
    pub fn end(&mut self, id: SplitId) -> Vec<FileId> {
        match self.splits.get_mut(&id) {
            Some(split) if !split.is_ending => split.is_ending = true,
            _ => return Vec::new(),
        }
        self.start_cut(id)
    }

    /// Forgets the split. Returns its open files, and those that were ready for a commit.
    pub fn discard(&mut self, id: SplitId) -> (BTreeSet<FileId>, Vec<DataFile>) {
        let Some(split) = self.splits.remove(&id) else {
            return Default::default();
        };
        self.uncut_files -= split.uncut_files;
        self.uncommitted_files -= split.cuts.iter().map(|(_, files)| files).sum::<usize>();
        (split.open, split.finished)
    }

    /// The caller must close the files that this returns.
    pub fn start_cut(&mut self, id: SplitId) -> Vec<FileId> {
        let open = self.splits.get(&id).map(|split| &split.open);
        let open: Vec<FileId> = open.into_iter().flatten().copied().collect();
        if open.is_empty() {
            self.cut(id);
        }
        open
    }

    fn cut(&mut self, id: SplitId) {
        let Some(split) = self.splits.get_mut(&id) else {
            return;
        };
        let files = std::mem::take(&mut split.uncut_files);
        split.cuts.push_back((split.next, files));
        split.deadline = NEVER;
        split.joint_count = JointCount::default();
        self.uncut_files -= files;
        self.uncommitted_files += files;
        self.hand_over(id);
    }

    /// Makes one commit of all the cuts whose files are ready.
    fn hand_over(&mut self, id: SplitId) {
        let Some(split) = self
            .splits
            .get_mut(&id)
            .filter(|split| !split.is_committing)
        else {
            return;
        };
        let ready_until = split
            .unfinished
            .first()
            .map_or(i64::MAX, |&(first, _)| first);
        let ready = split
            .cuts
            .partition_point(|&(offset, _)| offset <= ready_until);
        let Some((offset, _)) = split.cuts.drain(..ready).next_back() else {
            return;
        };
        let is_before = |file: &mut DataFile| {
            let start = file.contents.split.map(|file| file.start);
            start.is_some_and(|FileStart { offset: first, .. }| first < offset)
        };
        let files = split.finished.extract_if(.., is_before).collect();
        split.is_committing = true;
        self.commits_under_way += 1;
        let is_last = split.is_ending && split.cuts.is_empty() && split.unfinished.is_empty();
        if is_last {
            self.splits.remove(&id);
        }
        let commit = Commit::new(id, offset, files, is_last, self.events.clone());
        if let Some(committer) = &self.committer {
            committer.commit(commit);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;
    use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

    use super::*;
    use crate::pipeline::events;

    /// Keeps each commit, so that it stays under way.
    impl Committer for Mutex<Vec<Commit>> {
        fn stages_files(&self) -> bool {
            true
        }

        fn commit(&self, commit: Commit) {
            self.lock().unwrap().push(commit);
        }
    }

    struct Setup {
        splits: Splits,
        commits: Arc<Mutex<Vec<Commit>>>,
        millis: Arc<AtomicI64>,
    }

    impl Setup {
        fn new() -> Self {
            let (commits, millis) = (
                Arc::new(Mutex::new(Vec::new())),
                Arc::new(AtomicI64::new(0)),
            );
            let now = millis.clone();
            let clock =
                Arc::new(move || jiff::Timestamp::from_millisecond(now.load(Relaxed)).unwrap());
            let mut splits = Splits::new(Some(commits.clone()), clock, events::channel().0);
            splits.open(
                SplitOffset {
                    split: 0,
                    offset: 0,
                },
                0,
            );
            Self {
                splits,
                commits,
                millis,
            }
        }

        /// Opens a file whose one record has the offset `id`.
        fn open(&mut self, id: FileId, deadline: i64) -> SplitFile {
            let file = SplitFile {
                split: 0,
                id,
                start: FileStart {
                    partition: 0,
                    offset: id as i64,
                },
                last_offset: id as i64,
            };
            self.splits.on_opened(file, deadline);
            self.splits.advance(SplitOffset {
                split: 0,
                offset: id as i64 + 1,
            });
            file
        }

        fn due_at(&mut self, millis: i64) -> Vec<FileId> {
            self.millis.store(millis, Relaxed);
            self.splits
                .take_due(jiff::Timestamp::from_millisecond(millis).unwrap())
        }

        fn commits(&self) -> Vec<(i64, bool)> {
            self.commits
                .lock()
                .unwrap()
                .iter()
                .map(|commit| (commit.offset, commit.is_last))
                .collect()
        }
    }

    #[test]
    fn the_first_deadline_closes_every_open_file_and_no_commit_comes_before_their_upload() {
        let mut setup = Setup::new();
        let files = [setup.open(0, 50_000), setup.open(1, 30_000)];
        assert_eq!(
            (setup.due_at(29_999), setup.due_at(30_000)),
            (vec![], vec![0, 1])
        );
        files
            .into_iter()
            .for_each(|file| setup.splits.on_closed(file));
        assert_eq!(setup.commits(), []);
    }

    #[test]
    fn full_files_wait_for_a_quiet_one_only_briefly() {
        let mut setup = Setup::new();
        setup.open(0, 900_000);
        let full = setup.open(1, 900_000);
        setup.splits.on_closed(full);
        assert_eq!(
            (
                setup.due_at(FULL_FILE_WAIT_MS - 1),
                setup.due_at(FULL_FILE_WAIT_MS)
            ),
            (vec![], vec![0])
        );
    }

    #[test]
    fn offsets_with_no_file_are_committed_one_commit_at_a_time() {
        let mut setup = Setup::new();
        setup.splits.advance(SplitOffset {
            split: 0,
            offset: 3,
        });
        setup.due_at(IDLE_WAIT_MS);
        setup.splits.advance(SplitOffset {
            split: 0,
            offset: 5,
        });
        setup.splits.end(0);
        assert_eq!(setup.commits(), [(3, false)]);
        setup.splits.on_commit_ended(0, 0);
        assert_eq!(setup.commits(), [(3, false), (5, true)]);
        assert!(!setup.splits.is_idle());
        setup.splits.on_commit_ended(0, 0);
        assert!(setup.splits.is_idle());
    }
}
