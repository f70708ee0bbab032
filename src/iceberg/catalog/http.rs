//! Requests to a catalog's server, with the store's proxy, roots and retries.

use aws_sdk_s3::primitives::{ByteStream, SdkBody};
use aws_smithy_http_client::Connector;
use aws_smithy_runtime_api::client::http::HttpConnector;
use aws_smithy_runtime_api::client::orchestrator::HttpRequest;
use bytes::Bytes;
use serde::de::DeserializeOwned;

use crate::config::{Access, Retries};
use crate::error::{Error, Result};
use crate::store::{self, Attempt, RetryPolicy, StoreError, StoreErrorKind};
use crate::value::cut_to;

pub const USER_AGENT: &str = concat!("destination-s3/", env!("CARGO_PKG_VERSION"));
/// How much of a reply goes into a message.
const MAX_QUOTED: usize = 500;

pub type Request = http::Request<Bytes>;

pub struct Http {
    connector: Connector,
    retries: RetryPolicy,
    /// The server, at the start of a sentence.
    pub server: String,
}

pub struct Reply {
    pub status: u16,
    /// AWS names its errors in a header.
    pub error_type: Option<String>,
    pub body: Bytes,
}

pub fn permanent(error: Error) -> StoreError {
    StoreError::new(StoreErrorKind::Permanent, error)
}

/// One line of a server's words, to end a sentence.
pub fn quoted(text: &str) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    cut_to(MAX_QUOTED, format_args!("{}", line.trim_end_matches('.')))
}

impl Reply {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    pub fn is_outage(&self) -> bool {
        matches!(self.status, 408 | 429 | 500..)
    }
}

impl Http {
    pub fn new(access: &Access, retries: Retries, server: String) -> Result<Self> {
        Ok(Self {
            connector: store::http_connector(access)?,
            retries: RetryPolicy::new(retries),
            server,
        })
    }

    pub fn build(&self, request: http::request::Builder, body: Bytes) -> Attempt<Request> {
        request
            .header("user-agent", USER_AGENT)
            .body(body)
            .map_err(|error| {
                permanent(Error::config(format!(
                    "{} cannot be sent a request: {error}.",
                    self.server
                )))
            })
    }

    /// Makes one attempt. An error means that no whole reply came.
    pub async fn send(&self, request: Request) -> Attempt<Reply> {
        let timeout = self.retries.settings.timeout;
        let reason = match tokio::time::timeout(timeout, self.exchange(request)).await {
            Ok(Ok(reply)) => {
                self.retries.observe(&Ok(()));
                return Ok(reply);
            }
            Ok(Err(error)) => {
                let first: &dyn std::error::Error = &*error;
                let causes = std::iter::successors(Some(first), |&cause| cause.source());
                causes.last().map(ToString::to_string).unwrap_or_default()
            }
            Err(_) => format!("it did not answer in {} ms", timeout.as_millis()),
        };
        let message = format!("{} cannot be reached: {}.", self.server, quoted(&reason));
        Err(StoreError {
            is_from_store: false,
            ..StoreError::new(StoreErrorKind::Retryable, Error::transient(message))
        })
    }

    async fn exchange(
        &self,
        request: Request,
    ) -> Result<Reply, Box<dyn std::error::Error + Send + Sync>> {
        let request = HttpRequest::try_from(request.map(SdkBody::from))?;
        let response = self.connector.call(request).await?;
        Ok(Reply {
            status: response.status().as_u16(),
            error_type: response
                .headers()
                .get("x-amzn-errortype")
                .map(str::to_owned),
            body: ByteStream::new(response.into_body())
                .collect()
                .await?
                .into_bytes(),
        })
    }

    /// Repeats a request that is safe to repeat.
    pub async fn retrying<T, F: Future<Output = Attempt<T>>>(
        &self,
        attempt: impl Fn() -> F,
    ) -> Result<T> {
        let mut backoff = self.retries.backoff();
        loop {
            match attempt().await {
                Ok(value) => return Ok(value),
                Err(error) => backoff.wait(error).await?,
            }
        }
    }

    pub fn parse<T: DeserializeOwned>(&self, reply: &Reply) -> Result<T> {
        serde_json::from_slice(&reply.body).map_err(|error| {
            Error::config(format!(
                "{} does not answer as a catalog does: {error}. Check its address.",
                self.server
            ))
        })
    }
}
