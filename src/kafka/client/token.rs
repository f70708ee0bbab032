//! One OAUTHBEARER token.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::native::Handle;
use crate::error::{Error, Result};

/// For a token that does not say when it expires.
const ASSUMED_LIFE: SignedDuration = SignedDuration::from_mins(5);

pub struct Token {
    pub value: String,
    pub expires_at: Timestamp,
    pub extensions: Vec<(String, String)>,
}

impl Token {
    pub fn set_on(&self, client: Handle) -> Result<()> {
        let outcome = client.set_token(
            &self.value,
            self.expires_at.as_millisecond(),
            &self.extensions,
        );
        outcome.map_err(|reason| {
            Error::config(format!(
                "The token for Kafka cannot be used: {reason}. Check its issuer, and this \
                 machine's clock."
            ))
        })
    }

    /// A JWT's own expiry comes before the life that its issuer has stated.
    pub fn new(value: &str, life: Option<SignedDuration>) -> Self {
        let claimed = || {
            let claims = BASE64_URL_SAFE_NO_PAD
                .decode(value.split('.').nth(1)?)
                .ok()?;
            let seconds = serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_f64()?;
            Timestamp::from_second(seconds as i64).ok()
        };
        let stated = || {
            Timestamp::now()
                .checked_add(life.unwrap_or(ASSUMED_LIFE))
                .unwrap_or(Timestamp::MAX)
        };
        Self {
            value: value.to_owned(),
            expires_at: claimed().unwrap_or_else(stated),
            extensions: Vec::new(),
        }
    }
}
