//! The credentials of an assumed role, which the S3 client caches and renews.
//!
//! The SDK's own provider fails on MinIO's reply, whose `AssumedRoleUser` has an empty ARN.

use std::time::SystemTime;

use aws_config::SdkConfig;
use aws_credential_types::Credentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{self, ProvideCredentials, future};
use aws_sdk_sts::config::IdentityCache;
use secrecy::{ExposeSecret, SecretString};

use crate::config::{Access, Endpoint};
use crate::telemetry::hide_token;

/// Airbyte's connector uses this name, so trust policies that name the session keep working.
const SESSION_NAME: &str = "airbyte-sts-session";

#[derive(Debug)]
pub struct AssumedRole {
    sts: aws_sdk_sts::Client,
    arn: String,
    session_name: String,
    external_id: Option<SecretString>,
}

impl AssumedRole {
    pub fn new(arn: &str, access: &Access, shared: &SdkConfig) -> Self {
        // STS is called about once an hour, so the credentials that sign the call are not cached.
        // They may have been replaced by then.
        let mut config =
            aws_sdk_sts::config::Builder::from(shared).identity_cache(IdentityCache::no_cache());
        // A store such as MinIO is its own STS, and its keys should not be sent to AWS.
        if let Endpoint::Custom(url) = &access.endpoint
            && !url.contains(".amazonaws.com")
            && std::env::var_os("AWS_ENDPOINT_URL_STS").is_none()
        {
            config = config
                .endpoint_url(url)
                .use_fips(false)
                .use_dual_stack(false);
        }
        let sts = aws_sdk_sts::Client::from_conf(config.build());
        Self {
            sts,
            arn: arn.to_owned(),
            session_name: (access.role_session_name.clone()).unwrap_or(SESSION_NAME.to_owned()),
            external_id: access.role_external_id.clone(),
        }
    }

    async fn assume(&self) -> provider::Result {
        let external_id = self
            .external_id
            .as_ref()
            .map(|id| id.expose_secret().to_owned());
        let request = self
            .sts
            .assume_role()
            .role_arn(&self.arn)
            .role_session_name(&self.session_name);
        let reply = request
            .set_external_id(external_id)
            .send()
            .await
            .map_err(CredentialsError::provider_error)?;
        let keys = reply
            .credentials
            .ok_or_else(|| CredentialsError::unhandled("STS's reply held no credentials"))?;
        hide_token(&keys.secret_access_key);
        let expiry = SystemTime::try_from(keys.expiration).map_err(CredentialsError::unhandled)?;
        Ok(Credentials::new(
            keys.access_key_id,
            keys.secret_access_key,
            Some(keys.session_token),
            Some(expiry),
            "role_arn",
        ))
    }
}

impl ProvideCredentials for AssumedRole {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        future::ProvideCredentials::new(self.assume())
    }
}
