//! Requests to a catalog's server, with the store's proxy, roots and retries.

use std::sync::Mutex;
use std::time::Duration;

use aws_sdk_s3::primitives::{ByteStream, SdkBody};
use aws_smithy_http_client::Connector;
use aws_smithy_runtime_api::client::http::HttpConnector;
use aws_smithy_runtime_api::client::orchestrator::HttpRequest;
use bytes::Bytes;
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use crate::config::{Access, Retries};
use crate::error::{Error, Result};
use crate::store::{self, Attempt, RetryPolicy, StoreError, StoreErrorKind};
use crate::sync::lock;
use crate::value::cut_to;

pub const USER_AGENT: &str = concat!("destination-s3/", env!("CARGO_PKG_VERSION"));
/// How much of a reply goes into a message.
const MAX_QUOTED: usize = 500;
/// The most that `Retry-After` gets. A signature, which is made before the pause, lasts five
/// minutes.
const MAX_PAUSE: Duration = Duration::from_secs(60);

pub type Request = http::Request<Bytes>;

pub struct Http {
    connector: Connector,
    retries: RetryPolicy,
    /// The end of the pause that the server has asked for. It holds for all requests.
    resumes_at: Mutex<Instant>,
    /// The server, at the start of a sentence.
    pub server: String,
}

pub struct Reply {
    pub status: u16,
    /// AWS names its errors in a header.
    pub error_type: Option<String>,
    retry_after: Option<Duration>,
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

/// Reads `Retry-After`, which is a number of seconds or a date.
fn pause_of(header: &str, now: Timestamp) -> Option<Duration> {
    let until_date = || {
        let date = DateTimeParser::new().parse_timestamp(header).ok()?;
        u64::try_from(date.as_second() - now.as_second()).ok()
    };
    let seconds = header.parse().ok().or_else(until_date)?;
    (seconds > 0).then(|| Duration::from_secs(seconds).min(MAX_PAUSE))
}

impl Reply {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    pub fn is_outage(&self) -> bool {
        matches!(self.status, 408 | 429 | 500..)
    }

    /// The error of a reply that is worth another attempt. `said` is a sentence on it.
    pub fn retryable(&self, mut said: String) -> StoreError {
        if let Some(pause) = self.retry_after {
            said += &format!(" As it asks, it gets no request for {} s.", pause.as_secs());
        }
        StoreError {
            cause: format!("the catalog: {}", self.status),
            ..StoreError::new(StoreErrorKind::Retryable, Error::transient(said))
        }
    }
}

impl Http {
    pub fn new(access: &Access, retries: Retries, server: String) -> Result<Self> {
        Ok(Self {
            connector: store::http_connector(access)?,
            retries: RetryPolicy::new(retries),
            resumes_at: Mutex::new(Instant::now()),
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
        let resumes_at = *lock(&self.resumes_at);
        if resumes_at > Instant::now() {
            tokio::time::sleep_until(resumes_at).await;
        }
        let timeout = self.retries.settings.timeout;
        let reason = match tokio::time::timeout(timeout, self.exchange(request)).await {
            Ok(Ok(reply)) => {
                self.retries.observe(&Ok(()));
                if let Some(pause) = reply.retry_after.filter(|_| !reply.is_success()) {
                    *lock(&self.resumes_at) = Instant::now() + pause;
                }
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
            cause: "the catalog: no reply".to_owned(),
            ..StoreError::new(StoreErrorKind::Retryable, Error::transient(message))
        })
    }

    async fn exchange(
        &self,
        request: Request,
    ) -> Result<Reply, Box<dyn std::error::Error + Send + Sync>> {
        let request = HttpRequest::try_from(request.map(SdkBody::from))?;
        let response = self.connector.call(request).await?;
        let header = |name| response.headers().get(name);
        Ok(Reply {
            status: response.status().as_u16(),
            error_type: header("x-amzn-errortype").map(str::to_owned),
            retry_after: header("retry-after").and_then(|text| pause_of(text, Timestamp::now())),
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date_and_has_a_limit() {
        let now = "2024-03-05T10:00:00Z".parse().unwrap();
        for (header, seconds) in [
            ("7", Some(7)),
            ("18446744073709551615", Some(60)),
            ("Tue, 05 Mar 2024 10:00:30 GMT", Some(30)),
            ("Tue, 05 Mar 2024 09:00:00 GMT", None),
            ("0", None),
            ("-1", None),
            ("soon", None),
        ] {
            let expected = seconds.map(Duration::from_secs);
            assert_eq!(pause_of(header, now), expected, "{header}");
        }
    }
}
