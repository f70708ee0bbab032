//! The steps of a multipart upload, each with retries.

use futures_util::{Stream, StreamExt, TryStreamExt};

use super::backend::{SentPart, Tags, Upload};
use super::commit::{Commit, ConditionSupport};
use super::commit::{WriteMode, WriteOutcome};
use super::error::Attempt;
use super::payload::Body;
use super::requests::Requests;
use crate::error::Result;

/// S3's limit for one upload.
pub const MAX_PARTS: u64 = 10_000;
const PARTS_AT_ONCE: usize = 16;

pub struct Part {
    pub body: Body,
    pub is_last: bool,
}

/// An upload that has all its parts. Any process can complete it, and it makes at most one object.
#[derive(Debug, Clone)]
pub struct StagedUpload {
    pub upload: Upload,
    pub parts: Vec<SentPart>,
    /// For whoever completes it to add. They were not known when it was created.
    pub tags: Tags,
}

impl StagedUpload {
    pub(super) fn new(upload: Upload, parts: Vec<SentPart>) -> Self {
        Self {
            upload,
            parts,
            tags: Tags::new(),
        }
    }
}

/// Numbers the parts of one upload, and gives each its offset in the object.
#[derive(Default)]
struct Progress {
    parts: u32,
    bytes: u64,
    has_last_part: bool,
}

impl Progress {
    /// Returns the part's number and offset.
    fn add(&mut self, part: &Part) -> (u32, u64) {
        let offset = self.bytes;
        self.parts += 1;
        self.bytes += part.body.size();
        self.has_last_part = part.is_last;
        (self.parts, offset)
    }
}

/// Sends `parts` in parallel. Returns them in order once they are durable, unless they end without
/// a last part.
pub async fn send(
    requests: &Requests,
    upload: &Upload,
    parts: impl Stream<Item = Part>,
) -> Result<Option<Vec<SentPart>>> {
    let store = &requests.store;
    let mut progress = Progress::default();
    let mut sent: Vec<SentPart> = parts
        .map(|part| {
            let (number, offset) = progress.add(&part);
            requests.retrying(move || store.put_part(upload, number, offset, part.body.clone()))
        })
        .buffer_unordered(PARTS_AT_ONCE)
        .try_collect()
        .await?;
    if !progress.has_last_part {
        return Ok(None);
    }
    store.flush_upload(upload).await?;
    sent.sort_unstable_by_key(|part| part.number);
    Ok(Some(sent))
}

pub async fn complete(
    requests: &Requests,
    condition: &ConditionSupport,
    StagedUpload { upload, parts, .. }: &StagedUpload,
    mode: WriteMode,
) -> Result<WriteOutcome> {
    let commit = Commit {
        requests,
        condition,
        key: &upload.key,
        object: &upload.object,
        mode,
    };
    commit
        .run(|if_absent| requests.store.complete_upload(upload, parts, if_absent))
        .await
}

pub async fn abort(requests: &Requests, upload: &Upload) -> Attempt<()> {
    requests
        .retrying(|| requests.store.abort_upload(upload))
        .await
}
