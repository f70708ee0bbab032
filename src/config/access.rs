//! Where the bucket is, and the credentials that write to it.

use std::path::PathBuf;

use percent_encoding::percent_decode_str;
use secrecy::SecretString;

use super::environment::Environment;
use super::proxy::Proxy;
use super::section::Section;
use crate::error::Result;

pub(super) const NO_EFFECT_ON_FOLDER: &str = "has no effect on a file:// endpoint";

/// The SDK reads these variables itself, and their values must not be printed either.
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
    /// Only Confluent's settings can set this.
    pub role_session_name: Option<String>,
    /// Only Confluent's settings can set this.
    pub proxy: Option<Proxy>,
    pub ca_certificate: Option<String>,
    pub requester_pays: bool,
}

impl Access {
    pub(super) fn parse(root: &Section, environment: &Environment) -> Result<Self> {
        let endpoint = Endpoint::parse(root)?;
        let region = root.text("s3_bucket_region")?;
        if region
            .as_deref()
            .is_some_and(|region| !is_region_code(region))
        {
            return Err(root.invalid(
                "s3_bucket_region",
                "must be a region's code, such as us-east-1 or auto",
            ));
        }
        let addressing = match root.text("s3_addressing_style")?.as_deref() {
            Some("path_style") => Addressing::Path,
            Some("virtual_hosted_style") => Addressing::VirtualHosted,
            _ if endpoint == Endpoint::Aws => Addressing::VirtualHosted,
            _ => Addressing::Path,
        };
        let role_arn = root.text("role_arn")?;
        let external_id = root.text("role_external_id")?;
        if role_arn.is_none() && external_id.is_some() {
            root.warn("role_external_id", "has no effect without role_arn");
        }
        let requester_pays = root.get("requester_pays")?.unwrap_or(false);
        if requester_pays && matches!(endpoint, Endpoint::Folder(_)) {
            root.warn("requester_pays", NO_EFFECT_ON_FOLDER);
        }
        Ok(Self {
            requester_pays,
            addressing,
            keys: Keys::parse(root)?,
            role_external_id: external_id
                .or(environment.role_external_id.clone())
                .map(SecretString::from),
            role_session_name: None,
            proxy: None,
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

fn is_region_code(text: &str) -> bool {
    text.bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

fn parse_bucket(root: &Section) -> Result<String> {
    let bucket = root.required_text("s3_bucket_name")?;
    if !bucket.starts_with("arn:") && (bucket.contains(['/', '\\', ' ']) || bucket.starts_with('.'))
    {
        let reason = format!(
            "is {bucket:?}, but must be the bare name, such as my-bucket. A folder goes in \
             s3_bucket_path"
        );
        return Err(root.invalid("s3_bucket_name", reason));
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
        let both = "Set both access_key_id and secret_access_key, or neither to use the \
                    environment's credentials";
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
    /// Names the endpoint, for a message to put after the bucket's URL.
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
            return Ok(Self::parse_folder(root, rest));
        }
        let url = format!("{scheme}://{}", rest.trim_end_matches('/'));
        if !matches!(scheme.as_str(), "http" | "https") || !names_a_server(&url) {
            // The value is not shown, since it may hold a password.
            let forms = "must be like https://host:9000 (with no user or password in it) or \
                 file:///folder, or blank for AWS";
            return Err(root.invalid("s3_endpoint", forms));
        }
        Ok(Endpoint::Custom(url))
    }

    /// `encoded` is what follows `file://`.
    fn parse_folder(root: &Section, encoded: &str) -> Self {
        let folder = PathBuf::from(percent_decode_str(encoded).decode_utf8_lossy().as_ref());
        if let Some(first) = ["~", "localhost"]
            .iter()
            .find(|first| folder.starts_with(first))
        {
            let reason = format!(
                "is taken as a path inside a folder named {first}, in the working folder. For \
                 another place, give its whole path, as in file:///home/me/lake"
            );
            root.warn("s3_endpoint", reason);
        }
        Endpoint::Folder(folder)
    }
}

/// A path such as `./out` or `file:/out` parses as a URL too, once `https://` is put in front.
fn names_a_server(url: &str) -> bool {
    let Ok(uri) = url.parse::<http::Uri>() else {
        return false;
    };
    let authority = uri.authority().map_or("", http::uri::Authority::as_str);
    let is_scheme = ["file:", "http:", "https:", "s3:"].contains(&authority);
    let is_path = is_scheme || authority.starts_with(['.', '~']);
    let has_host = uri.host().is_some_and(|host| !host.is_empty());
    has_host && !is_path && uri.query().is_none() && !url.contains('@')
}
