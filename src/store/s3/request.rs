//! One attempt at an operation, with its time-out, its log line and its error.

use std::error::Error as StdError;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use aws_sdk_s3::config::http::HttpResponse;
use aws_sdk_s3::error::{BoxError, BuildError, ProvideErrorMetadata, SdkError};
use aws_sdk_s3::primitives::ByteStream;
use bytes::Bytes;
use tracing::debug;

use super::context::ErrorContext;
use super::exchange::Exchange;
use super::explain::explain;
use super::operation::Operation;
use super::request_error::RequestError;
use crate::store::error::{Attempt, StoreError};

pub struct Request<'a> {
    pub context: &'a ErrorContext,
    pub operation: Operation,
    pub key: &'a str,
    /// How long the request may go without progress.
    pub timeout: Duration,
    /// The SDK's request must be given this as an interceptor, or no progress is seen.
    pub exchange: Exchange,
}

/// The error of one of the SDK's operations.
pub trait OperationError: ProvideErrorMetadata + StdError + Send + Sync + 'static {}

impl<E: ProvideErrorMetadata + StdError + Send + Sync + 'static> OperationError for E {}

/// What the SDK's `send` returns.
pub trait Sending<T, E>: Future<Output = Result<T, SdkError<E, HttpResponse>>> {}

impl<T, E, F: Future<Output = Result<T, SdkError<E, HttpResponse>>>> Sending<T, E> for F {}

/// A request's error, with the SDK's own if there is one.
type ErrorWithCause = (RequestError, Option<BoxError>);

impl Request<'_> {
    pub async fn send<T, E: OperationError>(&self, sending: impl Sending<T, E>) -> Attempt<T> {
        let outcome = self.watch(sending).await;
        outcome.map_err(|(error, cause)| self.explain(&error, cause))
    }

    /// Like [`Request::send`], for operations where a 404 is an answer rather than an error.
    pub async fn find<T, E: OperationError>(
        &self,
        sending: impl Sending<T, E>,
    ) -> Attempt<Option<T>> {
        match self.watch(sending).await {
            Ok(reply) => Ok(Some(reply)),
            Err((error, _)) if error.is_not_found() => Ok(None),
            Err((error, cause)) => Err(self.explain(&error, cause)),
        }
    }

    /// Takes in the body of a reply, which is small.
    pub async fn read(&self, body: ByteStream) -> Attempt<Bytes> {
        let millis = self.timeout.as_millis();
        match tokio::time::timeout(self.timeout, body.collect()).await {
            Ok(Ok(body)) => Ok(body.into_bytes()),
            Ok(Err(error)) => {
                let cut = RequestError::NoReply("the reply was cut short".to_owned());
                Err(self.explain(&cut, Some(error.into())))
            }
            Err(_) => Err(self.explain(&RequestError::Stalled { millis }, None)),
        }
    }

    async fn watch<T, E: OperationError>(
        &self,
        sending: impl Sending<T, E>,
    ) -> Result<T, ErrorWithCause> {
        let started = Instant::now();
        let millis = self.timeout.as_millis();
        let outcome = tokio::select! {
            outcome = sending => {
                outcome.map_err(|error| (RequestError::of(&error), Some(error.into())))
            }
            () = self.exchange.stalled(self.timeout) => {
                Err((RequestError::Stalled { millis }, None))
            }
        };
        if outcome.is_ok() {
            self.context.has_worked.store(true, Relaxed);
        }
        debug!(
            "{:?} {}: {} in {} ms.",
            self.operation,
            self.context.url(self.key),
            match &outcome {
                Ok(_) => self.exchange.status().to_string(),
                Err((error, _)) => error.category(),
            },
            started.elapsed().as_millis()
        );
        outcome
    }

    /// A 200 alone proves nothing: a proxy's or a console's page has one, and S3 sends its own
    /// before it knows whether an upload can be completed. `proof` is a part of the reply that only
    /// a store gives.
    pub fn confirm(&self, proof: Option<String>) -> Attempt<String> {
        proof
            .filter(|proof| !proof.is_empty())
            .ok_or_else(|| self.unconfirmed())
    }

    /// The error for a successful reply that may not be a store's.
    pub fn unconfirmed(&self) -> StoreError {
        self.explain(&RequestError::Unconfirmed, None)
    }

    pub fn unsendable(&self, error: BuildError) -> StoreError {
        self.explain(
            &RequestError::Unsendable(error.to_string()),
            Some(error.into()),
        )
    }

    pub fn explain(&self, error: &RequestError, cause: Option<BoxError>) -> StoreError {
        let mut explained = explain(self.context, self.operation, self.key, error);
        if let Some(cause) = cause {
            explained.explained = explained.explained.caused_by(cause);
        }
        explained
    }
}
