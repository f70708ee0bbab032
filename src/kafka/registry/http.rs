//! Sends one request, and tells a retryable failure from one that needs other settings.

use std::sync::Arc;

use rustls::AlertDescription;
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, AsSendBody};

use super::error::FetchError;
use crate::kafka::settings::{RegistrySettings, Trust};

const MAX_BODY: u64 = 16 << 20;

pub struct Http {
    agent: Agent,
    converter: String,
}

pub struct Reply {
    pub status: u16,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn is_outage(&self) -> bool {
        matches!(self.status, 408 | 429 | 500..)
    }
}

pub fn system_roots() -> Vec<Certificate<'static>> {
    let found = rustls_native_certs::load_native_certs().certs;
    let roots = found
        .iter()
        .map(|der| Certificate::from_der(der).to_owned());
    roots.collect()
}

impl Http {
    pub fn new(settings: &RegistrySettings, roots: &[Certificate<'static>]) -> Self {
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(Arc::new(Trust::provider()))
            .root_certs(RootCerts::new_with_certs(roots))
            .client_cert(settings.trust.identity.clone())
            .build();
        let config = Agent::config_builder()
            .tls_config(tls)
            .http_status_as_error(false)
            // A redirect could take the credentials to another host.
            .max_redirects(0)
            // The proxy variables are often meant for the store alone, and Java ignores them too.
            .proxy(settings.proxy.clone())
            .user_agent(concat!("destination-s3/", env!("CARGO_PKG_VERSION")))
            .timeout_connect(Some(settings.connect_timeout))
            .timeout_global(Some(settings.request_timeout))
            .build();
        Self {
            agent: config.new_agent(),
            converter: settings.converter.clone(),
        }
    }

    /// `server` names the other side at the start of a sentence.
    pub fn send(
        &self,
        server: &str,
        request: Result<http::Request<impl AsSendBody>, http::Error>,
    ) -> Result<Reply, FetchError> {
        let exchange = || {
            let mut response = self.agent.run(request?)?;
            let body = response.body_mut().with_config().limit(MAX_BODY);
            Ok(Reply {
                body: body.read_to_vec()?,
                status: response.status().as_u16(),
            })
        };
        exchange().map_err(|error: ureq::Error| {
            let reason = match &error {
                ureq::Error::Io(cause) => cause.to_string(),
                ureq::Error::Timeout(_) => "it did not answer in time".to_owned(),
                other => other.to_string(),
            };
            match self.remedy(&error) {
                Some(remedy) => {
                    FetchError::refused(format!("{server} cannot be used: {reason}. {remedy}."))
                }
                None => FetchError::outage(format!("{server} cannot be reached: {reason}.")),
            }
        })
    }

    /// `None` if waiting may be enough.
    fn remedy(&self, error: &ureq::Error) -> Option<String> {
        let converter = &self.converter;
        match error {
            ureq::Error::Rustls(error) => self.tls_remedy(error),
            ureq::Error::Io(error) => self.tls_remedy(error.get_ref()?.downcast_ref()?),
            ureq::Error::ConnectProxyFailed(reason) => {
                let is_denied = reason.contains("403") || reason.contains("407");
                is_denied.then(|| {
                    format!("The proxy of {converter}.proxy.host must allow CONNECT to it")
                })
            }
            ureq::Error::BodyExceedsLimit(_)
            | ureq::Error::BadUri(_)
            | ureq::Error::Http(_)
            | ureq::Error::Tls(_) => Some("Check its address".to_owned()),
            _ => None,
        }
    }

    fn tls_remedy(&self, error: &rustls::Error) -> Option<String> {
        let ssl = format!("{}.schema.registry.ssl", self.converter);
        match error {
            rustls::Error::InvalidCertificate(_) => Some(format!(
                "Its certificate must be valid for its address, and come from an authority in \
                 {ssl}.truststore.location or, without that, from one that the system trusts"
            )),
            rustls::Error::AlertReceived(AlertDescription::InternalError) => None,
            rustls::Error::AlertReceived(_) | rustls::Error::PeerIncompatible(_) => Some(format!(
                "It must speak TLS 1.2 or 1.3. If it wants a client certificate, put one that it \
                 trusts in {ssl}.keystore.location"
            )),
            rustls::Error::InvalidMessage(_) => {
                Some("If it does not speak TLS, start its address with http://".to_owned())
            }
            _ => None,
        }
    }
}
