//! Commits the files of streams that are tables, in whole checkpoints.
//!
//! Rotation only makes a stream due. It is cut once a checkpoint covers all its rows, and the holds
//! of its files are released when the table has committed them. Splits are cut in `splits.rs`.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use tokio::runtime::Handle;

use super::events::{Event, EventSender};
use super::ids::{FileId, Ordinal, StreamId};
use super::ledger::Hold;
use super::summary::Files;
use super::table::{Table, TableBatch};
use super::table_rows::StreamEnd;
use super::uploads::DataFile;
use crate::error::Result;

const NEVER: i64 = i64::MAX;
/// A deduplicating commit may read all the table's keys, which would make a long load quadratic. So
/// after one that took this long, the table rests for some times as long, and the next is larger.
const SLOW_COMMIT: Duration = Duration::from_millis(500);
const REST_FACTOR: u32 = 10;

pub struct Transactions {
    streams: HashMap<StreamId, Stream>,
    runtime: Handle,
    events: EventSender,
    /// No stream is due before this time, in milliseconds since 1970.
    earliest_deadline: i64,
    /// The streams that have a cut, and must not commit it yet.
    resting: BTreeSet<StreamId>,
}

struct Stream {
    table: Arc<dyn Table>,
    max_rest: Duration,
    open: BTreeSet<FileId>,
    /// When it is due; [`NEVER`] if it has no rows since its last cut.
    deadline: i64,
    last_row: Ordinal,
    last_file: FileId,
    /// The files that are open or on their way.
    unfinished: BTreeSet<FileId>,
    finished: Vec<(DataFile, Hold)>,
    /// The last file of each cut that has not gone to the table.
    cuts: VecDeque<FileId>,
    commit: Option<UnderWay>,
    rests_until: Option<Instant>,
    end: Option<StreamEnd>,
}

struct UnderWay {
    holds: Vec<Hold>,
    files: Files,
    started: Instant,
}

/// A file that has just taken rows.
pub struct Written<'a> {
    pub stream: StreamId,
    pub table: &'a Arc<dyn Table>,
    pub file: FileId,
    pub ordinal: Ordinal,
    /// When the file would close if it were no table's.
    pub deadline: i64,
    pub max_age_ms: i64,
}

impl Transactions {
    pub fn new(runtime: Handle, events: EventSender) -> Self {
        Self {
            streams: HashMap::default(),
            runtime,
            events,
            earliest_deadline: NEVER,
            resting: BTreeSet::new(),
        }
    }

    pub fn is_unused(&self) -> bool {
        self.streams.is_empty()
    }

    pub fn is_idle(&self) -> bool {
        let is_idle = |stream: &Stream| stream.commit.is_none() && stream.cuts.is_empty();
        self.streams.values().all(is_idle)
    }

    pub fn on_rows(&mut self, written: Written) {
        let stream = self
            .streams
            .entry(written.stream)
            .or_insert_with(|| Stream {
                table: written.table.clone(),
                max_rest: Duration::from_millis(written.max_age_ms.unsigned_abs()),
                open: BTreeSet::new(),
                deadline: NEVER,
                last_row: 0,
                last_file: 0,
                unfinished: BTreeSet::new(),
                finished: Vec::new(),
                cuts: VecDeque::new(),
                commit: None,
                rests_until: None,
                end: None,
            });
        stream.last_row = written.ordinal;
        let is_new = stream.open.insert(written.file);
        if is_new {
            stream.unfinished.insert(written.file);
            stream.last_file = written.file;
            stream.deadline = stream.deadline.min(written.deadline);
            self.earliest_deadline = self.earliest_deadline.min(stream.deadline);
        }
    }

    /// A file that closes before a cut makes its stream due.
    pub fn on_closed(&mut self, id: StreamId, file: FileId) {
        if let Some(stream) = self.streams.get_mut(&id)
            && stream.open.contains(&file)
        {
            stream.open.remove(&file);
            (stream.deadline, self.earliest_deadline) = (0, 0);
        }
    }

    pub fn on_discarded(&mut self, id: StreamId, file: FileId) {
        if let Some(stream) = self.streams.get_mut(&id) {
            stream.unfinished.remove(&file);
            self.hand_over(id);
        }
    }

    pub fn on_uploaded(&mut self, file: DataFile, hold: Hold) {
        let id = file.contents.plan.stream;
        if let Some(stream) = self.streams.get_mut(&id) {
            stream.unfinished.remove(&file.contents.file);
            stream.finished.push((file, hold));
            self.hand_over(id);
        }
    }

    /// Returns the holds that the commit has freed, and what it has added.
    pub fn on_committed(&mut self, id: StreamId) -> (Vec<Hold>, Files) {
        let Some((commit, stream)) = self
            .streams
            .get_mut(&id)
            .and_then(|stream| Some((stream.commit.take()?, stream)))
        else {
            return Default::default();
        };
        let taken = commit.started.elapsed();
        let rest = (taken * REST_FACTOR).min(stream.max_rest);
        stream.rests_until = (taken >= SLOW_COMMIT).then(|| Instant::now() + rest);
        self.hand_over(id);
        (commit.holds, commit.files)
    }

    /// Cuts the streams that are due, and whose rows all come before their `last_checkpoint`. With
    /// `is_joint`, one due stream takes the others with it, since a checkpoint waits for them all.
    /// The caller must close the files that this returns.
    pub fn cut_due(
        &mut self,
        now: jiff::Timestamp,
        is_joint: bool,
        last_checkpoint: impl Fn(StreamId) -> Ordinal,
    ) -> Vec<FileId> {
        let now = now.as_millisecond();
        if now < self.earliest_deadline {
            return Vec::new();
        }
        let is_ready = |(id, stream): &(&StreamId, &Stream)| {
            let is_due = stream.deadline <= now || (is_joint && stream.deadline != NEVER);
            is_due && stream.last_row < last_checkpoint(**id)
        };
        let ready: Vec<StreamId> = self
            .streams
            .iter()
            .filter(is_ready)
            .map(|(id, _)| *id)
            .collect();
        let open = ready.into_iter().flat_map(|id| self.cut(id)).collect();
        let deadlines = self.streams.values().map(|stream| stream.deadline);
        self.earliest_deadline = deadlines.min().unwrap_or(NEVER);
        open
    }

    /// Makes every stream's last cut. The caller must close or discard every open file.
    pub fn end(&mut self, end_of: impl Fn(StreamId) -> StreamEnd) {
        for id in self.streams.keys().copied().collect::<Vec<_>>() {
            self.streams
                .entry(id)
                .and_modify(|stream| stream.end = Some(end_of(id)));
            self.cut(id);
        }
    }

    /// Starts no more commits, since the run could not wait to acknowledge them.
    pub fn abandon(&mut self) {
        self.streams.clear();
    }

    /// Starts the commits of the tables that have rested. Call it regularly.
    pub fn wake(&mut self) {
        for id in std::mem::take(&mut self.resting) {
            self.hand_over(id);
        }
    }

    fn cut(&mut self, id: StreamId) -> BTreeSet<FileId> {
        let Some(stream) = self.streams.get_mut(&id) else {
            return BTreeSet::new();
        };
        stream.cuts.push_back(stream.last_file);
        stream.deadline = NEVER;
        let open = std::mem::take(&mut stream.open);
        self.hand_over(id);
        open
    }

    /// Makes one commit of all the cuts whose files are stored.
    fn hand_over(&mut self, id: StreamId) {
        let Some(stream) = self
            .streams
            .get_mut(&id)
            .filter(|stream| stream.commit.is_none())
        else {
            return;
        };
        let first_unfinished = stream.unfinished.first().copied().unwrap_or(FileId::MAX);
        let ready = stream.cuts.partition_point(|&last| last < first_unfinished);
        // At the end of input the last cut is about to be ready, and can share the commit.
        if ready == 0 || (stream.end.is_some() && ready < stream.cuts.len()) {
            return;
        }
        if stream.end.is_none()
            && stream
                .rests_until
                .is_some_and(|until| Instant::now() < until)
        {
            self.resting.insert(id);
            return;
        }
        let last = stream.cuts.drain(..ready).next_back().unwrap_or(0);
        let Some(batch) = stream.start_commit(last) else {
            return;
        };
        let (table, events) = (stream.table.clone(), self.events.clone());
        self.runtime.spawn(async move {
            let outcome: Result<()> = table.commit(batch).await.map(drop);
            events.send(Event::Committed(id, outcome));
        });
    }
}

impl Stream {
    /// Takes the files up to `last`. Returns `None` if there are none.
    fn start_commit(&mut self, last: FileId) -> Option<TableBatch> {
        let mut ready: Vec<_> = self
            .finished
            .extract_if(.., |(file, _)| file.contents.file <= last)
            .collect();
        ready.sort_by_key(|(file, _)| file.contents.file);
        let (mut batch, mut holds, mut total) =
            (TableBatch::default(), Vec::new(), Files::default());
        for (file, hold) in ready {
            holds.push(hold);
            batch.files.extend(file.into_table_file(self.end));
        }
        for file in batch.files.iter().filter(|file| file.kept_rows > 0) {
            total.count += 1;
            total.rows += file.kept_rows;
            total.bytes += file.bytes;
        }
        if holds.is_empty() {
            return None;
        }
        self.commit = Some(UnderWay {
            holds,
            files: total,
            started: Instant::now(),
        });
        Some(batch)
    }
}
