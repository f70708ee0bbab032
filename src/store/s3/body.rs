//! Bodies: their checksums, and the progress that keeps a request from timing out.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use aws_sdk_s3::config::interceptors::{
    BeforeDeserializationInterceptorContextMut, BeforeTransmitInterceptorContextMut,
};
use aws_sdk_s3::config::{ConfigBag, Intercept, RuntimeComponents};
use aws_sdk_s3::error::BoxError;
use aws_sdk_s3::primitives::{ByteStream, SdkBody};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http_body::{Frame, SizeHint};
use md5::{Digest, Md5};
use tokio::sync::Notify;

use crate::store::{Body, Payload};

/// A body's checksum, in the one form that its store is sure to take.
#[derive(Default)]
pub struct Checksum {
    pub crc32: Option<String>,
    pub md5: Option<String>,
}

impl Checksum {
    pub async fn of(body: Body, is_aws: bool) -> io::Result<Self> {
        tokio::task::spawn_blocking(move || {
            let (mut crc32, mut md5) = (crc32fast::Hasher::new(), Md5::new());
            body.for_each_frame(&mut |_, frame| {
                if is_aws {
                    crc32.update(frame)
                } else {
                    md5.update(frame)
                }
                Ok(())
            })?;
            Ok(Self {
                crc32: is_aws.then(|| BASE64_STANDARD.encode(crc32.finalize().to_be_bytes())),
                md5: (!is_aws).then(|| BASE64_STANDARD.encode(md5.finalize())),
            })
        })
        .await?
    }
}

/// Watches one request.
#[derive(Debug, Clone, Default)]
pub struct Progress(Arc<Notify>);

impl Progress {
    /// A plain body of known length, each frame of which counts as progress.
    pub fn stream(&self, body: &Body) -> ByteStream {
        ByteStream::from_body_1_x(Frames {
            body: Arc::downgrade(body),
            size: body.size(),
            offset: 0,
            progress: self.clone(),
        })
    }

    /// Returns once `limit` has passed without progress.
    pub async fn stalled(&self, limit: Duration) {
        while tokio::time::timeout(limit, self.0.notified()).await.is_ok() {}
    }
}

/// Counts the frames of the reply as progress too.
impl Intercept for Progress {
    fn name(&self) -> &'static str {
        "Progress"
    }

    fn modify_before_deserialization(
        &self,
        context: &mut BeforeDeserializationInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let response = context.response_mut();
        *response.body_mut() = SdkBody::from_body_1_x(Reply { body: response.take_body(), progress: self.clone() });
        Ok(())
    }
}

struct Reply {
    body: SdkBody,
    progress: Progress,
}

impl http_body::Body for Reply {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context));
        self.progress.0.notify_one();
        Poll::Ready(frame)
    }
}

struct Frames {
    /// A connection whose peer has stopped reading outlives its request, and must not keep the body's memory.
    body: Weak<dyn Payload>,
    size: u64,
    offset: u64,
    progress: Progress,
}

impl http_body::Body for Frames {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        if self.is_end_stream() {
            return Poll::Ready(None);
        }
        self.progress.0.notify_one();
        let frame = self
            .body
            .upgrade()
            .ok_or(io::ErrorKind::ConnectionAborted)
            .map_err(io::Error::from)?
            .frame_at(self.offset)?;
        self.offset += frame.len() as u64;
        Poll::Ready(Some(Ok(Frame::data(frame))))
    }

    fn is_end_stream(&self) -> bool {
        self.offset >= self.size
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.size - self.offset)
    }
}

/// The SDK adds a CRC32 to every bulk delete. Many stores refuse that, and want Content-MD5.
#[derive(Debug)]
pub struct Md5InsteadOfCrc;

impl Intercept for Md5InsteadOfCrc {
    fn name(&self) -> &'static str {
        "Md5InsteadOfCrc"
    }

    fn modify_before_signing(
        &self,
        context: &mut BeforeTransmitInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let request = context.request_mut();
        let digest = Md5::digest(request.body().bytes().ok_or("the body of a bulk delete is not in memory")?);
        let headers = request.headers_mut();
        let added: Vec<String> =
            headers.iter().map(|(name, _)| name.to_owned()).filter(|name| name.contains("checksum")).collect();
        for name in added {
            headers.remove(name);
        }
        headers.insert("content-md5", BASE64_STANDARD.encode(digest));
        Ok(())
    }
}
