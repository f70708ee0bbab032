//! An HTTP reply that is an error, and what its status and code mean.

use aws_sdk_s3::config::http::HttpResponse;
use aws_sdk_s3::error::ProvideErrorMetadata;

use super::context::ErrorContext;
use super::diagnosis::{Diagnosis, misconfigured, retryable};
use super::operation::Operation::{
    self, AbortMultipartUpload, CompleteMultipartUpload, DeleteObject, DeleteObjects, GetObject,
    HeadObject, ListObjectsV2, PutObject, PutObjectTagging,
};
use crate::error::ErrorKind::{Config, System, Transient};
use crate::store::error::StoreErrorKind::{
    Permanent, Rejected, Taken, Unexplained, Unsupported, UploadGone,
};

/// The codes of a 400 for a request that was signed for the wrong region. A HEAD's error has none.
const WRONG_REGION: [&str; 4] = [
    "",
    "AuthorizationHeaderMalformed",
    "IllegalLocationConstraintException",
    "InvalidRegion",
];

#[derive(Debug, Default)]
pub struct ErrorReply {
    pub status: u16,
    /// The code is empty unless the body is an S3 error. A reply to a HEAD has no body.
    pub code: String,
    pub message: String,
    pub has_body: bool,
    pub bucket_region: Option<String>,
    pub request_id: Option<String>,
}

impl ErrorReply {
    pub fn new(response: &HttpResponse, error: &impl ProvideErrorMetadata) -> Self {
        let body = String::from_utf8_lossy(response.body().bytes().unwrap_or_default());
        let in_body = |tag: &str| Some(body.split_once(tag)?.1.split_once('<')?.0);
        let detail = |header, tag| {
            response
                .headers()
                .get(header)
                .or_else(|| in_body(tag))
                .map(str::to_owned)
        };
        Self {
            status: response.status().as_u16(),
            code: error.code().unwrap_or_default().to_owned(),
            message: error.message().unwrap_or_default().to_owned(),
            has_body: !body.trim().is_empty(),
            bucket_region: detail("x-amz-bucket-region", "<Region>"),
            request_id: detail("x-amz-request-id", "<RequestId>"),
        }
    }

    /// The bucket's region, if the request failed because it was signed for another one.
    fn other_region(&self, signed_for: &str) -> Option<&str> {
        let is_about_region = matches!(self.status, 301 | 307)
            || self.status == 400 && WRONG_REGION.contains(&self.code.as_str());
        self.bucket_region
            .as_deref()
            .filter(|region| is_about_region && *region != signed_for)
    }
}

/// Picks the first rule that fits the reply, so specific codes come before ranges of statuses.
pub fn diagnose_reply(
    context: &ErrorContext,
    operation: Operation,
    reply: &ErrorReply,
) -> Diagnosis {
    if let Some(region) = reply.other_region(&context.region) {
        return misconfigured(format!(
            "The bucket is in {region}, not {}: set s3_bucket_region to {region}.",
            context.region
        ));
    }
    let (status, code, message) = (reply.status, reply.code.as_str(), &reply.message);
    let busy = "The store is busy or unavailable.";
    match (status, code) {
        (_, "NoSuchBucket") => misconfigured("Create the bucket, or correct s3_bucket_name."),
        (_, "NoSuchUpload") => Diagnosis::new(
            UploadGone,
            Transient,
            "Something aborted the upload, perhaps a lifecycle rule.",
        ),
        (304 | 412, _) | (_, "PreconditionFailed") => {
            Diagnosis::new(Taken, Transient, "Another writer has that key.")
        }
        // This is S3's answer to If-Match on an object that was deleted.
        (_, "NoSuchKey") if operation == PutObject => {
            Diagnosis::new(Taken, Transient, "Something deleted that object.")
        }
        // S3 wants a new upload after a conflict, and the parts of this one are no longer at hand.
        (409, _) if operation == CompleteMultipartUpload => Diagnosis::new(
            UploadGone,
            Transient,
            "Another request changed that key during the upload.",
        ),
        (_, "InvalidPart") => {
            Diagnosis::new(UploadGone, Transient, "The store lost or replaced a part.")
        }
        (_, "InvalidAccessKeyId" | "InvalidToken" | "InvalidTokenId")
            if context.may_have_expired() =>
        {
            retryable("The credentials could not be renewed.")
        }
        (_, "InvalidAccessKeyId") => misconfigured(
            "Check access_key_id, that a temporary key has its session_token, and that \
             s3_endpoint is the store that issued it.",
        ),
        (_, "SignatureDoesNotMatch") => misconfigured("Check secret_access_key."),
        (_, "ExpiredToken" | "InvalidToken" | "InvalidTokenId" | "TokenRefreshRequired")
            if context.has_fixed_keys =>
        {
            misconfigured(
                "Renew session_token, or use role_arn, whose credentials renew themselves.",
            )
        }
        (_, "ExpiredToken" | "TokenRefreshRequired") => retryable("The credentials expired."),
        (_, "InvalidToken" | "InvalidTokenId") => {
            misconfigured("Check the AWS credentials in the connector's environment.")
        }
        // The SDK signs the next try by the store's clock.
        (_, "RequestTimeTooSkewed") => {
            retryable("Correct the clock of the machine that runs the connector.")
        }
        (403, _) if !reply.has_body => Diagnosis::new(
            Unexplained,
            Config,
            permission_remedy(context, operation, message),
        ),
        (401 | 403, _) | (_, "AccessDenied") => {
            misconfigured(permission_remedy(context, operation, message))
        }
        (407, _) if context.has_proxy => misconfigured("Check the proxy's user and password."),
        (407, _) => misconfigured(
            "Put the proxy's user and password in HTTP_PROXY, or the store's host in NO_PROXY.",
        ),
        // A HEAD's error has no body, so an expired token looks like any other 400.
        (400, "") if operation == HeadObject => {
            retryable("Check s3_endpoint, and that the credentials have not expired.")
        }
        // With no S3 error in it, a 400 comes from a proxy or a web server, and says nothing of the
        // store.
        (400, "") if context.endpoint.starts_with("http://") => retryable(
            "Check any proxy on the way. If the store speaks TLS, start s3_endpoint with https://.",
        ),
        (400, "") => retryable("Check s3_endpoint, and any proxy on the way."),
        (
            _,
            "RequestTimeout"
            | "BadDigest"
            | "InvalidDigest"
            | "XAmzContentSHA256Mismatch"
            | "XAmzContentChecksumMismatch"
            | "IncompleteBody",
        ) => retryable(
            "The upload was damaged or held up on its way; check the network and any proxy.",
        ),
        (405, _) if operation == DeleteObjects => {
            Diagnosis::new(Unsupported, System, "The store lacks bulk deletes.")
        }
        (501, _) | (_, "NotImplemented") => Diagnosis::new(
            Unsupported,
            Config,
            "The store lacks a feature; unset the encryption, storage class, ACL or tag setting \
             that asks for it.",
        ),
        // A success that could not be read holds an error, or was cut short.
        (200..=299 | 408 | 429 | 500.., _) => retryable(busy),
        (
            _,
            "SlowDown"
            | "TemporaryRedirect"
            | "ConditionalRequestConflict"
            | "OperationAborted"
            | "KMS.ThrottlingException"
            | "ThrottlingException",
        ) => retryable(busy),
        (300..=399, _)
        | (
            _,
            "AuthorizationHeaderMalformed" | "IllegalLocationConstraintException" | "InvalidRegion",
        ) => misconfigured("Check s3_bucket_region and s3_endpoint."),
        _ if code.to_ascii_lowercase().starts_with("kms") => misconfigured(
            "Check sse_kms_key_id, and that the key is enabled in the bucket's region.",
        ),
        (_, "AccessControlListNotSupported") => {
            misconfigured("The bucket has ACLs turned off: unset canned_acl.")
        }
        (_, "InvalidStorageClass") => {
            misconfigured("Set storage_class to a class that the store has.")
        }
        (400, _) if operation == PutObjectTagging => {
            misconfigured("Check the tags' characters, and that a file gets at most 10.")
        }
        (_, "NoSuchKey") if operation == PutObjectTagging => {
            Diagnosis::new(Permanent, Transient, "Something has moved the object.")
        }
        (_, "InvalidTag") => misconfigured("Correct object_tags."),
        (_, "InvalidBucketName") => misconfigured("Correct s3_bucket_name."),
        (_, "KeyTooLongError" | "XMinioInvalidObjectName" | "XMinioInvalidResourceName") => {
            misconfigured(
                "The store does not take this key: change s3_bucket_path, s3_path_format or \
                 file_name_pattern.",
            )
        }
        (_, "EntityTooSmall" | "EntityTooLarge") => {
            misconfigured("Set part_size_mb to a size that the store takes.")
        }
        (404, _) => Diagnosis::new(
            Permanent,
            System,
            "Check that s3_endpoint is the store's S3 address, without the bucket's name.",
        ),
        _ => Diagnosis::new(
            Rejected,
            System,
            "Check s3_endpoint, and the encryption, storage class, ACL and tag settings.",
        ),
    }
}

fn permission_remedy(context: &ErrorContext, operation: Operation, message: &str) -> String {
    let kms = "kms:GenerateDataKey and kms:Decrypt on the KMS key";
    let needed = match operation {
        AbortMultipartUpload => "s3:AbortMultipartUpload".to_owned(),
        HeadObject | GetObject => "s3:GetObject and s3:ListBucket".to_owned(),
        PutObjectTagging => "s3:PutObjectTagging".to_owned(),
        ListObjectsV2 => "s3:ListBucket".to_owned(),
        DeleteObject | DeleteObjects => "s3:DeleteObject".to_owned(),
        _ if message.contains("kms:") => kms.to_owned(),
        // A bucket can be set to refuse SSE-C, and AWS then answers as if a permission were
        // missing.
        _ if message.contains("SSE-C") => {
            return "Allow SSE-C in the bucket's encryption settings, or unset sse_customer_key."
                .to_owned();
        }
        _ => {
            let options = &context.objects;
            let extras = [
                (!options.tags.is_empty(), "s3:PutObjectTagging"),
                (options.canned_acl.is_some(), "s3:PutObjectAcl"),
                (options.encryption.as_deref() == Some("aws:kms"), kms),
            ];
            let mut needed = vec!["s3:PutObject"];
            needed.extend(
                extras
                    .iter()
                    .filter(|(is_set, _)| *is_set)
                    .map(|(_, extra)| extra),
            );
            needed.join(", ")
        }
    };
    format!("Grant these credentials {needed}.")
}
