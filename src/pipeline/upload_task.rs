//! Sends one file to the bucket, under a key that is free.

use std::sync::{Arc, OnceLock};

use futures_util::{Stream, StreamExt, stream};
use tokio_util::sync::CancellationToken;

use super::events::Uploaded;
use super::naming::FileKey;
use super::plan::Plan;
use crate::error::{Error, Result};
use crate::store::{Bucket, NewObject, Part, StagedUpload, Tags, WriteMode, WriteOutcome};

/// Where a file goes.
pub enum Target {
    /// The first free key of a series.
    Numbered(Arc<Plan>, FileKey),
    Fixed(String, WriteMode),
}

impl Target {
    fn stored_at(&self, key: String) -> Uploaded {
        Uploaded {
            key,
            staged: None,
            is_renamed: matches!(self, Target::Numbered(_, key) if key.is_renamed()),
        }
    }

    async fn key(&mut self, bucket: &Bucket) -> Result<(String, WriteMode)> {
        match self {
            Target::Numbered(plan, key) => {
                Ok((key.free_key(bucket, &plan.layout).await?, WriteMode::New))
            }
            Target::Fixed(key, mode) => Ok((key.clone(), *mode)),
        }
    }
}

/// The upload of one object.
pub struct Task {
    pub bucket: Arc<Bucket>,
    pub cancel: CancellationToken,
    pub object: NewObject,
    /// Tags that depend on the file's end. They are set before its last part is sent.
    pub tags: Arc<OnceLock<Tags>>,
}

impl Task {
    /// Stores one part with a single PUT, and several as a multipart upload. Returns `None`
    /// if the upload was cancelled or the parts ended without a last one.
    pub async fn store(
        &self,
        target: Target,
        parts: impl Stream<Item = Part> + Unpin,
    ) -> Result<Option<Uploaded>> {
        let stored = self.write(target, parts).await?;
        if let (Some(stored), Some(tags)) = (&stored, self.tags.get()) {
            let tagging = self.bucket.tag(&stored.key, tags);
            self.cancel.run_until_cancelled(tagging).await;
        }
        Ok(stored)
    }

    async fn write(
        &self,
        mut target: Target,
        mut parts: impl Stream<Item = Part> + Unpin,
    ) -> Result<Option<Uploaded>> {
        let Some(first) = parts.next().await else {
            return Ok(None);
        };
        if first.is_last {
            return self.unless_cancelled(self.put(target, first)).await;
        }
        let Some((key, mode)) = self.unless_cancelled(target.key(&self.bucket)).await? else {
            return Ok(None);
        };
        let parts = stream::iter([first]).chain(parts);
        match self
            .bucket
            .put_parts(&key, parts, &self.object, mode, &self.cancel)
            .await?
        {
            WriteOutcome::Stored => Ok(Some(target.stored_at(key))),
            WriteOutcome::Abandoned => Ok(None),
            WriteOutcome::Gone(error) => Err(error),
            // The parts are gone by now, so the file cannot move to another key.
            WriteOutcome::Taken => Err(taken(&key, &target)),
        }
    }

    /// Sends the parts as a multipart upload, however few they are, and does not complete it.
    pub async fn stage(
        &self,
        plan: &Plan,
        mut file_key: FileKey,
        parts: impl Stream<Item = Part>,
    ) -> Result<Option<Uploaded>> {
        let looking = file_key.surely_free_key(&self.bucket, plan);
        let Some(key) = self.unless_cancelled(looking).await? else {
            return Ok(None);
        };
        let staged = self.bucket.stage(&key, parts, &self.object, &self.cancel);
        Ok(staged.await?.map(|staged| Uploaded {
            key,
            staged: Some(Box::new(StagedUpload {
                tags: self.tags.get().cloned().unwrap_or_default(),
                ..staged
            })),
            is_renamed: file_key.is_renamed(),
        }))
    }

    async fn put(&self, mut target: Target, whole: Part) -> Result<Uploaded> {
        loop {
            let (key, mode) = target.key(&self.bucket).await?;
            let outcome = self
                .bucket
                .put(&key, whole.body.clone(), &self.object, mode)
                .await?;
            match (outcome, &mut target) {
                (WriteOutcome::Stored, _) => return Ok(target.stored_at(key)),
                (_, Target::Numbered(_, numbered)) => numbered.move_on(&key)?,
                (_, Target::Fixed(..)) => return Err(taken(&key, &target)),
            }
        }
    }

    pub async fn unless_cancelled<T>(
        &self,
        work: impl Future<Output = Result<T>>,
    ) -> Result<Option<T>> {
        self.cancel.run_until_cancelled(work).await.transpose()
    }
}

fn taken(key: &str, target: &Target) -> Error {
    let remedy = match target {
        Target::Numbered(..) => {
            " To keep concurrent writers apart, put {uuid} in file_name_pattern."
        }
        Target::Fixed(..) => "",
    };
    Error::transient(format!(
        "Another writer took the key {key} while it was being uploaded, and its object was left \
         alone.{remedy}"
    ))
}

#[cfg(test)]
#[cfg(feature = "kafka")]
mod tests {
    use bytes::Bytes;
    use serde_json::json;

    use super::*;
    use crate::store::ObjectMetadata;
    use crate::testing::http_server::Server;
    use crate::testing::scripted_store::{self, stored};

    #[tokio::test]
    async fn a_file_that_is_stored_at_once_is_then_tagged() {
        let server = Server::start(|_, _| stored());
        let config = scripted_store::config(&server, json!({}));
        let task = Task {
            bucket: Arc::new(scripted_store::bucket(&config).await),
            cancel: CancellationToken::new(),
            object: NewObject {
                metadata: ObjectMetadata::default(),
                content_type: "text/csv",
            },
            tags: Arc::new(vec![("endOffset".to_owned(), "9".to_owned())].into()),
        };
        let whole = Part {
            body: Arc::new(Bytes::from("row")),
            is_last: true,
        };
        let target = Target::Fixed("f".to_owned(), WriteMode::New);
        assert!(
            task.store(target, stream::iter([whole]))
                .await
                .unwrap()
                .is_some()
        );
        let [put, tagging] = server.requests().try_into().unwrap();
        assert!(put.ends_with("row"));
        assert!(tagging.contains("/b/f?tagging") && tagging.contains("<Value>9</Value>"));
    }
}
