//! Sends each file to the bucket from a task of its own, and tells the sequencer how it went.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::Engine;
use super::ledger::Hold;
use super::naming::Ticket;
use crate::error::{Error, Result};
use crate::spool::{Frozen, Spool};
use crate::store::{
    MAX_REQUESTS, NewObject, ObjectMetadata, Part, Payload, WriteMode, WriteOutcome,
};

/// Twice the requests that may run at once, so that the next body is always ready.
const MAX_BODIES: usize = 2 * MAX_REQUESTS;

/// An object that is now in the bucket.
pub struct Stored {
    pub stream: usize,
    pub key: String,
    pub contents: Contents,
    pub bytes: u64,
    pub is_transfer: bool,
}

/// The part of the input that a file holds.
pub struct Contents {
    pub hold: Hold,
    pub rows: u64,
    /// The line of its last record.
    pub last_line: u64,
    /// It was closed because it held a checkpoint back.
    pub was_quiet: bool,
}

pub enum Notice {
    /// `None` if the upload was abandoned.
    Ended(Result<Option<Stored>>),
    RoomFreed,
}

/// What all uploads share.
pub struct Uploads {
    pub engine: Arc<Engine>,
    pub cancel: CancellationToken,
    notify: Box<dyn Fn(Notice) + Send + Sync>,
    files_made: AtomicU64,
    /// Tasks whose end the sequencer has not seen yet.
    running: AtomicUsize,
    bodies: AtomicUsize,
    memory: AtomicUsize,
}

/// The sequencer's end of one file's upload. Dropping it aborts the upload.
pub struct Upload {
    uploads: Arc<Uploads>,
    stream: usize,
    bytes: u64,
    /// Until a task takes it. Most files are a single PUT, and need no task before their end.
    ticket: Option<Ticket>,
    multipart: Option<(mpsc::UnboundedSender<Part>, oneshot::Sender<Receipt>)>,
}

/// Becomes [`Stored`] if the upload succeeds.
struct Receipt {
    contents: Contents,
    bytes: u64,
}

/// A body that counts against the budget until the last request is done with it.
struct Parcel {
    bytes: Frozen,
    memory: usize,
    uploads: Arc<Uploads>,
}

impl Uploads {
    pub fn new(engine: &Arc<Engine>, notify: impl Fn(Notice) + Send + Sync + 'static) -> Arc<Self> {
        let (files_made, running, bodies, memory) = Default::default();
        Arc::new(Self {
            engine: engine.clone(),
            cancel: engine.stop.child_token(),
            notify: Box::new(notify),
            files_made,
            running,
            bodies,
            memory,
        })
    }

    pub fn open(self: &Arc<Self>, stream: usize, ticket: Ticket) -> Upload {
        Upload {
            uploads: self.clone(),
            stream,
            bytes: 0,
            ticket: Some(ticket),
            multipart: None,
        }
    }

    pub fn has_room(&self) -> bool {
        self.bodies.load(SeqCst) < MAX_BODIES
            && self.memory.load(SeqCst) <= self.engine.budget.uploading
    }

    pub fn is_idle(&self) -> bool {
        self.running.load(SeqCst) == 0
    }

    /// The sequencer calls this for each [`Notice::Ended`].
    pub fn note_end(&self) {
        self.running.fetch_sub(1, SeqCst);
    }

    pub fn describe(
        &self,
        stream: usize,
        content_type: &'static str,
        is_transferred: bool,
    ) -> NewObject {
        let (plan, count) = (&self.engine.plan, self.files_made.fetch_add(1, SeqCst));
        let (generation, hash) = (
            plan.streams[stream].generation,
            plan.streams[stream].hash.clone(),
        );
        let file_id = Some(format!("{}-{count}", plan.run_id));
        NewObject {
            label: ObjectMetadata {
                generation: Some(generation),
                stream: Some(hash),
                file_id,
                is_transferred,
            },
            content_type,
        }
    }

    /// `task` gives `None` if it was abandoned.
    pub fn spawn(
        self: &Arc<Self>,
        task: impl Future<Output = Result<Option<Stored>>> + Send + 'static,
    ) {
        self.running.fetch_add(1, SeqCst);
        let uploads = self.clone();
        self.engine.runtime.spawn(async move {
            let outcome = task.await;
            (uploads.notify)(Notice::Ended(outcome));
        });
    }

    fn part(self: &Arc<Self>, bytes: Spool, is_last: bool) -> Part {
        let memory = bytes.memory();
        self.bodies.fetch_add(1, SeqCst);
        self.memory.fetch_add(memory, SeqCst);
        Part {
            body: Arc::new(Parcel {
                bytes: bytes.freeze(),
                memory,
                uploads: self.clone(),
            }),
            is_last,
        }
    }

    async fn put_whole(&self, stream: usize, mut ticket: Ticket, whole: Part) -> Result<String> {
        let Engine { bucket, plan, .. } = &*self.engine;
        let object = self.describe(stream, plan.content_type, false);
        loop {
            let key = ticket
                .free_key(bucket, &plan.streams[stream].layout)
                .await?;
            if bucket
                .put(&key, whole.body.clone(), &object, WriteMode::New)
                .await?
                == WriteOutcome::Stored
            {
                return Ok(key);
            }
            ticket.move_on(&key)?;
        }
    }

    async fn put_parts(
        &self,
        stream: usize,
        mut ticket: Ticket,
        mut parts: mpsc::UnboundedReceiver<Part>,
    ) -> Result<Option<String>> {
        let Engine { bucket, plan, .. } = &*self.engine;
        let Some(key) = self
            .cancel
            .run_until_cancelled(ticket.free_key(bucket, &plan.streams[stream].layout))
            .await
            .transpose()?
        else {
            return Ok(None);
        };
        let parts = stream::poll_fn(move |context| parts.poll_recv(context)).boxed();
        match bucket
            .put_parts(
                &key,
                parts,
                &self.describe(stream, plan.content_type, false),
                WriteMode::New,
                &self.cancel,
            )
            .await?
        {
            WriteOutcome::Stored => Ok(Some(key)),
            WriteOutcome::Abandoned => Ok(None),
            WriteOutcome::Taken => Err(Error::transient(format!(
                "Another writer took the key {key} while it was being uploaded, and its object was left alone. \
                 Run the sync again; to keep concurrent syncs apart, put {{uuid}} in file_name_pattern."
            ))),
        }
    }
}

impl Upload {
    pub fn send_part(&mut self, bytes: Spool) {
        self.bytes += bytes.len() as u64;
        if let Some(ticket) = self.ticket.take() {
            let ((parts, queue), (receipt, signed)) =
                (mpsc::unbounded_channel(), oneshot::channel::<Receipt>());
            let (uploads, stream) = (self.uploads.clone(), self.stream);
            self.uploads.spawn(async move {
                let Some(key) = uploads.put_parts(stream, ticket, queue).await? else {
                    return Ok(None);
                };
                Ok(signed.await.ok().map(|receipt| receipt.stored(stream, key)))
            });
            self.multipart = Some((parts, receipt));
        }
        if let Some((parts, _)) = &self.multipart {
            // A task that has ended reports why.
            let _ = parts.send(self.uploads.part(bytes, false));
        }
    }

    pub fn finish(self, rest: Spool, contents: Contents) {
        let Self {
            uploads,
            stream,
            bytes,
            ticket,
            multipart,
        } = self;
        let receipt = Receipt {
            contents,
            bytes: bytes + rest.len() as u64,
        };
        let last = uploads.part(rest, true);
        if let Some((parts, signed)) = multipart {
            let _ = (signed.send(receipt), parts.send(last));
        } else if let Some(ticket) = ticket {
            uploads.clone().spawn(async move {
                let key = uploads
                    .cancel
                    .run_until_cancelled(uploads.put_whole(stream, ticket, last))
                    .await
                    .transpose()?;
                Ok(key.map(|key| receipt.stored(stream, key)))
            });
        }
    }
}

impl Receipt {
    fn stored(self, stream: usize, key: String) -> Stored {
        Stored {
            stream,
            key,
            contents: self.contents,
            bytes: self.bytes,
            is_transfer: false,
        }
    }
}

impl Payload for Parcel {
    fn size(&self) -> u64 {
        self.bytes.len() as u64
    }

    fn frame_at(&self, offset: u64) -> io::Result<Bytes> {
        self.bytes.frame_at(offset as usize)
    }
}

impl Drop for Parcel {
    fn drop(&mut self) {
        self.uploads.bodies.fetch_sub(1, SeqCst);
        self.uploads.memory.fetch_sub(self.memory, SeqCst);
        (self.uploads.notify)(Notice::RoomFreed);
    }
}
