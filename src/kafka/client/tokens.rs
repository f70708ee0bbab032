//! Gets OAUTHBEARER's tokens, and renews them for every client.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use aws_sdk_s3::primitives::{ByteStream, SdkBody};
use aws_smithy_runtime_api::client::http::HttpConnector;
use aws_smithy_runtime_api::client::orchestrator::HttpRequest;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use serde_json::json;
use tracing::warn;

use super::grant;
use super::msk::MskSigner;
use super::token::Token;
use crate::config::Access;
use crate::error::{Error, Result};
use crate::kafka::settings::{OAuthClient, TokenSource};
use crate::store;
use crate::sync::lock;
use crate::telemetry::hide_token;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const MIN_WAIT: Duration = Duration::from_secs(1);
const RETRY_WAIT: Duration = Duration::from_secs(10);

/// Gives a client a token, or returns `None` if the client is gone.
type Recipient = Box<dyn Fn(&Token) -> Option<Result<()>> + Send>;

pub struct Tokens(Arc<Mutex<Served>>);

struct Served {
    token: Token,
    clients: Vec<Recipient>,
}

enum Issuer {
    Endpoint(OAuthClient, Box<Access>),
    File(std::path::PathBuf),
    Unsecured(String),
    Msk(MskSigner),
}

impl Tokens {
    pub async fn start(source: &TokenSource, brokers: &str, access: &Access) -> Result<Self> {
        let issuer = match source.clone() {
            TokenSource::Endpoint(client) => Issuer::Endpoint(client, Box::new(access.clone())),
            TokenSource::File(path) => Issuer::File(path),
            TokenSource::Unsecured { subject } => Issuer::Unsecured(subject),
            TokenSource::MskIam { profile, role } => {
                Issuer::Msk(MskSigner::new(brokers, profile, role, access).await?)
            }
        };
        let token = issuer.issue().await?;
        let served = Arc::new(Mutex::new(Served {
            token,
            clients: Vec::new(),
        }));
        tokio::spawn(renew(issuer, served.clone()));
        Ok(Self(served))
    }

    pub fn serve(&self, client: Recipient) -> Result<()> {
        let mut served = lock(&self.0);
        served.clients.push(client);
        served.hand_out()
    }
}

impl Served {
    /// Gives the token to every client, and forgets those that are gone.
    fn hand_out(&mut self) -> Result<()> {
        let mut outcomes = Vec::new();
        self.clients.retain(|client| match client(&self.token) {
            Some(outcome) => {
                outcomes.push(outcome);
                true
            }
            None => false,
        });
        outcomes.into_iter().collect()
    }
}

async fn renew(issuer: Issuer, served: Arc<Mutex<Served>>) {
    loop {
        let left = lock(&served)
            .token
            .expires_at
            .duration_since(Timestamp::now());
        tokio::time::sleep(
            Duration::try_from(left / 2)
                .unwrap_or_default()
                .max(MIN_WAIT),
        )
        .await;
        let renewed = issuer.issue().await.and_then(|token| {
            let mut served = lock(&served);
            served.token = token;
            served.hand_out()
        });
        if let Err(error) = renewed {
            warn!("{error} Retrying.");
            tokio::time::sleep(RETRY_WAIT).await;
        }
    }
}

impl Issuer {
    async fn issue(&self) -> Result<Token> {
        let token = match self {
            Self::Endpoint(client, access) => {
                let answer = tokio::time::timeout(REQUEST_TIMEOUT, request(client, access)).await;
                let answer = answer.unwrap_or_else(|_| Err("it did not answer".into()));
                answer.map_err(|error| {
                    Error::config(format!(
                        "The token endpoint {} gave no token: {}. Check its address, and the \
                         client's id and secret.",
                        client.url,
                        with_causes(&*error)
                    ))
                })?
            }
            Self::File(path) => {
                let text = std::fs::read_to_string(path).map_err(|error| {
                    Error::config(format!(
                        "The token file {} cannot be read: {error}.",
                        path.display()
                    ))
                })?;
                Token::new(text.trim(), None)
            }
            Self::Unsecured(subject) => {
                let now = Timestamp::now().as_second();
                let claims = json!({"sub": subject, "iat": now, "exp": now + 3600});
                let [header, claims] = [json!({"alg": "none"}), claims]
                    .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()));
                Token::new(&format!("{header}.{claims}."), None)
            }
            Self::Msk(signer) => signer.sign().await?,
        };
        hide_token(&token.value);
        Ok(token)
    }
}

async fn request(
    client: &OAuthClient,
    access: &Access,
) -> Result<Token, Box<dyn std::error::Error + Send + Sync>> {
    let request = grant::request(client)?.map(SdkBody::from);
    let response = store::http_connector(access)?
        .call(HttpRequest::try_from(request)?)
        .await?;
    let status = response.status();
    let body = ByteStream::new(response.into_body())
        .collect()
        .await?
        .into_bytes();
    Ok(grant::read_answer(client, status.as_u16(), &body)?)
}

/// The message of an error and of each of its causes.
fn with_causes(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(Some(error), |&error| error.source());
    causes
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(": ")
}
