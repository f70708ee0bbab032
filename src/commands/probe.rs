//! `check`: makes the calls that a sync makes, on probes that it then deletes.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{TryStreamExt, stream};
use tokio_util::sync::CancellationToken;
use tracing::warn;

use crate::airbyte::SyncPlan;
use crate::error::{Error, Result};
use crate::store::{Body, Bucket, NewObject, ObjectMetadata, Part, WriteMode, WriteOutcome};

/// Writes under the path of the plan's sample stream.
pub async fn probe(plan: &SyncPlan, content_type: &'static str, bucket: &Bucket) -> Result<()> {
    // Readers pass over names that start with `_`, should a probe be left behind.
    let name = format!("_check_{}_", plan.run_id);
    let prefix = plan
        .sample()
        .layout
        .transfer_key("", &name, plan.started_at)
        .unwrap_or(name);
    let mut probe = Probe {
        run_id: &plan.run_id,
        content_type,
        bucket,
        written: Vec::new(),
    };
    let outcome = probe.exercise(&prefix).await;
    if let Err(error) = bucket.delete(&probe.written, |_| {}).await {
        warn!(
            "The probes under {prefix} could not be deleted, so overwrite syncs may fail; append \
             syncs are not affected. {error}"
        );
    }
    bucket.log_troubles();
    outcome
}

struct Probe<'a> {
    run_id: &'a str,
    content_type: &'static str,
    bucket: &'a Bucket,
    written: Vec<String>,
}

impl Probe<'_> {
    async fn exercise(&mut self, prefix: &str) -> Result<()> {
        let (single, multipart) = (format!("{prefix}put"), format!("{prefix}multipart"));
        let body: Body = Arc::new(Bytes::from_static(
            b"A probe of destination-s3's check. It can be deleted.\n",
        ));
        let first = self.object(0);
        self.bucket
            .put(&single, body.clone(), &first, WriteMode::New)
            .await?;
        self.written.push(single.clone());
        let parts = stream::iter([Part {
            body: body.clone(),
            is_last: true,
        }]);
        self.bucket
            .put_parts(
                &multipart,
                parts,
                &self.object(1),
                WriteMode::New,
                &CancellationToken::new(),
            )
            .await?;
        self.written.push(multipart);
        let aborted = format!("{prefix}abort");
        if let Some(error) = self
            .bucket
            .rehearse_abort(&aborted, body.clone(), &self.object(2))
            .await?
        {
            self.written.push(aborted);
            warn!("A failed sync will leave its unfinished uploads in the bucket. {error}");
        }
        let listed = self.bucket.list(prefix).try_concat().await?;
        if let Some(key) = self
            .written
            .iter()
            .find(|key| !listed.iter().any(|object| object.key == **key))
        {
            return Err(Error::config(format!(
                "The probe {key} was written, but the store does not list it. Check that \
                 s3_endpoint has no bucket name in it."
            )));
        }
        match self.bucket.head(&single).await {
            Ok(Some(metadata)) if metadata == first.metadata => {}
            Ok(_) => warn!(
                "The store did not give back the metadata of {single}, so overwrite cannot tell \
                 generations apart."
            ),
            Err(error) => {
                warn!("The probe could not be read, so overwrite syncs will fail. {error}")
            }
        }
        if matches!(
            self.bucket
                .put(&single, body, &self.object(3), WriteMode::New)
                .await,
            Ok(WriteOutcome::Stored)
        ) {
            warn!(
                "The store ignores conditional writes. If several syncs write to one folder at \
                 once, put {{uuid}} in file_name_pattern."
            );
        }
        Ok(())
    }

    fn object(&self, number: u32) -> NewObject {
        let metadata = ObjectMetadata {
            generation: Some(0),
            file_id: Some(format!("{}-{number}", self.run_id)),
            ..ObjectMetadata::default()
        };
        NewObject {
            metadata,
            content_type: self.content_type,
        }
    }
}
