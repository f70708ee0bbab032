//! An HTTP proxy for S3 and STS, in place of the proxy variables.

use percent_encoding::percent_decode_str;
use secrecy::SecretString;

use crate::error::{Error, Result};
use crate::telemetry::hide_secret;

#[derive(Debug, Clone)]
pub struct Proxy {
    /// It has no user or password in it.
    pub url: String,
    pub user: Option<String>,
    pub password: Option<SecretString>,
}

impl Proxy {
    /// `user` and `password` win over those in `url`. `setting` names the URL in an error.
    pub fn new(
        setting: &str,
        url: &str,
        user: Option<String>,
        password: Option<String>,
    ) -> Result<Self> {
        let (scheme, rest) = url.split_once("://").unwrap_or(("http", url));
        let (user_info, address) = rest.rsplit_once('@').unwrap_or(("", rest));
        let (url_user, url_password) = user_info.split_once(':').unwrap_or((user_info, ""));
        let decoded = |text: &str| {
            let text = percent_decode_str(text).decode_utf8_lossy().into_owned();
            Some(text).filter(|text| !text.is_empty())
        };
        let password = password.or(decoded(url_password));
        hide_secret(password.as_deref().unwrap_or_default());
        let (scheme, address) = (scheme.to_ascii_lowercase(), address.trim_end_matches('/'));
        let has_host =
            (address.parse::<http::uri::Authority>()).is_ok_and(|it| !it.host().is_empty());
        if !matches!(scheme.as_str(), "http" | "https") || !has_host {
            // The value is not shown, since it may hold a password.
            return Err(Error::config(format!(
                "The setting {setting} must be an address like http://proxy:3128."
            )));
        }
        Ok(Self {
            url: format!("{scheme}://{address}"),
            user: user.or(decoded(url_user)),
            password: password.map(SecretString::from),
        })
    }
}
