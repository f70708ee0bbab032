//! Watches a request on its way: the progress that keeps it from timing out, and the status of its
//! reply.

use std::io;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, AtomicU16, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use aws_sdk_s3::config::interceptors::{
    BeforeDeserializationInterceptorContextMut, BeforeTransmitInterceptorContextRef,
};
use aws_sdk_s3::config::{ConfigBag, Intercept, RuntimeComponents};
use aws_sdk_s3::error::BoxError;
use aws_sdk_s3::primitives::{ByteStream, SdkBody};
use aws_smithy_runtime_api::client::connection::CaptureSmithyConnection;
use bytes::Bytes;
use http_body::{Frame, SizeHint};
use tokio::sync::Notify;

use crate::store::payload::{Body, Payload};
use crate::telemetry::hide_token;

/// One request and its reply.
#[derive(Debug, Clone, Default)]
pub struct Exchange(Arc<State>);

#[derive(Debug, Default)]
struct State {
    progress: Notify,
    status: AtomicU16,
    has_body: AtomicBool,
}

impl Exchange {
    /// A plain body of known length, each frame of which counts as progress.
    pub fn stream(&self, body: &Body) -> ByteStream {
        self.0.has_body.store(true, Relaxed);
        ByteStream::from_body_1_x(Frames {
            body: Arc::downgrade(body),
            size: body.size(),
            offset: 0,
            exchange: self.clone(),
        })
    }

    /// The reply's HTTP status, or 0 until there is a reply.
    pub fn status(&self) -> u16 {
        self.0.status.load(Relaxed)
    }

    /// Returns once `limit` has passed without progress.
    pub async fn stalled(&self, limit: Duration) {
        while tokio::time::timeout(limit, self.0.progress.notified())
            .await
            .is_ok()
        {}
    }
}

impl Intercept for Exchange {
    fn name(&self) -> &'static str {
        "Exchange"
    }

    /// A role's or a profile's session token is first seen here, and a store's error may quote it.
    fn read_before_transmit(
        &self,
        context: &BeforeTransmitInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        if let Some(token) = context.request().headers().get("x-amz-security-token") {
            hide_token(token);
        }
        Ok(())
    }

    /// The reply's frames count as progress too. Completing an upload can take minutes, in which
    /// the store sends spaces.
    fn modify_before_deserialization(
        &self,
        context: &mut BeforeDeserializationInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        config: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let response = context.response_mut();
        self.0.status.store(response.status().as_u16(), Relaxed);
        if self.0.has_body.load(Relaxed) && !response.status().is_success() {
            retire_connection(config);
        }
        *response.body_mut() = SdkBody::from_body_1_x(Reply {
            body: response.take_body(),
            exchange: self.clone(),
        });
        Ok(())
    }
}

/// A store may refuse an upload without reading it, and then hang up unannounced, as MinIO does.
/// The next request on that connection would fail.
fn retire_connection(config: &ConfigBag) {
    let captured = config.load::<CaptureSmithyConnection>();
    if let Some(connection) = captured.and_then(CaptureSmithyConnection::get) {
        connection.poison();
    }
}

struct Reply {
    body: SdkBody,
    exchange: Exchange,
}

impl http_body::Body for Reply {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context));
        self.exchange.0.progress.notify_one();
        Poll::Ready(frame)
    }
}

struct Frames {
    /// A connection whose peer has stopped reading outlives its request, and must not keep the
    /// body's memory.
    body: Weak<dyn Payload>,
    size: u64,
    offset: u64,
    exchange: Exchange,
}

impl http_body::Body for Frames {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        if self.is_end_stream() {
            return Poll::Ready(None);
        }
        self.exchange.0.progress.notify_one();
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
