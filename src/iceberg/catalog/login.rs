//! Proves to a REST catalog who is asking.

use std::time::{Duration, Instant};

use http::HeaderValue;
use http::header::AUTHORIZATION;
use secrecy::ExposeSecret;
use serde_json::Value;
use tokio::sync::Mutex;

use super::http::{Http, Request, permanent, quoted};
use super::signer::Signer;
use crate::config::{Access, Login, OAuthSettings};
use crate::error::{Error, Result};
use crate::store::Attempt;
use crate::telemetry::hide_token;

/// For a token whose server does not say how long it lasts.
const ASSUMED_LIFE: u64 = 3600;

pub enum Authorizer {
    None,
    Token(HeaderValue),
    /// With the last token, and when to renew it.
    OAuth(OAuthSettings, Mutex<Option<(HeaderValue, Instant)>>),
    SigV4(Signer),
}

fn bearer(token: &str) -> Result<HeaderValue> {
    let mut value = HeaderValue::try_from(format!("Bearer {token}")).map_err(|_| {
        Error::config("The catalog's token has a character that no header can hold.")
    })?;
    value.set_sensitive(true);
    Ok(value)
}

impl Authorizer {
    pub async fn new(login: &Login, access: &Access) -> Result<Self> {
        Ok(match login {
            Login::None => Self::None,
            Login::Token(token) => Self::Token(bearer(token.expose_secret())?),
            Login::OAuth(settings) => Self::OAuth(settings.clone(), Mutex::default()),
            Login::SigV4(service) => Self::SigV4(Signer::new(access, service).await?),
        })
    }

    pub async fn authorize(&self, http: &Http, request: &mut Request) -> Attempt<()> {
        let value = match self {
            Self::None => return Ok(()),
            Self::SigV4(signer) => return signer.sign(request).await,
            Self::Token(value) => value.clone(),
            Self::OAuth(settings, known) => {
                let mut known = known.lock().await;
                match known
                    .as_ref()
                    .filter(|(_, renewal)| Instant::now() < *renewal)
                {
                    Some((value, _)) => value.clone(),
                    None => known.insert(fetch_token(http, settings).await?).0.clone(),
                }
            }
        };
        request.headers_mut().insert(AUTHORIZATION, value);
        Ok(())
    }

    /// Forgets what the server has refused, and tells whether the next request may fare better.
    pub async fn renew(&self) -> bool {
        match self {
            Self::None | Self::Token(_) => return false,
            Self::OAuth(_, known) => *known.lock().await = None,
            Self::SigV4(signer) => signer.forget().await,
        }
        true
    }

    /// What to do about a refusal.
    pub fn remedy(&self) -> &'static str {
        match self {
            Self::None => "Set token, or client_id and client_secret, or sigv4_service",
            Self::Token(_) => "Check that token has not expired, and what it allows",
            Self::OAuth(..) => "Check scope, and what the client may do",
            Self::SigV4(_) => {
                "Check sigv4_service, s3_bucket_region, and what the credentials allow"
            }
        }
    }
}

async fn fetch_token(http: &Http, settings: &OAuthSettings) -> Attempt<(HeaderValue, Instant)> {
    let form = url::form_urlencoded::Serializer::new(String::new())
        .append_pair("grant_type", "client_credentials")
        .append_pair("client_id", &settings.client_id)
        .append_pair("client_secret", settings.client_secret.expose_secret())
        .append_pair("scope", &settings.scope)
        .finish();
    let request = http::Request::post(&settings.uri)
        .header("content-type", "application/x-www-form-urlencoded");
    let reply = http.send(http.build(request, form.into())?).await?;
    let body: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
    let Some(token) = body["access_token"].as_str().filter(|_| reply.is_success()) else {
        let reason = body["error_description"]
            .as_str()
            .or(body["error"].as_str())
            .unwrap_or("no token");
        let said = format!(
            "The token endpoint {} answered {}: {}.",
            settings.uri,
            reply.status,
            quoted(reason)
        );
        return Err(match reply.is_outage() {
            true => reply.retryable(said),
            false => permanent(Error::config(format!(
                "{said} Check client_id, client_secret, scope and oauth_uri."
            ))),
        });
    };
    hide_token(token);
    let life = body["expires_in"]
        .as_u64()
        .unwrap_or(ASSUMED_LIFE)
        .min(u32::MAX.into());
    let renewal = Instant::now() + Duration::from_secs(life).mul_f64(0.8);
    Ok((bearer(token).map_err(permanent)?, renewal))
}
