//! Sorts the SDK's errors into the few cases that are handled differently.

use std::error::Error as StdError;

use aws_credential_types::provider::error::CredentialsError;
use aws_sdk_s3::config::http::HttpResponse;
use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};

use super::error_reply::ErrorReply;

/// The ways in which a request can fail. Each `String` describes the underlying errors.
#[derive(Debug)]
pub enum RequestError {
    Reply(ErrorReply),
    NoReply(String),
    /// The status was a success, but the reply lacks a field that every store sends.
    Unconfirmed,
    Stalled {
        millis: u128,
    },
    /// The replies show that the object is under an SSE-C key that this run does not have.
    OtherCustomerKey,
    NoCredentials,
    Credentials(String),
    /// The SDK would not send it.
    Unsendable(String),
    /// The bytes to send could not be read.
    Unreadable(String),
}

impl RequestError {
    pub fn of<E: ProvideErrorMetadata + StdError + 'static>(
        error: &SdkError<E, HttpResponse>,
    ) -> Self {
        if let Some(response) = error.raw_response() {
            return RequestError::Reply(ErrorReply::new(response, error));
        }
        let chain = || std::iter::successors(error.source(), |&cause| cause.source());
        let mut causes: Vec<String> = chain()
            .map(ToString::to_string)
            .filter(|cause| cause != "other")
            .collect();
        causes.dedup();
        let causes = causes.join(": ");
        let not_loaded = chain()
            .filter_map(|cause| cause.downcast_ref())
            .any(|cause| matches!(cause, CredentialsError::CredentialsNotLoaded(_)));
        match error {
            _ if not_loaded => RequestError::NoCredentials,
            _ if chain().any(<dyn StdError>::is::<CredentialsError>) => {
                RequestError::Credentials(causes)
            }
            _ if causes.contains("credential resolution timed out") => {
                RequestError::Credentials(causes)
            }
            SdkError::ConstructionFailure(_) => RequestError::Unsendable(causes),
            _ if causes.contains("failed to resolve endpoint") => RequestError::Unsendable(causes),
            _ => RequestError::NoReply(causes),
        }
    }

    pub fn is_not_found(&self) -> bool {
        let RequestError::Reply(reply) = self else {
            return false;
        };
        reply.status == 404 && reply.code != "NoSuchBucket"
    }

    /// A few words that are the same for every error of this kind.
    pub fn category(&self) -> String {
        match self {
            RequestError::Reply(ErrorReply { status, code, .. }) => {
                format!("{status} {code}").trim_end().to_owned()
            }
            RequestError::NoReply(_) => "no answer".to_owned(),
            RequestError::Unconfirmed => "a reply that confirms nothing".to_owned(),
            RequestError::OtherCustomerKey => "another encryption key".to_owned(),
            RequestError::Stalled { .. } => "timed out".to_owned(),
            RequestError::NoCredentials | RequestError::Credentials(_) => {
                "no credentials".to_owned()
            }
            RequestError::Unsendable(_) | RequestError::Unreadable(_) => "not sent".to_owned(),
        }
    }

    /// What happened, as the end of a sentence.
    pub fn describe(&self) -> String {
        match self {
            RequestError::Reply(ErrorReply {
                message,
                request_id,
                ..
            }) => {
                let answer = format!("{} {message}", self.category());
                let request_id = request_id
                    .as_ref()
                    .map(|id| format!(" (request id {id})"))
                    .unwrap_or_default();
                format!(
                    "the store answered {}{request_id}",
                    answer.trim_end_matches([' ', '.'])
                )
            }
            RequestError::Stalled { millis } => {
                format!("the request made no progress for {millis} ms")
            }
            RequestError::Unconfirmed => "the reply lacks what a store puts in one".to_owned(),
            RequestError::OtherCustomerKey => {
                "it is encrypted with a customer-provided key that this config does not have"
                    .to_owned()
            }
            RequestError::NoCredentials => "no credentials were found".to_owned(),
            RequestError::NoReply(cause)
            | RequestError::Credentials(cause)
            | RequestError::Unsendable(cause)
            | RequestError::Unreadable(cause) => cause.clone(),
        }
    }

    /// Whether the reply shows that there is a store at the endpoint. A 429 or 5xx counts without
    /// an S3 code, since the load balancer of a store that is down sends only a status.
    pub fn is_from_store(&self) -> bool {
        let RequestError::Reply(reply) = self else {
            return matches!(self, RequestError::OtherCustomerKey);
        };
        !reply.code.is_empty() || matches!(reply.status, 429 | 500..)
    }
}
