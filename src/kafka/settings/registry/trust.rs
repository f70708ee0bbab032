//! The certificates for a Schema Registry. They are checked here, since the HTTP client skips a
//! bad root and panics on a bad key.

use openssl::pkey::PKey;
use rustls::RootCertStore;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use ureq::tls::{Certificate, ClientCert, PrivateKey};

use super::options::Options;
use crate::error::{Error, Result};
use crate::kafka::settings::flat::invalid;
use crate::kafka::settings::tls::Stores;
use crate::telemetry::hide_secret;

/// They pick among Java's own implementations of TLS.
const JAVA_ONLY: [&str; 5] = [
    "protocol",
    "provider",
    "keymanager.algorithm",
    "trustmanager.algorithm",
    "secure.random.implementation",
];

#[derive(Clone)]
pub struct Trust {
    /// If there are none, the system's are trusted.
    pub roots: Vec<Certificate<'static>>,
    pub identity: Option<ClientCert>,
}

impl Trust {
    pub(super) fn take(options: &mut Options, warnings: &mut Vec<String>) -> Result<Self> {
        let prefix = format!("{}.schema.registry.ssl", options.converter);
        let mut take = |name: &str| options.given.take(&format!("{prefix}.{name}"));
        if take("engine.factory.class")?.is_some() {
            return Err(invalid(
                &format!("{prefix}.engine.factory.class"),
                "names a Java class, which cannot run here. Give PEM or PKCS#12 stores instead",
            ));
        }
        for name in JAVA_ONLY {
            take(name)?;
        }
        for name in ["enabled.protocols", "cipher.suites"] {
            if take(name)?.is_some() {
                warnings.push(format!(
                    "The setting {prefix}.{name} is ignored. The registry is reached over TLS 1.2 \
                     or 1.3, with modern ciphers only."
                ));
            }
        }
        let password = take("key.password")?.unwrap_or_default();
        hide_secret(&password);
        let stores = Stores::take(&prefix, options.given)?;
        if !stores.checks_name {
            warnings.push(format!(
                "The setting {prefix}.endpoint.identification.algorithm is ignored. The \
                 registry's certificate must have the name that its address has."
            ));
        }
        let roots = stores.roots.map(|pem| roots(&prefix, &pem)).transpose()?;
        let identity = match (stores.chain, stores.key) {
            (Some(chain), Some(key)) => Some(identity(&prefix, &chain, &key, &password)?),
            (None, None) => None,
            _ => return Err(unusable(&prefix, "keystore", "a key and its certificate")),
        };
        Ok(Self {
            roots: roots.unwrap_or_default(),
            identity,
        })
    }

    #[allow(
        deprecated,
        reason = "the store's client uses ring too, and it needs no CMake"
    )]
    pub fn provider() -> CryptoProvider {
        rustls::crypto::ring::default_provider()
    }

    pub(super) fn is_set(&self) -> bool {
        !self.roots.is_empty() || self.identity.is_some()
    }
}

fn unusable(prefix: &str, store: &str, wanted: &str) -> Error {
    Error::config(format!(
        "The {prefix}.{store}.* settings cannot be used. They must give {wanted}."
    ))
}

fn certificates(pem: &str) -> Vec<CertificateDer<'static>> {
    let all = CertificateDer::pem_slice_iter(pem.as_bytes());
    all.filter_map(Result::ok).collect()
}

fn for_client(certificates: &[CertificateDer]) -> Vec<Certificate<'static>> {
    let convert = |der: &CertificateDer| Certificate::from_der(der).to_owned();
    certificates.iter().map(convert).collect()
}

fn roots(prefix: &str, pem: &str) -> Result<Vec<Certificate<'static>>> {
    let roots = certificates(pem);
    let (valid, _) = RootCertStore::empty().add_parsable_certificates(roots.iter().cloned());
    if valid == 0 {
        return Err(unusable(prefix, "truststore", "a valid certificate"));
    }
    Ok(for_client(&roots))
}

fn identity(prefix: &str, chain: &str, key: &str, password: &str) -> Result<ClientCert> {
    let key = Some(password)
        .filter(|password| !password.contains('\0'))
        .and_then(|text| {
            PKey::private_key_from_pem_passphrase(key.as_bytes(), text.as_bytes()).ok()
        })
        .and_then(|key| key.private_key_to_pem_pkcs8().ok())
        .ok_or_else(|| {
            let wanted = format!("a private key that {prefix}.key.password opens");
            unusable(prefix, "keystore", &wanted)
        })?;
    let chain = certificates(chain);
    let mismatch = |reason: String| {
        let wanted = format!("an X.509 version 3 certificate and its own key ({reason})");
        unusable(prefix, "keystore", &wanted)
    };
    // A PEM error is not shown, since it may quote the key.
    let (der, key) = PrivateKeyDer::from_pem_slice(&key)
        .ok()
        .zip(PrivateKey::from_pem(&key).ok())
        .ok_or_else(|| mismatch("the key cannot be read".to_owned()))?;
    CertifiedKey::from_der(chain.clone(), der, &Trust::provider())
        .map_err(|error| mismatch(error.to_string()))?;
    Ok(ClientCert::new_with_certs(&for_client(&chain), key))
}
