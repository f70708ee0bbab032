//! Builds the SDK's client: HTTP, region and credentials.

use std::error::Error as StdError;
use std::time::Duration;

use aws_config::environment::EnvironmentVariableRegionProvider;
use aws_config::meta::region::RegionProviderChain;
use aws_config::profile::ProfileFileRegionProvider;
use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_credential_types::Credentials;
use aws_sdk_s3::config::endpoint::{DefaultResolver, Params, ResolveEndpoint};
use aws_sdk_s3::config::interceptors::BeforeTransmitInterceptorContextMut;
use aws_sdk_s3::config::{
    ConfigBag, Intercept, RequestChecksumCalculation, ResponseChecksumValidation,
    RuntimeComponents, SharedCredentialsProvider, SharedHttpClient, StalledStreamProtectionConfig,
};
use aws_sdk_s3::error::BoxError;
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_http_client::{Connector, ConnectorBuilder, tls};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use secrecy::ExposeSecret;

use super::minio::PaddedCompletion;
use super::role::AssumedRole;
use crate::config::{Access, Addressing, Endpoint};
use crate::error::{Error, Result};

/// S3 closes a connection that has been idle for about 20 seconds.
const IDLE_TIMEOUT: Duration = Duration::from_secs(15);
/// The SDK allows twice this for fetching credentials, which must cover STS's own retries.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// An instance's or a container's credentials come from these, which no proxy can reach.
const LINK_LOCAL: &str = "169.254.0.0/16,fd00:ec2::/32";

/// The region and the credentials that the bucket's requests are signed with.
pub async fn identity(access: &Access) -> Result<(String, Option<SharedCredentialsProvider>)> {
    let shared = load_shared(access).await?;
    let region = shared.region().map(ToString::to_string);
    Ok((region.unwrap_or_default(), credentials(access, &shared)))
}

fn credentials(access: &Access, shared: &SdkConfig) -> Option<SharedCredentialsProvider> {
    match &access.role_arn {
        Some(role) => Some(SharedCredentialsProvider::new(AssumedRole::new(
            role, access, shared,
        ))),
        None => shared.credentials_provider(),
    }
}

async fn load_shared(access: &Access) -> Result<SdkConfig> {
    // The instance's region is not asked for: off EC2 that costs a time-out on every start.
    let region = RegionProviderChain::first_try(access.region.clone().map(Region::new))
        .or_else(EnvironmentVariableRegionProvider::new())
        .or_else(ProfileFileRegionProvider::new())
        .or_else("us-east-1");
    let mut loader = aws_config::defaults(BehaviorVersion::latest())
        .region(region)
        .http_client(http_client(access)?);
    if let Some(keys) = &access.keys {
        let token = keys
            .session_token
            .as_ref()
            .map(|token| token.expose_secret().to_owned());
        loader = loader.credentials_provider(Credentials::new(
            keys.id.expose_secret(),
            keys.secret.expose_secret(),
            token,
            None,
            "config",
        ));
    }
    Ok(loader.load().await)
}

/// `given` stands in for the credentials that `access` names.
pub async fn build(
    access: &Access,
    given: Option<SharedCredentialsProvider>,
) -> Result<aws_sdk_s3::Client> {
    let shared = load_shared(access).await?;
    check_endpoint(access, &shared).await?;
    // Retries, time-outs and checksums are ours, so that they suit every store and follow the
    // settings.
    let mut config = aws_sdk_s3::config::Builder::from(&shared)
        .force_path_style(access.addressing == Addressing::Path)
        .retry_config(RetryConfig::disabled())
        .timeout_config(
            TimeoutConfig::disabled()
                .to_builder()
                .connect_timeout(CONNECT_TIMEOUT)
                .build(),
        )
        .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
        .request_checksum_calculation(RequestChecksumCalculation::WhenRequired)
        .response_checksum_validation(ResponseChecksumValidation::WhenRequired)
        .interceptor(PaddedCompletion::default());
    if let Endpoint::Custom(url) = &access.endpoint {
        // The SDK puts the bucket right after the endpoint's path, if it has one.
        config = config
            .endpoint_url(format!("{url}/"))
            .use_fips(false)
            .use_dual_stack(false);
    }
    if let Some(credentials) = given.or_else(|| credentials(access, &shared)) {
        config = config.credentials_provider(credentials);
    }
    if access.requester_pays {
        config = config.interceptor(RequesterPays);
    }
    Ok(aws_sdk_s3::Client::from_conf(config.build()))
}

/// Asks the SDK's endpoint rules now, so that a combination which they refuse does not wait for the
/// first file.
async fn check_endpoint(access: &Access, shared: &SdkConfig) -> Result<()> {
    let parameters = Params::builder()
        .bucket(&access.bucket)
        .set_region(shared.region().map(ToString::to_string))
        .force_path_style(access.addressing == Addressing::Path);
    let parameters = match &access.endpoint {
        Endpoint::Custom(url) => parameters.endpoint(format!("{url}/")),
        _ => parameters
            .set_endpoint(
                std::env::var("AWS_ENDPOINT_URL_S3")
                    .ok()
                    .or(shared.endpoint_url().map(str::to_owned)),
            )
            .set_use_fips(shared.use_fips())
            .set_use_dual_stack(shared.use_dual_stack()),
    };
    let refused = |error: BoxError| {
        let first: &dyn StdError = &*error;
        let causes: Vec<String> = std::iter::successors(Some(first), |&cause| cause.source())
            .map(ToString::to_string)
            .collect();
        Error::config(format!(
            "The AWS SDK has no address for the bucket {}: {}. Check s3_endpoint, s3_bucket_name, \
             s3_bucket_region and s3_addressing_style.",
            access.bucket,
            causes.join(": ").trim_end_matches('.')
        ))
        .caused_by(error)
    };
    let parameters = parameters.build().map_err(|error| refused(error.into()))?;
    DefaultResolver::new()
        .resolve_endpoint(&parameters)
        .await
        .map(drop)
        .map_err(refused)
}

/// Accepts the charges of a Requester Pays bucket, which refuses every request that does not.
#[derive(Debug)]
struct RequesterPays;

impl Intercept for RequesterPays {
    fn name(&self) -> &'static str {
        "RequesterPays"
    }

    fn modify_before_signing(
        &self,
        context: &mut BeforeTransmitInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        context
            .request_mut()
            .headers_mut()
            .insert("x-amz-request-payer", "requester");
        Ok(())
    }
}

/// One client for S3 and STS, so that both use the same proxy and trust the same roots.
pub fn http_client(access: &Access) -> Result<SharedHttpClient> {
    let (context, proxy) = (tls_context(access)?, proxy_config(access)?);
    Ok(
        aws_smithy_http_client::Builder::new().build_with_connector_fn(
            move |settings, components| {
                let mut builder = Connector::builder();
                builder
                    .set_connector_settings(settings.cloned())
                    .set_sleep_impl(components.and_then(|parts| parts.sleep_impl()));
                connector(builder, context.clone(), proxy.clone())
            },
        ),
    )
}

/// For requests to a server that is not AWS's, with the proxy variables and the store's roots.
pub fn http_connector(access: &Access) -> Result<Connector> {
    let context = tls_context(access)?;
    Ok(connector(
        Connector::builder(),
        context,
        ProxyConfig::from_env(),
    ))
}

fn proxy_config(access: &Access) -> Result<ProxyConfig> {
    let Some(proxy) = &access.proxy else {
        return Ok(ProxyConfig::from_env());
    };
    let config = ProxyConfig::all(&proxy.url).map_err(|error| {
        Error::config(format!("The proxy {} cannot be used: {error}.", proxy.url))
    })?;
    let password = proxy.password.as_ref().map(ExposeSecret::expose_secret);
    let config = match &proxy.user {
        Some(user) => config.with_basic_auth(user, password.unwrap_or_default()),
        None => config,
    };
    Ok(config.no_proxy(LINK_LOCAL))
}

fn connector(builder: ConnectorBuilder, context: tls::TlsContext, proxy: ProxyConfig) -> Connector {
    builder
        .proxy_config(proxy)
        .pool_idle_timeout(IDLE_TIMEOUT)
        .tls_provider(tls::Provider::Rustls(CryptoMode::Ring))
        .tls_context(context)
        .build()
}

fn tls_context(access: &Access) -> Result<tls::TlsContext> {
    let mut roots = tls::TrustStore::default();
    if let Some(pem) = &access.ca_certificate {
        roots.add_pem_certificate(checked_pem(pem)?);
    }
    let context = tls::TlsContext::builder().with_trust_store(roots).build();
    context.map_err(|error| {
        Error::system(format!("TLS could not be set up: {error}.")).caused_by(error)
    })
}

/// Restores line breaks that a form has flattened, and refuses what the SDK would panic on.
fn checked_pem(pasted: &str) -> Result<String> {
    let mut pem = pasted.replace("\\n", "\n");
    for marker in ["-----BEGIN CERTIFICATE-----", "-----END CERTIFICATE-----"] {
        pem = pem.replace(marker, &format!("\n{marker}\n"));
    }
    let mut roots = rustls::RootCertStore::empty();
    let invalid = || {
        Error::config(
            "The setting ca_certificate holds no valid certificate. Paste its PEM text, from \
             -----BEGIN CERTIFICATE----- on.",
        )
    };
    for entry in CertificateDer::pem_slice_iter(pem.as_bytes()) {
        // A PEM error is not kept as the cause, since it may quote a line of a pasted private key.
        let certificate = entry.map_err(|_| invalid())?;
        roots
            .add(certificate)
            .map_err(|error| invalid().caused_by(error))?;
    }
    if roots.is_empty() {
        return Err(invalid());
    }
    Ok(pem)
}
