//! Tries what the protocol needs of a store, on objects that it then deletes.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::stream;
use tokio_util::sync::CancellationToken;

use crate::error::{Error, Result};
use crate::store::{
    Bucket, NewObject, ObjectMetadata, Part, WriteOutcome, delete_probe, probe_conditions,
};

/// Fails unless the store keeps the conditions of a write. `key` must be free.
pub async fn probe_swaps(bucket: &Bucket, key: &str) -> Result<()> {
    probe_conditions(bucket, key, lacking).await
}

fn lacking(evidence: &str) -> Error {
    Error::config(format!(
        "The store lacks the conditional writes that exactly once needs. {evidence} Use a store \
         that has them, or set delivery to at_least_once, with which a crash can repeat records."
    ))
}

/// Fails unless a file can be staged, completed and recognised at `key`, which must be free.
pub async fn probe_uploads(bucket: &Bucket, key: &str, content_type: &'static str) -> Result<()> {
    let file_id = Some(uuid::Uuid::new_v4().simple().to_string());
    let object = NewObject {
        metadata: ObjectMetadata {
            file_id,
            ..ObjectMetadata::default()
        },
        content_type,
    };
    let body = Arc::new(Bytes::from_static(
        b"A probe of destination-s3's check. It can be deleted.\n",
    ));
    let parts = stream::iter([Part {
        body,
        is_last: true,
    }]);
    let staged = bucket
        .stage(key, parts, &object, &CancellationToken::new())
        .await?;
    if let Some(staged) = staged
        && let WriteOutcome::Gone(error) = bucket.complete(&staged).await?
    {
        return Err(error);
    }
    let found = bucket.head(key).await;
    delete_probe(bucket, key).await;
    if found?.is_none_or(|found| found != object.metadata) {
        return Err(Error::config(format!(
            "The store did not give back the metadata of {key}, by which a consumer recognises \
             its files after a crash. Check that s3_endpoint is the store's S3 address."
        )));
    }
    Ok(())
}
