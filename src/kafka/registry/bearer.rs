//! Gets the registry's OAuth tokens when they are needed.

use std::sync::Mutex;

use jiff::Timestamp;
use secrecy::SecretString;

use super::error::FetchError;
use super::http::{Http, system_roots};
use crate::kafka::client::grant;
use crate::kafka::settings::{OAuthClient, RegistrySettings};
use crate::sync::lock;
use crate::telemetry::{hide_token, on_one_line};

pub struct Bearer {
    client: OAuthClient,
    http: Http,
    converter: String,
    /// The latest token, and when to replace it.
    cached: Mutex<Option<(SecretString, Timestamp)>>,
}

impl Bearer {
    pub fn new(client: &OAuthClient, settings: &RegistrySettings) -> Self {
        // A registry with a private authority often has a public identity provider.
        let roots = [system_roots(), settings.trust.roots.clone()].concat();
        Self {
            client: client.clone(),
            http: Http::new(settings, &roots),
            converter: settings.converter.clone(),
            cached: Mutex::default(),
        }
    }

    pub fn token(&self) -> Result<SecretString, FetchError> {
        if let Some((token, renew_at)) = &*lock(&self.cached)
            && Timestamp::now() < *renew_at
        {
            return Ok(token.clone());
        }
        let issued = self.issue()?;
        *lock(&self.cached) = Some(issued.clone());
        Ok(issued.0)
    }

    /// Makes the next call of [`Bearer::token`] ask for a new one.
    pub fn forget(&self) {
        *lock(&self.cached) = None;
    }

    fn issue(&self) -> Result<(SecretString, Timestamp), FetchError> {
        let server = format!("The registry's token endpoint {}", self.client.url);
        let reply = self.http.send(&server, grant::request(&self.client))?;
        let token = grant::read_answer(&self.client, reply.status, &reply.body);
        let token = token.map_err(|reason| {
            let fact = format!("{server} gave no token: {}.", on_one_line(&reason));
            if reply.is_outage() || reply.status < 300 {
                return FetchError::outage(fact);
            }
            let converter = &self.converter;
            FetchError::refused(format!(
                "{fact} Check the {converter}.bearer.auth.* settings."
            ))
        })?;
        hide_token(&token.value);
        let now = Timestamp::now();
        let half_life = token.expires_at.duration_since(now) / 2;
        Ok((
            token.value.into(),
            now.checked_add(half_life).unwrap_or(now),
        ))
    }
}
