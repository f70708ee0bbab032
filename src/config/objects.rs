//! The settings that apply to every object written: encryption, storage class, ACL and tags.

use base64::prelude::{BASE64_STANDARD, Engine};
use secrecy::SecretString;
use serde_json::Value;

use super::access::{Endpoint, NO_EFFECT_ON_FOLDER};
use super::section::Section;
use crate::error::Result;
use crate::telemetry::hide_secret;

const MAX_TAGS: usize = 10;
const CUSTOMER_KEY: &str = "sse_customer_key";

#[derive(Debug, Clone, Default)]
pub struct ObjectOptions {
    pub encryption: Option<String>,
    pub kms_key_id: Option<String>,
    /// For SSE-C: 32 bytes in base64. If it is set, `encryption` is not.
    pub customer_key: Option<SecretString>,
    pub storage_class: Option<String>,
    pub canned_acl: Option<String>,
    pub tags: Vec<(String, String)>,
}

impl ObjectOptions {
    pub(super) fn parse(root: &Section, endpoint: &Endpoint) -> Result<Self> {
        let mut options = Self {
            kms_key_id: root.text("sse_kms_key_id")?,
            customer_key: parse_customer_key(root, endpoint)?,
            encryption: optional_choice(root, "server_side_encryption")?,
            storage_class: root
                .text("storage_class")?
                .map(|class| class.to_ascii_uppercase()),
            canned_acl: optional_choice(root, "canned_acl")?,
            tags: parse_tags(root)?,
        };
        if matches!(endpoint, Endpoint::Folder(_)) {
            options.warn_of_no_effect(root);
        }
        if options.customer_key.is_some() {
            if options.kms_key_id.is_some() || options.encryption.as_deref() == Some("aws:kms") {
                return Err(root.invalid(
                    CUSTOMER_KEY,
                    "cannot be combined with KMS. Unset it, or else sse_kms_key_id and \
                     server_side_encryption",
                ));
            }
            // S3 refuses a request that asks for its own keys as well.
            options.encryption = None;
        }
        if options.kms_key_id.is_some() {
            if options.encryption.as_deref() == Some("AES256") {
                return Err(root.invalid(
                    "sse_kms_key_id",
                    "needs server_side_encryption to be aws:kms, not AES256",
                ));
            }
            options.encryption = Some("aws:kms".to_owned());
        }
        Ok(options)
    }

    fn warn_of_no_effect(&self, root: &Section) {
        let settings = [
            ("server_side_encryption", self.encryption.is_some()),
            ("sse_kms_key_id", self.kms_key_id.is_some()),
            (CUSTOMER_KEY, self.customer_key.is_some()),
            ("storage_class", self.storage_class.is_some()),
            ("canned_acl", self.canned_acl.is_some()),
            ("object_tags", !self.tags.is_empty()),
        ];
        for (key, is_set) in settings {
            if is_set {
                root.warn(key, NO_EFFECT_ON_FOLDER);
            }
        }
    }
}

/// Airbyte's form cannot select a blank choice, so `none` also unsets one.
fn optional_choice(root: &Section, key: &str) -> Result<Option<String>> {
    Ok(root.text(key)?.filter(|choice| choice != "none"))
}

fn parse_customer_key(root: &Section, endpoint: &Endpoint) -> Result<Option<SecretString>> {
    let Some(text) = root.text(CUSTOMER_KEY)? else {
        return Ok(None);
    };
    hide_secret(&text);
    if !BASE64_STANDARD
        .decode(&text)
        .is_ok_and(|key| key.len() == 32)
    {
        return Err(root.invalid(
            CUSTOMER_KEY,
            "must be 32 bytes in base64, as `openssl rand -base64 32` prints them",
        ));
    }
    if matches!(endpoint, Endpoint::Custom(url) if url.starts_with("http://")) {
        return Err(root.invalid(
            CUSTOMER_KEY,
            "would travel unencrypted with every request. Start s3_endpoint with https://",
        ));
    }
    Ok(Some(text.into()))
}

fn parse_tags(root: &Section) -> Result<Vec<(String, String)>> {
    let mut tags: Vec<(String, String)> = Vec::new();
    for entry in root.list("object_tags") {
        if entry.is_null() || entry == "" {
            continue;
        }
        let Some((key, value)) = split_tag(entry) else {
            let rule = "each must be key=value, with a key of 1 to 128 characters and a value of \
                        at most 256";
            return Err(root.invalid("object_tags", format!("holds {entry}, but {rule}")));
        };
        if tags.iter().any(|(known, _)| known == key) {
            return Err(root.invalid(
                "object_tags",
                format!("has the key {key:?} twice. Keep one"),
            ));
        }
        tags.push((key.to_owned(), value.to_owned()));
    }
    if tags.len() > MAX_TAGS {
        return Err(root.invalid(
            "object_tags",
            format!("has {} tags, but S3 allows {MAX_TAGS}", tags.len()),
        ));
    }
    Ok(tags)
}

/// Splits `key=value`, if both have lengths that S3 allows.
fn split_tag(entry: &Value) -> Option<(&str, &str)> {
    let (key, value) = entry.as_str()?.split_once('=')?;
    let (key, value) = (key.trim(), value.trim());
    let fits = (1..=128).contains(&key.chars().count()) && value.chars().count() <= 256;
    fits.then_some((key, value))
}
