//! Signs a catalog's requests with the bucket's region and credentials.

use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use aws_sigv4::http_request::{
    PayloadChecksumKind, SignableBody, SignableRequest, SigningSettings, sign,
};
use aws_sigv4::sign::v4::SigningParams;
use tokio::sync::Mutex;

use super::http::{Request, permanent, quoted};
use crate::config::Access;
use crate::error::{Error, Result};
use crate::store::{self, Attempt, StoreError, StoreErrorKind};

/// The start of the names of AWS's errors for credentials that have expired.
pub const EXPIRED_TOKEN: &str = "ExpiredToken";
/// Credentials are renewed this long before they expire.
const MARGIN: Duration = Duration::from_secs(120);

pub struct Signer {
    pub region: String,
    service: String,
    provider: SharedCredentialsProvider,
    cached: Mutex<Option<Credentials>>,
}

impl Signer {
    pub async fn new(access: &Access, service: &str) -> Result<Self> {
        let (region, provider) = store::identity(access).await?;
        Ok(Self {
            region,
            service: service.to_owned(),
            provider: provider.ok_or_else(|| no_credentials("there is no provider"))?,
            cached: Mutex::default(),
        })
    }

    pub async fn sign(&self, request: &mut Request) -> Attempt<()> {
        let credentials = self.credentials().await?;
        self.add_signature(credentials, request).map_err(|error| {
            permanent(Error::config(format!(
                "A request to the catalog cannot be signed: {error}."
            )))
        })
    }

    /// Has the next request fetch its credentials afresh.
    pub async fn forget(&self) {
        if let Some(credentials) = &mut *self.cached.lock().await {
            *credentials.expiry_mut() = Some(SystemTime::UNIX_EPOCH);
        }
    }

    async fn credentials(&self) -> Attempt<Credentials> {
        let mut cached = self.cached.lock().await;
        let is_fresh = |known: &&Credentials| {
            known
                .expiry()
                .is_none_or(|expiry| SystemTime::now() + MARGIN < expiry)
        };
        if let Some(credentials) = cached.as_ref().filter(is_fresh) {
            return Ok(credentials.clone());
        }
        match self.provider.provide_credentials().await {
            Ok(credentials) => Ok(cached.insert(credentials).clone()),
            Err(error) => {
                let reason = std::error::Error::source(&error)
                    .map_or_else(|| error.to_string(), ToString::to_string);
                // A provider that has worked before is probably only down.
                let kind = match cached.is_some() {
                    true => StoreErrorKind::Retryable,
                    false => StoreErrorKind::Permanent,
                };
                Err(StoreError::new(kind, no_credentials(&reason)))
            }
        }
    }

    fn add_signature(
        &self,
        credentials: Credentials,
        request: &mut Request,
    ) -> Result<(), Box<dyn std::error::Error>> {
        let mut settings = SigningSettings::default();
        settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
        let identity = credentials.into();
        let parameters = SigningParams::builder()
            .identity(&identity)
            .region(&self.region)
            .name(&self.service)
            .time(SystemTime::now())
            .settings(settings)
            .build()?;
        let headers = request
            .headers()
            .iter()
            .filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
        let body = SignableBody::Bytes(request.body());
        let signable = SignableRequest::new(
            request.method().as_str(),
            request.uri().to_string(),
            headers,
            body,
        )?;
        let (instructions, _) = sign(signable, &parameters.into())?.into_parts();
        instructions.apply_to_request_http1x(request);
        Ok(())
    }
}

fn no_credentials(reason: &str) -> Error {
    Error::config(format!(
        "There are no AWS credentials for the catalog: {}. Set access_key_id and \
         secret_access_key, or give the environment some.",
        quoted(reason)
    ))
}
