//! Turns Java's trust and key stores into PEM, for librdkafka and the registry's client.

use std::collections::BTreeMap;

use openssl::error::ErrorStack;
use openssl::pkcs12::{ParsedPkcs12_2, Pkcs12};
use openssl::x509::X509;

use super::flat::{Flat, invalid};
use crate::error::Result;
use crate::telemetry::hide_secret;

/// The first bytes of a JKS and of a JCEKS store.
const JAVA_MAGIC: [[u8; 4]; 2] = [[0xfe, 0xed, 0xfe, 0xed], [0xce; 4]];
const CIPHERS: &str = "ssl.cipher.suites";

enum Store {
    Pem(String),
    Pkcs12(ParsedPkcs12_2),
}

/// What Java's `ssl.*` settings hold, as PEM.
pub struct Stores {
    pub roots: Option<String>,
    pub chain: Option<String>,
    pub key: Option<String>,
    pub checks_name: bool,
}

pub fn translate(
    given: &mut Flat,
    properties: &mut BTreeMap<String, String>,
    warnings: &mut Vec<String>,
) -> Result<()> {
    let stores = Stores::take("ssl", given)?;
    let identification = (!stores.checks_name).then(|| "none".to_owned());
    for (name, value) in [
        ("ssl.ca.pem", stores.roots),
        ("ssl.certificate.pem", stores.chain),
        ("ssl.key.pem", stores.key),
        ("ssl.endpoint.identification.algorithm", identification),
        (CIPHERS, take_ciphers(given, warnings)?),
    ] {
        properties.extend(value.map(|value| (name.to_owned(), value)));
    }
    Ok(())
}

/// librdkafka limits only the ciphers of TLS 1.2, and fails if the list has none of those.
fn take_ciphers(given: &mut Flat, warnings: &mut Vec<String>) -> Result<Option<String>> {
    let is_of_tls_1_3 = |name: &str| {
        let name = name.trim();
        name.starts_with("TLS_AES_") || name.starts_with("TLS_CHACHA20_")
    };
    match given.take(CIPHERS)? {
        Some(list) if list.split(',').all(is_of_tls_1_3) => {
            warnings.push(format!(
                "The consumer's setting {CIPHERS} is ignored, since it names only ciphers of TLS \
                 1.3, which cannot be chosen here. The brokers choose the version and the cipher."
            ));
            Ok(None)
        }
        other => Ok(other),
    }
}

impl Stores {
    /// `prefix` is the start of the settings' names, up to and with `ssl`.
    pub fn take(prefix: &str, given: &mut Flat) -> Result<Self> {
        let mut inline = |name: &str| {
            let key = format!("{prefix}.{name}");
            let blocks = |text: String| {
                pem_blocks(&text, |_| true)
                    .ok_or_else(|| invalid(&key, "must hold PEM text, from -----BEGIN on"))
            };
            given.take(&key)?.map(blocks).transpose()
        };
        let mut roots = inline("truststore.certificates")?;
        let mut chain = inline("keystore.certificate.chain")?;
        let mut key = inline("keystore.key")?;
        if let Some(store) = read_store(given, &format!("{prefix}.truststore"))? {
            roots = Some(store.certificates(&format!("{prefix}.truststore.location"))?);
        }
        if let Some(store) = read_store(given, &format!("{prefix}.keystore"))? {
            let location = format!("{prefix}.keystore.location");
            chain = Some(store.certificates(&location)?);
            key = Some(store.key(&location)?);
        }
        Ok(Self {
            roots,
            chain,
            key,
            checks_name: checks_name(prefix, given)?,
        })
    }
}

/// Java turns the check of the server's name off with an empty value.
fn checks_name(prefix: &str, given: &mut Flat) -> Result<bool> {
    let key = format!("{prefix}.endpoint.identification.algorithm");
    let algorithm = given.take_raw(&key)?.map(|name| name.to_ascii_lowercase());
    match algorithm.as_deref() {
        None | Some("https") => Ok(true),
        Some("" | "none") => Ok(false),
        Some(other) => Err(invalid(
            &key,
            format!("is {other:?}, but must be https, or empty"),
        )),
    }
}

/// The file itself tells its kind, as it does to Java.
fn read_store(given: &mut Flat, prefix: &str) -> Result<Option<Store>> {
    let (key, password_key) = (format!("{prefix}.location"), format!("{prefix}.password"));
    given.take(&format!("{prefix}.type"))?;
    let password = given.take(&password_key)?.unwrap_or_default();
    hide_secret(&password);
    let Some(path) = given.take(&key)? else {
        return Ok(None);
    };
    let bytes = std::fs::read(&path).map_err(|error| {
        invalid(
            &key,
            format!("names {path}, which cannot be read: {error}. Check the path"),
        )
    })?;
    if JAVA_MAGIC.iter().any(|magic| bytes.starts_with(magic)) {
        return Err(invalid(
            &key,
            format!(
                "names a JKS store, which only Java reads. Convert it with `keytool \
                 -importkeystore -srckeystore {path} -destkeystore store.p12 -deststoretype \
                 PKCS12`, and name the new file"
            ),
        ));
    }
    if let Ok(archive) = Pkcs12::from_der(&bytes) {
        let parsed = archive.parse2(&password).map_err(|error| {
            invalid(&key, format!(
                "names {path}, which cannot be opened: {}. Check {password_key}; a store with old \
                 ciphers must be exported again",
                reason(&error)
            ))
        })?;
        return Ok(Some(Store::Pkcs12(parsed)));
    }
    Ok(Some(Store::Pem(
        String::from_utf8_lossy(&bytes).into_owned(),
    )))
}

fn reason(error: &ErrorStack) -> &str {
    let first = error.errors().first().and_then(|error| error.reason());
    first.unwrap_or("unknown error")
}

impl Store {
    fn certificates(&self, key: &str) -> Result<String> {
        let pem = match self {
            Self::Pem(text) => pem_blocks(text, |label| label == "CERTIFICATE"),
            Self::Pkcs12(parsed) => {
                let chain = parsed.ca.iter().flatten().map(ToOwned::to_owned);
                let all = parsed.cert.clone().into_iter().chain(chain);
                let pems: Result<Vec<_>, _> =
                    all.map(|certificate: X509| certificate.to_pem()).collect();
                pems.ok()
                    .and_then(|pems| String::from_utf8(pems.concat()).ok())
            }
        };
        let pem = pem.filter(|pem| !pem.is_empty());
        pem.ok_or_else(|| {
            invalid(
                key,
                "names a file with no certificate. It must be PEM or PKCS#12",
            )
        })
    }

    fn key(&self, key: &str) -> Result<String> {
        let pem = match self {
            Self::Pem(text) => pem_blocks(text, |label| label.ends_with("PRIVATE KEY")),
            Self::Pkcs12(parsed) => {
                let pem = parsed
                    .pkey
                    .as_ref()
                    .and_then(|key| key.private_key_to_pem_pkcs8().ok());
                pem.and_then(|pem| String::from_utf8(pem).ok())
            }
        };
        pem.ok_or_else(|| {
            invalid(
                key,
                "names a file with no private key. It must hold the key and its certificate",
            )
        })
    }
}

/// The blocks whose label is wanted, with the line breaks that a properties file loses.
fn pem_blocks(text: &str, is_wanted: impl Fn(&str) -> bool) -> Option<String> {
    let text = text.replace("\\n", "\n");
    let block = |block: &str| {
        let (label, rest) = block
            .split_once("-----")
            .filter(|(label, _)| is_wanted(label))?;
        let (body, _) = rest.split_once("-----END")?;
        // An old encrypted key has header lines, which must stay as they are.
        let body = if body.contains(':') {
            body.trim().to_owned()
        } else {
            body.split_whitespace().collect::<Vec<_>>().join("\n")
        };
        Some(format!(
            "-----BEGIN {label}-----\n{body}\n-----END {label}-----\n"
        ))
    };
    let blocks: String = text
        .split("-----BEGIN ")
        .skip(1)
        .filter_map(block)
        .collect();
    Some(blocks).filter(|blocks| !blocks.is_empty())
}
