//! Turns a failed request into a [`StoreError`]: whether to retry it, and what to tell the user.

use super::context::ErrorContext;
use super::diagnosis::{Diagnosis, misconfigured, retryable};
use super::error_reply::diagnose_reply;
use super::operation::Operation;
use super::request_error::RequestError;
use crate::error::Error;
use crate::error::ErrorKind::{Config, System};
use crate::store::error::StoreError;
use crate::store::error::StoreErrorKind::{OtherCustomerKey, Permanent};

pub fn explain(
    context: &ErrorContext,
    operation: Operation,
    key: &str,
    error: &RequestError,
) -> StoreError {
    let Diagnosis {
        kind,
        reported_as,
        remedy,
    } = diagnose(context, operation, error);
    let summary = format!(
        "Could not {} {} ({operation:?} at {}): {}.",
        operation.verb(),
        context.url(key),
        context.endpoint,
        error.describe()
    );
    StoreError {
        kind,
        explained: Error::new(reported_as, format!("{summary} {remedy}")),
        summary,
        cause: format!("{operation:?}: {}", error.category()),
        is_from_store: error.is_from_store(),
    }
}

fn diagnose(context: &ErrorContext, operation: Operation, error: &RequestError) -> Diagnosis {
    match error {
        RequestError::Reply(reply) => diagnose_reply(context, operation, reply),
        RequestError::NoReply(cause)
            if context.is_directory_bucket() && cause.contains("AccessDenied") =>
        {
            misconfigured("Grant these credentials s3express:CreateSession.")
        }
        RequestError::NoReply(cause) | RequestError::Credentials(cause)
            if cause.contains("CaUsedAsEndEntity") =>
        {
            misconfigured(
                "The store's own certificate is marked as a CA. Give it one with CA:FALSE, and \
                 put that or its issuer in ca_certificate.",
            )
        }
        RequestError::NoReply(cause) | RequestError::Credentials(cause)
            if cause.contains("invalid peer certificate") =>
        {
            misconfigured(
                "Check the host name in s3_endpoint, and if the store or a proxy has a private \
                 CA, put that in ca_certificate.",
            )
        }
        RequestError::NoReply(cause) | RequestError::Credentials(cause)
            if cause.contains("corrupt message") =>
        {
            retryable("If the store does not speak TLS, start s3_endpoint with http://.")
        }
        RequestError::NoReply(cause) if cause.contains("dns error") => retryable(
            "Check the host name in s3_endpoint, s3_bucket_region and s3_addressing_style.",
        ),
        RequestError::NoReply(_) => retryable(
            "Check s3_endpoint, and that the connector's network and proxy let it through.",
        ),
        RequestError::Stalled { .. } => {
            retryable("Check the network, or raise request_timeout_ms for a slow store.")
        }
        RequestError::Unconfirmed => retryable(
            "Check that s3_endpoint is the store's S3 address, and that no proxy answers in its \
             place.",
        ),
        RequestError::OtherCustomerKey => Diagnosis::new(
            OtherCustomerKey,
            Config,
            "Set sse_customer_key to the key that it was stored with, or remove the object.",
        ),
        RequestError::NoCredentials if context.may_have_expired() => {
            retryable("The credentials could not be renewed.")
        }
        RequestError::NoCredentials => misconfigured(
            "Set access_key_id and secret_access_key, or give the connector AWS credentials \
             through its environment or role.",
        ),
        RequestError::Credentials(cause) => diagnose_credentials(context, cause),
        RequestError::Unsendable(_) => misconfigured(
            "Check s3_endpoint, s3_bucket_name, s3_bucket_region and s3_addressing_style.",
        ),
        RequestError::Unreadable(_) => Diagnosis::new(
            Permanent,
            System,
            "Check the disk that holds the temp and staging folders.",
        ),
    }
}

fn diagnose_credentials(context: &ErrorContext, cause: &str) -> Diagnosis {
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
    const SSO_ERRORS: [&str; 3] = ["SSO token", "UnauthorizedException", "ForbiddenException"];
    if SSO_ERRORS.iter().any(|text| cause.contains(text)) {
        return misconfigured(
            "Sign in again with aws sso login, and check the profile's account and role.",
        );
    }
    let remedy = if context.has_role {
        "Check role_arn and role_external_id, and that the role's trust policy allows \
         sts:AssumeRole to these credentials."
    } else {
        "Check the AWS credentials in the connector's environment."
    };
    let is_refusal = REFUSALS.iter().any(|code| cause.contains(code));
    if is_refusal {
        misconfigured(remedy)
    } else {
        retryable(remedy)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicBool;

    use super::*;
    use crate::config::ObjectOptions;
    use crate::store::error::StoreErrorKind::{Retryable, UploadGone};
    use crate::store::s3::error_reply::ErrorReply;
    use Operation::{CompleteMultipartUpload, DeleteObjects, HeadObject, PutObject};

    fn explain(
        operation: Operation,
        status: u16,
        code: &str,
        bucket_region: Option<&str>,
    ) -> StoreError {
        let objects = ObjectOptions {
            tags: vec![("a".into(), "b".into())],
            ..ObjectOptions::default()
        };
        let context = ErrorContext {
            bucket: "b".into(),
            endpoint: "AWS".into(),
            region: "us-east-1".into(),
            objects,
            has_role: false,
            has_proxy: false,
            has_fixed_keys: true,
            has_worked: AtomicBool::new(false),
        };
        super::explain(
            &context,
            operation,
            "k",
            &RequestError::Reply(ErrorReply {
                status,
                code: code.into(),
                has_body: !code.is_empty(),
                bucket_region: bucket_region.map(Into::into),
                ..ErrorReply::default()
            }),
        )
    }

    #[test]
    fn only_retryable_errors_are_retried() {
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
                explain(PutObject, status, code, None).kind,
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
                explain(PutObject, status, code, None).kind,
                Retryable,
                "{status} {code}"
            );
        }
    }

    #[test]
    fn a_region_in_an_unrelated_error_is_not_blamed() {
        assert_eq!(
            explain(PutObject, 400, "BadDigest", Some("eu-west-1")).kind,
            Retryable
        );
    }

    #[test]
    fn a_bare_400_is_retried_and_does_not_show_a_store() {
        for operation in [HeadObject, PutObject, DeleteObjects] {
            let error = explain(operation, 400, "", None);
            assert_eq!((error.kind, error.is_from_store), (Retryable, false));
        }
    }

    #[test]
    fn a_conflict_is_retried_unless_it_ends_an_upload() {
        assert_eq!(
            explain(PutObject, 409, "ConditionalRequestConflict", None).kind,
            Retryable
        );
        assert_eq!(
            explain(
                CompleteMultipartUpload,
                409,
                "ConditionalRequestConflict",
                None
            )
            .kind,
            UploadGone
        );
    }

    #[test]
    fn a_refusal_names_the_permissions_and_a_redirect_the_region() {
        let refusal = explain(PutObject, 403, "AccessDenied", Some("us-east-1")).explained;
        assert!(
            refusal.kind == Config
                && refusal
                    .message
                    .contains("s3:PutObject, s3:PutObjectTagging"),
            "{refusal}"
        );
        let redirect = explain(HeadObject, 301, "", Some("eu-west-1")).explained;
        assert!(
            redirect.kind == Config
                && redirect
                    .message
                    .contains("set s3_bucket_region to eu-west-1"),
            "{redirect}"
        );
    }
}
