//! Amazon MSK's IAM tokens: a presigned URL of the action `kafka-cluster:Connect`, in base64.

use std::time::{Duration, SystemTime};

use aws_config::sts::AssumeRoleProvider;
use aws_config::{BehaviorVersion, Region};
use aws_credential_types::Credentials;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use aws_sdk_s3::error::{BoxError, DisplayErrorContext};
use aws_sigv4::http_request::{
    SignableBody, SignableRequest, SignatureLocation, SigningSettings, sign,
};
use aws_sigv4::sign::v4::SigningParams;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use secrecy::ExposeSecret;
use url::Url;

use super::token::Token;
use crate::config::Access;
use crate::error::{Error, Result};
use crate::kafka::settings::MskRole;
use crate::store;

const LIFE: Duration = Duration::from_secs(900);

pub struct MskSigner {
    region: String,
    credentials: SharedCredentialsProvider,
}

impl MskSigner {
    /// The credentials are the environment's, since the config's keys may be another store's.
    pub async fn new(
        brokers: &str,
        profile: Option<String>,
        role: Option<MskRole>,
        access: &Access,
    ) -> Result<Self> {
        let region = region_of(brokers).map(str::to_owned);
        let region = region
            .or_else(|| std::env::var("AWS_REGION").ok())
            .or(access.region.clone());
        let region = region.ok_or_else(|| {
            Error::config(
                "The brokers' names do not show their region, which MSK's IAM needs. Set \
                 AWS_REGION.",
            )
        })?;
        let mut loader = aws_config::defaults(BehaviorVersion::latest())
            .region(Region::new(region.clone()))
            .http_client(store::http_client(access)?);
        if let Some(profile) = profile {
            loader = loader.profile_name(profile);
        }
        let shared = loader.load().await;
        let credentials = match role {
            Some(role) => {
                let session = role.session_name.as_deref().unwrap_or("destination-s3");
                let mut builder = AssumeRoleProvider::builder(role.arn).session_name(session);
                if let Some(id) = &role.external_id {
                    builder = builder.external_id(id.expose_secret());
                }
                Some(SharedCredentialsProvider::new(
                    builder.configure(&shared).build().await,
                ))
            }
            None => shared.credentials_provider(),
        };
        let credentials = credentials
            .ok_or_else(|| Error::system("The AWS SDK has no source of credentials."))?;
        Ok(Self {
            region,
            credentials,
        })
    }

    pub async fn sign(&self) -> Result<Token> {
        let credentials = self.credentials.provide_credentials().await.map_err(|error| {
            Error::config(format!(
                "There are no AWS credentials for MSK's IAM: {}. Give the process a role, or set \
                 AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.",
                DisplayErrorContext(error)
            ))
        })?;
        presign(&self.region, credentials, SystemTime::now()).map_err(|error| {
            Error::system(format!("The token for MSK could not be signed: {error}."))
        })
    }
}

/// The brokers' names are like `b-1.name.c2.kafka.eu-west-1.amazonaws.com`.
fn region_of(brokers: &str) -> Option<&str> {
    let (start, _) = brokers.split_once(".amazonaws.com")?;
    let (start, region) = start.rsplit_once('.')?;
    (start.ends_with(".kafka") || start.ends_with(".kafka-serverless")).then_some(region)
}

fn presign(region: &str, credentials: Credentials, now: SystemTime) -> Result<Token, BoxError> {
    let expires_at = credentials.expiry().unwrap_or(now + LIFE).min(now + LIFE);
    let mut url = Url::parse(&format!(
        "https://kafka.{region}.amazonaws.com/?Action=kafka-cluster%3AConnect"
    ))?;
    let mut settings = SigningSettings::default();
    settings.signature_location = SignatureLocation::QueryParams;
    settings.expires_in = Some(LIFE);
    let identity = credentials.into();
    let parameters = SigningParams::builder()
        .identity(&identity)
        .region(region)
        .name("kafka-cluster")
        .time(now)
        .settings(settings)
        .build()?;
    let request = SignableRequest::new(
        "GET",
        url.as_str(),
        std::iter::empty(),
        SignableBody::Bytes(&[]),
    )?;
    let (instructions, _) = sign(request, &parameters.into())?.into_parts();
    url.query_pairs_mut()
        .extend_pairs(instructions.params())
        .append_pair("User-Agent", "destination-s3");
    Ok(Token {
        value: BASE64_URL_SAFE_NO_PAD.encode(url.as_str()),
        expires_at: expires_at.try_into()?,
        extensions: Vec::new(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_region_is_read_from_either_kind_of_cluster() {
        assert_eq!(
            region_of("b-1.x.c2.kafka.eu-west-1.amazonaws.com:9098,b-2"),
            Some("eu-west-1")
        );
        assert_eq!(
            region_of("boot-x.c1.kafka-serverless.us-east-2.amazonaws.com:9098"),
            Some("us-east-2")
        );
        assert_eq!(region_of("lb.elb.amazonaws.com:9098"), None);
    }

    /// The signature is the one that AWS's own signer for Python gives.
    #[test]
    fn a_token_is_a_presigned_url() {
        let credentials =
            Credentials::new("AKID", "secret", Some("a/b+c=".to_owned()), None, "test");
        let now = SystemTime::UNIX_EPOCH + Duration::from_secs(1_700_000_000);
        let token = presign("eu-west-1", credentials, now).unwrap();
        let url = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(token.value).unwrap()).unwrap();
        assert!(
            url.starts_with(
                "https://kafka.eu-west-1.amazonaws.com/?Action=kafka-cluster%3AConnect&"
            )
        );
        assert!(
            url.contains(
                "X-Amz-Signature=9c793d705bb23a488dd8118b86ef1d479bbbebd8907ff26d4229d66e456c953d"
            ),
            "{url}"
        );
        assert_eq!(token.expires_at.as_second(), 1_700_000_900);
    }
}
