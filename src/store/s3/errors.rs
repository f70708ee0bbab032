//! The one place that turns a store's error into: retry or not, a failure type, and a remedy.

use std::error::Error as StdError;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use aws_credential_types::provider::error::CredentialsError;
use aws_sdk_s3::config::http::HttpResponse;
use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};

use crate::config::ObjectOptions;
use crate::error::ErrorKind::{Config, System, Transient};
use crate::error::{Error, ErrorKind};
use crate::store::StoreErrorKind::{
    Permanent, Rejected, Retryable, Taken, Unexplained, Unsupported, UploadGone,
};
use crate::store::{StoreError, StoreErrorKind};
use Operation::*;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    PutObject,
    CreateMultipartUpload,
    UploadPart,
    CompleteMultipartUpload,
    AbortMultipartUpload,
    HeadObject,
    ListObjectsV2,
    DeleteObject,
    DeleteObjects,
}

impl Operation {
    fn verb(self) -> &'static str {
        match self {
            PutObject | CreateMultipartUpload | UploadPart | CompleteMultipartUpload => "write",
            AbortMultipartUpload => "abort the upload of",
            HeadObject => "read the metadata of",
            ListObjectsV2 => "list",
            DeleteObject | DeleteObjects => "delete",
        }
    }
}

/// What the messages say about the store.
pub struct ErrorContext {
    pub bucket: String,
    pub endpoint: String,
    pub region: String,
    pub objects: ObjectOptions,
    pub has_role: bool,
    /// The credentials are the config's own, so nothing will renew them.
    pub has_fixed_keys: bool,
    /// Tells credentials that have lapsed from ones that were never good.
    pub has_worked: AtomicBool,
}

/// A failed request, in the terms that matter.
#[derive(Debug)]
pub enum RequestError {
    Answer(Answer),
    NoAnswer(String),
    /// A success that lacks what a store puts in one.
    Unconfirmed,
    Stalled {
        millis: u128,
    },
    NoCredentials,
    Credentials(String),
    /// The SDK would not send it.
    Unsendable(String),
    /// The bytes to send could not be read.
    Unreadable(String),
}

/// An HTTP reply that is an error.
#[derive(Debug, Default)]
pub struct Answer {
    status: u16,
    /// Empty unless the body is an S3 error, which a HEAD's never is.
    code: String,
    message: String,
    has_body: bool,
    right_region: Option<String>,
    request_id: Option<String>,
}

impl RequestError {
    pub fn of<E: ProvideErrorMetadata + StdError + 'static>(
        error: &SdkError<E, HttpResponse>,
    ) -> Self {
        let chain = || std::iter::successors(error.source(), |&cause| cause.source());
        let mut causes: Vec<String> = chain()
            .map(ToString::to_string)
            .filter(|cause| cause != "other")
            .collect();
        causes.dedup();
        let causes = causes.join(": ");
        if let Some(response) = error.raw_response() {
            let body = String::from_utf8_lossy(response.body().bytes().unwrap_or_default());
            let in_body = |tag: &str| Some(body.split_once(tag)?.1.split_once('<')?.0);
            let detail = |header, tag| {
                response
                    .headers()
                    .get(header)
                    .or_else(|| in_body(tag))
                    .map(str::to_owned)
            };
            return RequestError::Answer(Answer {
                status: response.status().as_u16(),
                code: error.code().unwrap_or_default().to_owned(),
                message: error.message().unwrap_or_default().to_owned(),
                has_body: !body.trim().is_empty(),
                right_region: detail("x-amz-bucket-region", "<Region>"),
                request_id: detail("x-amz-request-id", "<RequestId>"),
            });
        }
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
            _ => RequestError::NoAnswer(causes),
        }
    }

    pub fn is_not_found(&self) -> bool {
        matches!(self, RequestError::Answer(Answer { status: 404, code, .. }) if code != "NoSuchBucket")
    }

    /// A few words that are the same for every fault of this kind.
    pub fn label(&self) -> String {
        match self {
            RequestError::Answer(Answer { status, code, .. }) => {
                format!("{status} {code}").trim_end().to_owned()
            }
            RequestError::NoAnswer(_) => "no answer".to_owned(),
            RequestError::Unconfirmed => "a reply that confirms nothing".to_owned(),
            RequestError::Stalled { .. } => "timed out".to_owned(),
            RequestError::NoCredentials | RequestError::Credentials(_) => {
                "no credentials".to_owned()
            }
            RequestError::Unsendable(_) | RequestError::Unreadable(_) => "not sent".to_owned(),
        }
    }

    fn describe(&self) -> String {
        match self {
            RequestError::Answer(Answer {
                message,
                request_id,
                ..
            }) => {
                let answer = format!("{} {message}", self.label());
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
            RequestError::NoCredentials => "no credentials were found".to_owned(),
            RequestError::NoAnswer(cause)
            | RequestError::Credentials(cause)
            | RequestError::Unsendable(cause)
            | RequestError::Unreadable(cause) => cause.clone(),
        }
    }

    /// A store that is down may speak through its load balancer, whose errors have a status and nothing else.
    fn is_from_store(&self) -> bool {
        matches!(self, RequestError::Answer(answer) if !answer.code.is_empty() || matches!(answer.status, 429 | 500..))
    }
}

type Verdict = (StoreErrorKind, ErrorKind, String);

/// The codes of a 400 for a request that was signed for the wrong region. A HEAD's error has none.
const WRONG_REGION: [&str; 4] = [
    "",
    "AuthorizationHeaderMalformed",
    "IllegalLocationConstraintException",
    "InvalidRegion",
];

impl ErrorContext {
    pub fn is_directory_bucket(&self) -> bool {
        self.bucket.ends_with("--x-s3") || self.bucket.ends_with("--xa-s3")
    }

    /// The SDK goes on signing with the environment's expired credentials while their provider is down.
    fn may_have_lapsed(&self) -> bool {
        !self.has_fixed_keys && self.has_worked.load(Relaxed)
    }

    pub fn explain(&self, operation: Operation, key: &str, fault: &RequestError) -> StoreError {
        let (problem, kind, remedy) = self.judge(operation, fault);
        let (verb, bucket, endpoint) = (operation.verb(), &self.bucket, &self.endpoint);
        let summary = format!(
            "Could not {verb} s3://{bucket}/{key} ({operation:?} at {endpoint}): {}.",
            fault.describe()
        );
        StoreError {
            problem,
            failure: Error::new(kind, format!("{summary} {remedy}")),
            summary,
            cause: format!("{operation:?}: {}", fault.label()),
            is_from_store: fault.is_from_store(),
        }
    }

    fn judge(&self, operation: Operation, fault: &RequestError) -> Verdict {
        let verdict = |problem, kind, remedy: &str| (problem, kind, remedy.to_owned());
        match fault {
            RequestError::Answer(
                answer @ Answer {
                    status,
                    code,
                    right_region,
                    ..
                },
            ) => match right_region {
                Some(region)
                    if *region != self.region
                        && (matches!(status, 301 | 307)
                            || *status == 400 && WRONG_REGION.contains(&code.as_str())) =>
                {
                    (
                        Permanent,
                        Config,
                        format!(
                            "The bucket is in {region}, not {}: set s3_bucket_region to {region}.",
                            self.region
                        ),
                    )
                }
                _ => self.judge_answer(operation, answer),
            },
            RequestError::NoAnswer(cause)
                if self.is_directory_bucket() && cause.contains("AccessDenied") =>
            {
                verdict(
                    Permanent,
                    Config,
                    "Grant these credentials s3express:CreateSession.",
                )
            }
            RequestError::NoAnswer(cause) | RequestError::Credentials(cause)
                if cause.contains("CaUsedAsEndEntity") =>
            {
                verdict(
                    Permanent,
                    Config,
                    "The store's own certificate is marked as a CA. Give it one with CA:FALSE, and put that or its issuer in ca_certificate.",
                )
            }
            RequestError::NoAnswer(cause) | RequestError::Credentials(cause)
                if cause.contains("invalid peer certificate") =>
            {
                verdict(
                    Permanent,
                    Config,
                    "Check the host name in s3_endpoint, and if the store or a proxy has a private CA, put that in ca_certificate.",
                )
            }
            RequestError::NoAnswer(cause) | RequestError::Credentials(cause)
                if cause.contains("corrupt message") =>
            {
                verdict(
                    Retryable,
                    Transient,
                    "If the store does not speak TLS, start s3_endpoint with http://.",
                )
            }
            RequestError::NoAnswer(cause) if cause.contains("dns error") => verdict(
                Retryable,
                Transient,
                "Check the host name in s3_endpoint, s3_bucket_region and s3_addressing_style.",
            ),
            RequestError::NoAnswer(_) => verdict(
                Retryable,
                Transient,
                "Check s3_endpoint, and that the connector's network and proxy let it through.",
            ),
            RequestError::Stalled { .. } => verdict(
                Retryable,
                Transient,
                "Check the network, or raise request_timeout_ms for a slow store.",
            ),
            RequestError::Unconfirmed => verdict(
                Retryable,
                Transient,
                "Check that s3_endpoint is the store's S3 address, and that no proxy answers in its place.",
            ),
            RequestError::NoCredentials if self.may_have_lapsed() => verdict(
                Retryable,
                Transient,
                "The credentials could not be renewed; run the sync again.",
            ),
            RequestError::NoCredentials => verdict(
                Permanent,
                Config,
                "Set access_key_id and secret_access_key, or give the connector AWS credentials through its environment or role.",
            ),
            RequestError::Credentials(cause) => self.judge_credentials(cause),
            RequestError::Unsendable(_) => verdict(
                Permanent,
                Config,
                "Check s3_endpoint, s3_bucket_name, s3_bucket_region and s3_addressing_style.",
            ),
            RequestError::Unreadable(_) => verdict(
                Permanent,
                System,
                "Check the disk that holds the temp and staging folders.",
            ),
        }
    }

    fn judge_credentials(&self, cause: &str) -> Verdict {
        const REFUSALS: [&str; 8] = [
            "AccessDenied",
            "InvalidClientTokenId",
            "InvalidAccessKeyId",
            "SignatureDoesNotMatch",
            "ValidationError",
            "InvalidParameterValue",
            "InvalidIdentityToken",
            "not properly configured",
        ];
        if ["SSO token", "UnauthorizedException", "ForbiddenException"]
            .iter()
            .any(|sign| cause.contains(sign))
        {
            return (
                Permanent,
                Config,
                "Sign in again with aws sso login, and check the profile's account and role."
                    .to_owned(),
            );
        }
        let remedy = if self.has_role {
            "Check role_arn and role_external_id, and that the role's trust policy allows sts:AssumeRole to these credentials."
        } else {
            "Check the AWS credentials in the connector's environment."
        };
        let is_refusal = REFUSALS.iter().any(|code| cause.contains(code));
        if is_refusal {
            (Permanent, Config, remedy.to_owned())
        } else {
            (Retryable, Transient, remedy.to_owned())
        }
    }

    fn judge_answer(&self, operation: Operation, answer: &Answer) -> Verdict {
        let (status, code, message) = (answer.status, answer.code.as_str(), &answer.message);
        let busy = "The store is busy or unwell; run the sync again.";
        let (problem, kind, remedy) = match (status, code) {
            (_, "NoSuchBucket") => (
                Permanent,
                Config,
                "Create the bucket, or correct s3_bucket_name.",
            ),
            (_, "NoSuchUpload") => (
                UploadGone,
                Transient,
                "Something aborted the upload, perhaps a lifecycle rule; run the sync again.",
            ),
            (304 | 412, _) | (_, "PreconditionFailed") => (
                Taken,
                Transient,
                "Another writer has that key; run the sync again.",
            ),
            // S3 wants a new upload after a conflict, and the parts of this one are no longer at hand.
            (409, _) if operation == CompleteMultipartUpload => (
                UploadGone,
                Transient,
                "Another request changed that key during the upload; run the sync again.",
            ),
            (_, "InvalidPart") => (
                Permanent,
                Transient,
                "The store lost or replaced a part; run the sync again.",
            ),
            (_, "InvalidAccessKeyId" | "InvalidToken" | "InvalidTokenId")
                if self.may_have_lapsed() =>
            {
                (
                    Retryable,
                    Transient,
                    "The credentials could not be renewed; run the sync again.",
                )
            }
            (_, "InvalidAccessKeyId") => (
                Permanent,
                Config,
                "Check access_key_id, that a temporary key has its session_token, and that s3_endpoint is the store that issued it.",
            ),
            (_, "SignatureDoesNotMatch") => (Permanent, Config, "Check secret_access_key."),
            (_, "ExpiredToken" | "InvalidToken" | "InvalidTokenId" | "TokenRefreshRequired")
                if self.has_fixed_keys =>
            {
                (
                    Permanent,
                    Config,
                    "Renew session_token, or use role_arn, whose credentials renew themselves.",
                )
            }
            (_, "ExpiredToken" | "TokenRefreshRequired") => (
                Retryable,
                Transient,
                "The credentials expired; run the sync again.",
            ),
            (_, "InvalidToken" | "InvalidTokenId") => (
                Permanent,
                Config,
                "Check the AWS credentials in the connector's environment.",
            ),
            // The SDK signs the next try by the store's clock.
            (_, "RequestTimeTooSkewed") => (
                Retryable,
                Transient,
                "Correct the clock of the machine that runs the connector.",
            ),
            (403, _) if !answer.has_body => {
                return (
                    Unexplained,
                    Config,
                    self.permission_remedy(operation, message),
                );
            }
            (401 | 403, _) | (_, "AccessDenied") => {
                return (
                    Permanent,
                    Config,
                    self.permission_remedy(operation, message),
                );
            }
            (407, _) => (
                Permanent,
                Config,
                "Put the proxy's user and password in HTTP_PROXY, or the store's host in NO_PROXY.",
            ),
            // A HEAD's error has no body, so an expired token looks like any other 400.
            (400, "") if operation == HeadObject => (
                Retryable,
                Transient,
                "Check s3_endpoint, and that the credentials have not expired.",
            ),
            // With no S3 error in it, a 400 comes from a proxy or a web server, and says nothing of the store.
            (400, "") if self.endpoint.starts_with("http://") => (
                Retryable,
                Transient,
                "Check any proxy on the way. If the store speaks TLS, start s3_endpoint with https://.",
            ),
            (400, "") => (
                Retryable,
                Transient,
                "Check s3_endpoint, and any proxy on the way.",
            ),
            (
                _,
                "RequestTimeout"
                | "BadDigest"
                | "InvalidDigest"
                | "XAmzContentSHA256Mismatch"
                | "XAmzContentChecksumMismatch"
                | "IncompleteBody",
            ) => (
                Retryable,
                Transient,
                "The upload was damaged or held up on its way; check the network and any proxy.",
            ),
            (405, _) if operation == DeleteObjects => {
                (Unsupported, System, "The store lacks bulk deletes.")
            }
            (501, _) | (_, "NotImplemented") => (
                Unsupported,
                Config,
                "The store lacks a feature; unset the encryption, storage class, ACL or tag setting that asks for it.",
            ),
            // A success that could not be read holds an error, or was cut short.
            (200..=299 | 408 | 429 | 500.., _) => (Retryable, Transient, busy),
            (
                _,
                "SlowDown"
                | "TemporaryRedirect"
                | "ConditionalRequestConflict"
                | "OperationAborted"
                | "KMS.ThrottlingException"
                | "ThrottlingException",
            ) => (Retryable, Transient, busy),
            (300..=399, _)
            | (
                _,
                "AuthorizationHeaderMalformed"
                | "IllegalLocationConstraintException"
                | "InvalidRegion",
            ) => (Permanent, Config, "Check s3_bucket_region and s3_endpoint."),
            _ if code.to_ascii_lowercase().starts_with("kms") => (
                Permanent,
                Config,
                "Check sse_kms_key_id, and that the key is enabled in the bucket's region.",
            ),
            (_, "AccessControlListNotSupported") => (
                Permanent,
                Config,
                "The bucket has ACLs turned off: unset canned_acl.",
            ),
            (_, "InvalidStorageClass") => (
                Permanent,
                Config,
                "Set storage_class to a class that the store has.",
            ),
            (_, "InvalidTag") => (Permanent, Config, "Correct object_tags."),
            (_, "InvalidBucketName") => (Permanent, Config, "Correct s3_bucket_name."),
            (_, "KeyTooLongError" | "XMinioInvalidObjectName" | "XMinioInvalidResourceName") => (
                Permanent,
                Config,
                "The store does not take this key: change s3_bucket_path, s3_path_format or file_name_pattern.",
            ),
            (_, "EntityTooSmall" | "EntityTooLarge") => (
                Permanent,
                Config,
                "Set part_size_mb to a size that the store takes.",
            ),
            (404, _) => (
                Permanent,
                System,
                "Check that s3_endpoint is the store's S3 address, without the bucket's name.",
            ),
            _ => (
                Rejected,
                System,
                "Check s3_endpoint, and the encryption, storage class, ACL and tag settings.",
            ),
        };
        (problem, kind, remedy.to_owned())
    }

    fn permission_remedy(&self, operation: Operation, message: &str) -> String {
        let kms = "kms:GenerateDataKey and kms:Decrypt on the KMS key";
        let needed = match operation {
            AbortMultipartUpload => "s3:AbortMultipartUpload".to_owned(),
            HeadObject => "s3:GetObject and s3:ListBucket".to_owned(),
            ListObjectsV2 => "s3:ListBucket".to_owned(),
            DeleteObject | DeleteObjects => "s3:DeleteObject".to_owned(),
            _ if message.contains("kms:") => kms.to_owned(),
            _ => {
                let options = &self.objects;
                let extras = [
                    (!options.tags.is_empty(), "s3:PutObjectTagging"),
                    (options.canned_acl.is_some(), "s3:PutObjectAcl"),
                    (options.encryption == Some("aws:kms"), kms),
                ];
                extras
                    .iter()
                    .filter(|(is_set, _)| *is_set)
                    .fold("s3:PutObject".to_owned(), |all, (_, extra)| {
                        format!("{all}, {extra}")
                    })
            }
        };
        format!("Grant these credentials {needed}.")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn explain(
        operation: Operation,
        status: u16,
        code: &str,
        right_region: Option<&str>,
    ) -> StoreError {
        let objects = ObjectOptions {
            tags: vec![("a".into(), "b".into())],
            ..ObjectOptions::default()
        };
        let site = ErrorContext {
            bucket: "b".into(),
            endpoint: "AWS".into(),
            region: "us-east-1".into(),
            objects,
            has_role: false,
            has_fixed_keys: true,
            has_worked: AtomicBool::new(false),
        };
        site.explain(
            operation,
            "k",
            &RequestError::Answer(Answer {
                status,
                code: code.into(),
                has_body: !code.is_empty(),
                right_region: right_region.map(Into::into),
                ..Answer::default()
            }),
        )
    }

    #[test]
    fn only_passing_faults_are_retried() {
        for (status, code) in [
            (500, "InternalError"),
            (503, ""),
            (429, ""),
            (200, "InternalError"),
            (400, "RequestTimeout"),
            (400, "BadDigest"),
            (400, "XAmzContentChecksumMismatch"),
            (403, "RequestTimeTooSkewed"),
            (307, "TemporaryRedirect"),
        ] {
            assert_eq!(
                explain(PutObject, status, code, None).problem,
                Retryable,
                "{status} {code}"
            );
        }
        for (status, code) in [
            (501, "NotImplemented"),
            (400, "InvalidArgument"),
            (403, ""),
            (404, "NoSuchBucket"),
            (200, "AccessDenied"),
        ] {
            assert_ne!(
                explain(PutObject, status, code, None).problem,
                Retryable,
                "{status} {code}"
            );
        }
    }

    #[test]
    fn a_region_in_an_unrelated_error_is_not_blamed() {
        assert_eq!(
            explain(PutObject, 400, "BadDigest", Some("eu-west-1")).problem,
            Retryable
        );
    }

    #[test]
    fn a_bare_400_is_retried_and_does_not_show_a_store() {
        for operation in [HeadObject, PutObject, DeleteObjects] {
            let error = explain(operation, 400, "", None);
            assert_eq!((error.problem, error.is_from_store), (Retryable, false));
        }
    }

    #[test]
    fn a_conflict_is_retried_unless_it_ends_an_upload() {
        assert_eq!(
            explain(PutObject, 409, "ConditionalRequestConflict", None).problem,
            Retryable
        );
        assert_eq!(
            explain(
                CompleteMultipartUpload,
                409,
                "ConditionalRequestConflict",
                None
            )
            .problem,
            UploadGone
        );
    }

    #[test]
    fn a_refusal_names_the_permissions_and_a_redirect_the_region() {
        let refusal = explain(PutObject, 403, "AccessDenied", Some("us-east-1")).failure;
        assert!(
            refusal.kind == Config
                && refusal
                    .message
                    .contains("s3:PutObject, s3:PutObjectTagging"),
            "{refusal}"
        );
        let redirect = explain(HeadObject, 301, "", Some("eu-west-1")).failure;
        assert!(
            redirect.kind == Config
                && redirect
                    .message
                    .contains("set s3_bucket_region to eu-west-1"),
            "{redirect}"
        );
    }
}
