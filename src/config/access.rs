//! Where the bucket is, who writes to it, and what every object is given.

use std::path::PathBuf;

use percent_encoding::percent_decode_str;
use secrecy::SecretString;

use super::Environment;
use super::section::Section;
use crate::error::Result;

/// Airbyte's form cannot select a blank choice, so this word unsets one.
const NONE: &str = "none";
const CANNED_ACLS: [&str; 8] = [
    NONE,
    "private",
    "public-read",
    "public-read-write",
    "authenticated-read",
    "aws-exec-read",
    "bucket-owner-read",
    "bucket-owner-full-control",
];

const NO_EFFECT_ON_FOLDER: &str = "has no effect on a file:// endpoint";

/// The SDK reads these itself.
const SECRET_VARIABLES: [&str; 4] = [
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN",
];

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Endpoint {
    Aws,
    Custom(String),
    Folder(PathBuf),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Addressing {
    Path,
    VirtualHosted,
}

#[derive(Debug, Clone)]
pub struct Keys {
    pub id: SecretString,
    pub secret: SecretString,
    pub session_token: Option<SecretString>,
}

#[derive(Debug, Clone)]
pub struct Access {
    pub bucket: String,
    pub region: Option<String>,
    pub endpoint: Endpoint,
    pub addressing: Addressing,
    pub keys: Option<Keys>,
    pub role_arn: Option<String>,
    pub role_external_id: Option<SecretString>,
    pub ca_certificate: Option<String>,
    pub requester_pays: bool,
}

#[derive(Debug, Clone, Default)]
pub struct ObjectOptions {
    pub encryption: Option<&'static str>,
    pub kms_key_id: Option<String>,
    pub storage_class: Option<String>,
    pub canned_acl: Option<&'static str>,
    pub tags: Vec<(String, String)>,
}

impl Access {
    pub(super) fn parse(root: &Section, environment: &Environment) -> Result<Self> {
        let endpoint = Endpoint::parse(root)?;
        let region = root.text("s3_bucket_region")?;
        if region.as_ref().is_some_and(|region| {
            !region
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
        }) {
            return Err(root.invalid(
                "s3_bucket_region",
                "must be a region's code, such as us-east-1 or auto",
            ));
        }
        let styles = [
            ("auto", None),
            ("path_style", Some(Addressing::Path)),
            ("virtual_hosted_style", Some(Addressing::VirtualHosted)),
        ];
        let auto = if endpoint == Endpoint::Aws {
            Addressing::VirtualHosted
        } else {
            Addressing::Path
        };
        let role_arn = root.text("role_arn")?;
        let external_id = root.text("role_external_id")?;
        if role_arn.is_none() && external_id.is_some() {
            root.warn("role_external_id", "has no effect without role_arn");
        }
        let requester_pays = root.flag("requester_pays")?.unwrap_or(false);
        if requester_pays && matches!(endpoint, Endpoint::Folder(_)) {
            root.warn("requester_pays", NO_EFFECT_ON_FOLDER);
        }
        Ok(Self {
            requester_pays,
            addressing: root
                .choice("s3_addressing_style", &styles)?
                .flatten()
                .unwrap_or(auto),
            keys: Keys::parse(root)?,
            role_external_id: external_id
                .or(environment.role_external_id.clone())
                .map(SecretString::from),
            ca_certificate: root.text("ca_certificate")?,
            bucket: parse_bucket(root)?,
            role_arn,
            region,
            endpoint,
        })
    }

    /// Everything that must never be printed.
    pub fn secrets(&self) -> Vec<SecretString> {
        let keys = self.keys.iter().flat_map(|keys| {
            [
                Some(&keys.id),
                Some(&keys.secret),
                keys.session_token.as_ref(),
            ]
        });
        let inherited = SECRET_VARIABLES
            .iter()
            .filter_map(|name| std::env::var(name).ok())
            .map(SecretString::from);
        keys.chain([self.role_external_id.as_ref()])
            .flatten()
            .cloned()
            .chain(inherited)
            .collect()
    }
}

fn parse_bucket(root: &Section) -> Result<String> {
    let bucket = root.required_text("s3_bucket_name")?;
    if !bucket.starts_with("arn:") && (bucket.contains(['/', '\\', ' ']) || bucket.starts_with('.'))
    {
        let problem = format!(
            "is {bucket:?}, but must be the bare name, such as my-bucket. A folder goes in s3_bucket_path"
        );
        return Err(root.invalid("s3_bucket_name", problem));
    }
    Ok(bucket)
}

impl Keys {
    fn parse(root: &Section) -> Result<Option<Self>> {
        let secret = |key| match root.text(key)? {
            // The SDK's signer panics on what cannot go in a header.
            Some(text) if text.contains(char::is_control) => Err(root.invalid(
                key,
                "has a line break or another control character in it. Paste it as one line",
            )),
            text => Ok(text.map(SecretString::from)),
        };
        let both = "Set both access_key_id and secret_access_key, or neither to use the environment's credentials";
        match (
            secret("access_key_id")?,
            secret("secret_access_key")?,
            secret("session_token")?,
        ) {
            (Some(id), Some(secret), session_token) => Ok(Some(Self {
                id,
                secret,
                session_token,
            })),
            (None, None, None) => Ok(None),
            (None, ..) => Err(root.invalid("access_key_id", format!("is missing. {both}"))),
            (Some(_), None, _) => {
                Err(root.invalid("secret_access_key", format!("is missing. {both}")))
            }
        }
    }
}

impl Endpoint {
    /// What a URL of the bucket leaves unsaid, to follow one in a message.
    pub fn describe(&self) -> String {
        match self {
            Endpoint::Aws => " on AWS".to_owned(),
            Endpoint::Custom(url) => format!(" at {url}"),
            Endpoint::Folder(_) => String::new(),
        }
    }

    fn parse(root: &Section) -> Result<Self> {
        let Some(text) = root.text("s3_endpoint")? else {
            return Ok(Endpoint::Aws);
        };
        let (scheme, rest) = text.split_once("://").unwrap_or(("https", &text));
        let scheme = scheme.to_ascii_lowercase();
        if scheme == "file" && !rest.is_empty() {
            return Ok(Endpoint::Folder(
                percent_decode_str(rest).decode_utf8_lossy().as_ref().into(),
            ));
        }
        let url = format!("{scheme}://{}", rest.trim_end_matches('/'));
        let has_host = url.parse::<http::Uri>().is_ok_and(|uri| {
            uri.host().is_some_and(|host| !host.is_empty()) && uri.query().is_none()
        });
        if !matches!(scheme.as_str(), "http" | "https") || !has_host || rest.contains('@') {
            // The value is not shown, since it may hold a password.
            let forms = "must be like https://host:9000 (with no user or password in it) or file:///folder, or blank for AWS";
            return Err(root.invalid("s3_endpoint", forms));
        }
        Ok(Endpoint::Custom(url))
    }
}

impl ObjectOptions {
    pub(super) fn parse(root: &Section, endpoint: &Endpoint) -> Result<Self> {
        let kms_key_id = root.text("sse_kms_key_id")?;
        let encryption = root
            .word("server_side_encryption", &[NONE, "AES256", "aws:kms"])?
            .filter(|&word| word != NONE);
        if kms_key_id.is_some() && encryption == Some("AES256") {
            return Err(root.invalid(
                "sse_kms_key_id",
                "needs server_side_encryption to be aws:kms, not AES256",
            ));
        }
        let options = Self {
            encryption: encryption.or(kms_key_id.as_ref().map(|_| "aws:kms")),
            storage_class: root
                .text("storage_class")?
                .map(|class| class.to_ascii_uppercase()),
            canned_acl: root
                .word("canned_acl", &CANNED_ACLS)?
                .filter(|&word| word != NONE),
            tags: parse_tags(root)?,
            kms_key_id,
        };
        if matches!(endpoint, Endpoint::Folder(_)) {
            let settings = [
                ("server_side_encryption", encryption.is_some()),
                ("sse_kms_key_id", options.kms_key_id.is_some()),
                ("storage_class", options.storage_class.is_some()),
                ("canned_acl", options.canned_acl.is_some()),
                ("object_tags", !options.tags.is_empty()),
            ];
            for (key, _) in settings.into_iter().filter(|&(_, is_set)| is_set) {
                root.warn(key, NO_EFFECT_ON_FOLDER);
            }
        }
        Ok(options)
    }
}

fn parse_tags(root: &Section) -> Result<Vec<(String, String)>> {
    const MAX_TAGS: usize = 10;
    let mut tags: Vec<(String, String)> = Vec::new();
    for entry in root
        .list("object_tags")?
        .iter()
        .filter(|entry| !entry.is_null() && *entry != "")
    {
        let pair = entry
            .as_str()
            .and_then(|text| text.split_once('='))
            .map(|(key, value)| (key.trim(), value.trim()));
        match pair.filter(|(key, value)| {
            (1..=128).contains(&key.chars().count()) && value.chars().count() <= 256
        }) {
            Some((key, _)) if tags.iter().any(|(known, _)| known == key) => {
                return Err(root.invalid(
                    "object_tags",
                    format!("has the key {key:?} twice. Keep one"),
                ));
            }
            Some((key, value)) => tags.push((key.to_owned(), value.to_owned())),
            None => {
                let rule = "each must be key=value, with a key of 1 to 128 characters and a value of at most 256";
                return Err(root.invalid("object_tags", format!("holds {entry}, but {rule}")));
            }
        }
    }
    if tags.len() > MAX_TAGS {
        return Err(root.invalid(
            "object_tags",
            format!("has {} tags, but S3 allows {MAX_TAGS}", tags.len()),
        ));
    }
    Ok(tags)
}
