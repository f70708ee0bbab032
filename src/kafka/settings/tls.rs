//! Turns Java's trust and key stores into the PEM that librdkafka takes.

use std::collections::BTreeMap;

use openssl::error::ErrorStack;
use openssl::pkcs12::{ParsedPkcs12_2, Pkcs12};
use openssl::x509::X509;

use super::flat::{Flat, invalid};
use crate::error::Result;
use crate::telemetry::hide_secret;

/// The first bytes of a JKS and of a JCEKS store.
const JAVA_MAGIC: [[u8; 4]; 2] = [[0xfe, 0xed, 0xfe, 0xed], [0xce; 4]];

enum Store {
    Pem(String),
    Pkcs12(ParsedPkcs12_2),
}

pub fn translate(given: &mut Flat, properties: &mut BTreeMap<String, String>) -> Result<()> {
    let mut set = |key: &str, value: String| properties.insert(key.to_owned(), value);
    for (java, name) in [
        ("ssl.truststore.certificates", "ssl.ca.pem"),
        ("ssl.keystore.certificate.chain", "ssl.certificate.pem"),
        ("ssl.keystore.key", "ssl.key.pem"),
    ] {
        if let Some(text) = given.take(java)? {
            let pem = pem_blocks(&text, |_| true);
            set(
                name,
                pem.ok_or_else(|| invalid(java, "must hold PEM text, from -----BEGIN on"))?,
            );
        }
    }
    if let Some(store) = read_store(given, "ssl.truststore")? {
        set("ssl.ca.pem", store.certificates("ssl.truststore.location")?);
    }
    if let Some(store) = read_store(given, "ssl.keystore")? {
        set(
            "ssl.certificate.pem",
            store.certificates("ssl.keystore.location")?,
        );
        set("ssl.key.pem", store.key("ssl.keystore.location")?);
    }
    // Java turns the check of the broker's name off with an empty value.
    const IDENTIFICATION: &str = "ssl.endpoint.identification.algorithm";
    match given
        .take_raw(IDENTIFICATION)?
        .map(|name| name.to_ascii_lowercase())
        .as_deref()
    {
        None | Some("https") => {}
        Some("" | "none") => _ = set(IDENTIFICATION, "none".to_owned()),
        Some(other) => {
            return Err(invalid(
                IDENTIFICATION,
                format!("is {other:?}, but must be https, or empty"),
            ));
        }
    }
    Ok(())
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
