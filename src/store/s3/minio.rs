//! Keeps MinIO from losing an upload whose completion is cut off.
//!
//! MinIO deletes the parts' metadata before it moves the object into place, and stops between the two
//! if its client hangs up. The upload can then never be completed, which breaks a Kafka commit that
//! was killed. Go's HTTP server watches for a hang-up only once a request's body has been read to
//! its end, and MinIO reads no further than the XML. So spaces after the XML let it finish.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use aws_sdk_s3::config::interceptors::{
    BeforeDeserializationInterceptorContextRef, BeforeTransmitInterceptorContextMut,
};
use aws_sdk_s3::config::{ConfigBag, Intercept, RuntimeComponents};
use aws_sdk_s3::error::BoxError;
use aws_smithy_runtime_api::client::orchestrator::Metadata;

/// More than the 4 KB that MinIO reads ahead, so that it does not reach the body's end.
const PADDING: usize = 8 << 10;

/// Pads only once the store has named itself MinIO, so other stores get the SDK's own request.
/// A reply always comes first: the one to creating the upload, or to reading Kafka's state.
#[derive(Debug, Default)]
pub struct PaddedCompletion {
    is_minio: AtomicBool,
}

impl Intercept for PaddedCompletion {
    fn name(&self) -> &'static str {
        "PaddedCompletion"
    }

    fn read_after_transmit(
        &self,
        context: &BeforeDeserializationInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let server = context.response().headers().get("server");
        if server.is_some_and(|name| name.starts_with("MinIO")) {
            self.is_minio.store(true, Relaxed);
        }
        Ok(())
    }

    fn modify_before_signing(
        &self,
        context: &mut BeforeTransmitInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        config: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let operation = config.load::<Metadata>().map(Metadata::name);
        let request = context.request_mut();
        if operation == Some("CompleteMultipartUpload")
            && self.is_minio.load(Relaxed)
            && let Some(xml) = request.body().bytes()
        {
            let padded = [xml, &[b' '; PADDING]].concat();
            let length = padded.len().to_string();
            request.headers_mut().insert("content-length", length);
            *request.body_mut() = padded.into();
        }
        Ok(())
    }
}
