//! A file that a source wants stored byte for byte, beside the files of records.

use async_trait::async_trait;

use super::ids::PlanId;
use crate::error::Result;
use crate::store::{Body, Bucket, WriteMode};

pub struct Attachment {
    pub plan: PlanId,
    pub key: String,
    pub content_type: &'static str,
    /// It has no row, and is counted as a record in a row's place.
    pub counts_as_record: bool,
    /// Called once any earlier attachment with this key is stored. An error ends the input.
    pub open: Box<dyn FnOnce() -> Result<Box<dyn AttachedFile>> + Send>,
}

#[async_trait]
pub trait AttachedFile: Send + Sync {
    fn size(&self) -> u64;

    /// A part that lies within the file. It may be read several times, and must give the same bytes
    /// each time.
    fn range(&self, start: u64, length: u64) -> Body;

    /// Decides whether the file may replace what is at `key`. It is called once, before the upload,
    /// and may be cancelled at any await. An error fails the run.
    async fn write_mode(&self, bucket: &Bucket, key: &str) -> Result<WriteMode>;

    /// Called once the object is durable, before any checkpoint that covers it is acknowledged.
    /// After a failed or cancelled upload it is not called.
    fn on_stored(&self);
}
