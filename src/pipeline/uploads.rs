//! Sends each file to the bucket from a task of its own.

use std::io;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use foldhash::HashMap;
use futures_util::stream;
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::attachment::AttachedFile;
use super::context::Pipeline;
use super::events::{Event, EventSender, Unwanted, UploadId, Uploaded};
use super::ids::{FileId, Ordinal, SplitId};
use super::ledger::Hold;
use super::memory::{Reservation, Share};
use super::naming::Numbering;
use super::plan::Plan;
use super::table::TableFile;
use super::table_rows::{StreamEnd, TableRows};
use super::upload_task::{Target, Task};
use crate::error::Result;
use crate::layout::FileStart;
use crate::spool::{Frozen, Spool};
use crate::store::{
    Bucket, MAX_PARTS, MAX_REQUESTS, NewObject, ObjectMetadata, Part, Payload, Tags, WriteMode,
};

/// Twice the requests that may run at once, so that the next body is always ready.
const MAX_BODIES: usize = 2 * MAX_REQUESTS;

/// A file that is now in the bucket, or staged there.
pub struct DataFile {
    pub uploaded: Uploaded,
    pub contents: Contents,
}

/// Which file of which split a file is.
#[derive(Debug, Clone, Copy)]
pub struct SplitFile {
    pub split: SplitId,
    pub id: FileId,
    pub start: FileStart,
    /// The offset of its last record so far.
    pub last_offset: i64,
}

/// The part of the input that a file holds.
pub struct Contents {
    pub plan: Arc<Plan>,
    pub rows: u64,
    pub bytes: u64,
    pub(super) file: FileId,
    pub(super) split: Option<SplitFile>,
    /// Set if its plan has a table.
    pub(super) table: Option<Box<TableRows>>,
    /// The ordinal of its last record.
    pub(super) last_ordinal: Ordinal,
    /// It was closed because it held a checkpoint back.
    pub(super) was_quiet: bool,
}

impl DataFile {
    /// `None` unless it is a table's. `end` is set if its stream's input has ended.
    pub fn into_table_file(self, end: Option<StreamEnd>) -> Option<TableFile> {
        let contents = self.contents;
        let rows = *contents.table?;
        let covered_rows = end.map_or(contents.rows, |end| {
            rows.covered_rows(end.last_checkpoint, contents.rows, contents.last_ordinal)
        });
        let keeps_all = end.is_none_or(|end| end.keeps_uncovered);
        Some(TableFile {
            binding: contents.plan.table.as_ref()?.binding.clone(),
            key: self.uploaded.key,
            bytes: contents.bytes,
            rows: contents.rows,
            kept_rows: if keeps_all {
                contents.rows
            } else {
                covered_rows
            },
            covered_rows,
            partition: rows.partition,
            statistics: rows.statistics,
            identities: rows.identities.freeze(),
        })
    }

    /// `None` if readers can see the file already, so that it must stay.
    pub(super) fn into_unwanted(self) -> Option<Unwanted> {
        match &self.contents.plan.table {
            Some(table) => Some(Unwanted::Stored(
                table.binding.bucket().clone(),
                self.uploaded.key,
            )),
            None => self.uploaded.staged.map(Unwanted::Staged),
        }
    }
}

impl Contents {
    /// The names are those of Confluent's sink.
    fn offset_tags(&self) -> Option<Tags> {
        let (file, extra) = self.split.zip(self.plan.settings.offset_tags.as_ref())?;
        let offsets = [
            ("startOffset", file.start.offset.to_string()),
            ("endOffset", file.last_offset.to_string()),
            ("recordCount", self.rows.to_string()),
        ];
        let offsets = offsets.map(|(name, value)| (name.to_owned(), value));
        Some([&offsets[..], extra].concat())
    }
}

pub struct Uploads {
    bucket: Arc<Bucket>,
    runtime: Handle,
    cancel: CancellationToken,
    events: EventSender,
    run_id: String,
    part_size: u64,
    stages_files: bool,
    numbering: Numbering,
    memory: Arc<Share>,
    /// Counts bodies rather than bytes.
    bodies: Arc<Share>,
    next_id: UploadId,
    /// How many tasks have not been seen to end.
    running: usize,
    /// The files whose last byte has gone to their task, and that are not known to be stored.
    unconfirmed: HashMap<UploadId, (Contents, Hold)>,
    /// The keys of the attachments under way.
    attachments: HashMap<UploadId, String>,
}

/// The sequencer's end of one file's upload. Dropping it unfinished aborts the upload.
pub struct Upload {
    id: UploadId,
    parts: mpsc::UnboundedSender<Part>,
    tags: Arc<OnceLock<Tags>>,
    /// Until the first part. Most files are a single PUT, and need no task before their end.
    unstarted: Option<(Arc<Plan>, Target, mpsc::UnboundedReceiver<Part>)>,
}

impl Uploads {
    pub fn new(pipeline: &Pipeline, stages_files: bool, events: EventSender) -> Self {
        Self {
            bucket: pipeline.bucket.clone(),
            runtime: pipeline.runtime.clone(),
            cancel: pipeline.stop.child_token(),
            events,
            run_id: pipeline.run_id.clone(),
            part_size: pipeline.budget.part_size as u64,
            stages_files,
            numbering: Numbering::default(),
            memory: Share::new(pipeline.budget.uploading),
            bodies: Share::new(MAX_BODIES),
            next_id: 0,
            running: 0,
            unconfirmed: HashMap::default(),
            attachments: HashMap::default(),
        }
    }

    pub fn has_room(&self) -> bool {
        self.bodies.has_room_for(1) && self.memory.has_room_for(0)
    }

    pub fn is_idle(&self) -> bool {
        self.running == 0
    }

    pub fn attachment_keys(&self) -> impl ExactSizeIterator<Item = &String> {
        self.attachments.values()
    }

    /// The files that a failure cut off, and that may have reached the bucket all the same.
    pub fn unconfirmed(&self) -> impl Iterator<Item = &Contents> {
        self.unconfirmed.values().map(|(contents, _)| contents)
    }

    /// Makes every task abort its upload and end.
    pub fn cancel(&self) {
        self.cancel.cancel();
    }

    /// Gives the file its number, so files must be opened in the order of the input.
    pub fn open(
        &mut self,
        plan: &Arc<Plan>,
        split: Option<SplitFile>,
        partition: &str,
        opened_at: jiff::Timestamp,
    ) -> Upload {
        let target = match &plan.table {
            Some(table) => Target::Fixed(table.binding.new_key(), WriteMode::Replace),
            None => {
                let start = split.map(|file| file.start).unwrap_or_default();
                let series = plan.layout.series_from(start, partition, opened_at);
                Target::Numbered(plan.clone(), self.numbering.next_key(series))
            }
        };
        let (parts, queue) = mpsc::unbounded_channel();
        Upload {
            id: self.new_id(),
            parts,
            tags: Arc::default(),
            unstarted: Some((plan.clone(), target, queue)),
        }
    }

    /// Sends a full part that is not the file's last.
    pub fn send_part(&mut self, upload: &mut Upload, bytes: Spool) {
        self.send(upload, bytes, false);
    }

    /// Sends the rest of the file. The hold comes back from [`Uploads::ended`] if the file is
    /// stored.
    pub fn finish(&mut self, mut upload: Upload, rest: Spool, contents: Contents, hold: Hold) {
        if let Some(tags) = contents.offset_tags() {
            upload.tags.get_or_init(|| tags);
        }
        self.unconfirmed.insert(upload.id, (contents, hold));
        self.send(&mut upload, rest, true);
    }

    fn send(&mut self, upload: &mut Upload, bytes: Spool, is_last: bool) {
        let body = Arc::new(SpooledBody {
            _memory: self.memory.reserve(bytes.memory()),
            _count: self.bodies.reserve(1),
            bytes: bytes.freeze(),
            _wake: WakeOnDrop(self.events.clone()),
        });
        // If the task has ended, it has reported why.
        let _ = upload.parts.send(Part { body, is_last });
        if let Some((plan, target, mut queue)) = upload.unstarted.take() {
            let own_bucket = plan.table.as_ref().map(|table| table.binding.bucket());
            let task = Task {
                bucket: own_bucket.unwrap_or(&self.bucket).clone(),
                tags: upload.tags.clone(),
                ..self.task(upload.id, &plan.metadata, plan.content_type)
            };
            let parts = stream::poll_fn(move |context| queue.poll_recv(context));
            let is_staged = self.stages_files;
            self.spawn(upload.id, async move {
                match target {
                    Target::Numbered(plan, key) if is_staged => task.stage(&plan, key, parts).await,
                    target => task.store(target, parts).await,
                }
            });
        }
    }

    pub fn attach(
        &mut self,
        key: String,
        content_type: &'static str,
        file: Box<dyn AttachedFile>,
        contents: Contents,
        hold: Hold,
    ) {
        let id = self.new_id();
        let metadata = ObjectMetadata {
            is_transferred: true,
            ..contents.plan.metadata.clone()
        };
        let task = self.task(id, &metadata, content_type);
        let parts = stream::iter(parts_of(&*file, self.part_size));
        self.unconfirmed.insert(id, (contents, hold));
        self.attachments.insert(id, key.clone());
        self.spawn(id, async move {
            let Some(mode) = task
                .unless_cancelled(file.write_mode(&task.bucket, &key))
                .await?
            else {
                return Ok(None);
            };
            let stored = task.store(Target::Fixed(key, mode), parts).await?;
            if stored.is_some() {
                file.on_stored();
            }
            Ok(stored)
        });
    }

    pub fn remove(&mut self, unwanted: Unwanted) {
        let (id, bucket) = (self.new_id(), self.bucket.clone());
        self.spawn(id, async move {
            match unwanted {
                Unwanted::Staged(staged) => bucket.abort(&staged.upload).await,
                Unwanted::Stored(bucket, key) => bucket.delete_unused(&[key]).await,
            }
            Ok(None)
        });
    }

    /// Takes the outcome of an [`Event::UploadEnded`]. Returns the file and its hold if it was
    /// stored.
    pub fn ended(
        &mut self,
        id: UploadId,
        outcome: Result<Option<Uploaded>>,
    ) -> Result<Option<(DataFile, Hold)>> {
        self.running -= 1;
        let Some(uploaded) = outcome? else {
            return Ok(None);
        };
        self.attachments.remove(&id);
        let stored = self.unconfirmed.remove(&id);
        Ok(stored.map(|(contents, hold)| (DataFile { uploaded, contents }, hold)))
    }

    fn new_id(&mut self) -> UploadId {
        self.next_id += 1;
        self.next_id - 1
    }

    fn task(&self, id: UploadId, metadata: &ObjectMetadata, content_type: &'static str) -> Task {
        let file_id = Some(format!("{}-{id}", self.run_id));
        let object = NewObject {
            metadata: ObjectMetadata {
                file_id,
                ..metadata.clone()
            },
            content_type,
        };
        Task {
            bucket: self.bucket.clone(),
            cancel: self.cancel.clone(),
            object,
            tags: Arc::default(),
        }
    }

    fn spawn(
        &mut self,
        id: UploadId,
        work: impl Future<Output = Result<Option<Uploaded>>> + Send + 'static,
    ) {
        self.running += 1;
        let events = self.events.clone();
        self.runtime.spawn(async move {
            let outcome = work.await;
            events.send(Event::UploadEnded(id, outcome));
        });
    }
}

fn parts_of(file: &dyn AttachedFile, least_part_size: u64) -> Vec<Part> {
    let size = file.size();
    let part_size = least_part_size.max(size.div_ceil(MAX_PARTS));
    let part = |start| Part {
        body: file.range(start, part_size.min(size - start)),
        is_last: start + part_size >= size,
    };
    // An empty file has one empty part.
    (0..size.max(1))
        .step_by(part_size as usize)
        .map(part)
        .collect()
}

/// A body that counts against the budget until the last request is done with it.
struct SpooledBody {
    bytes: Frozen,
    _memory: Reservation,
    _count: Reservation,
    /// Fields are dropped in order, so the sequencer wakes to find the room free.
    _wake: WakeOnDrop,
}

struct WakeOnDrop(EventSender);

impl Drop for WakeOnDrop {
    fn drop(&mut self) {
        self.0.send(Event::Wake);
    }
}

impl Payload for SpooledBody {
    fn size(&self) -> u64 {
        self.bytes.len() as u64
    }

    fn frame_at(&self, offset: u64) -> io::Result<Bytes> {
        self.bytes.frame_at(offset as usize)
    }
}
