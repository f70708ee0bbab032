//! The request and the answer of OAuth's client credentials grant. The caller sends it.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::SignedDuration;
use secrecy::ExposeSecret;
use serde_json::Value;
use url::form_urlencoded;

use super::token::Token;
use crate::kafka::settings::OAuthClient;
use crate::telemetry::shortened;

pub fn request(client: &OAuthClient) -> Result<http::Request<String>, http::Error> {
    let form = form_urlencoded::Serializer::new(String::new())
        .append_pair("grant_type", "client_credentials")
        .extend_pairs(client.scope.iter().map(|scope| ("scope", scope)))
        .finish();
    let credentials =
        BASE64_STANDARD.encode(format!("{}:{}", client.id, client.secret.expose_secret()));
    http::Request::post(&client.url)
        .header("authorization", format!("Basic {credentials}"))
        .header("content-type", "application/x-www-form-urlencoded")
        .header("accept", "application/json")
        .body(form)
}

/// An error is a phrase that says what the endpoint gave in place of a token.
pub fn read_answer(client: &OAuthClient, status: u16, body: &[u8]) -> Result<Token, String> {
    if !(200..300).contains(&status) {
        let text = shortened(&String::from_utf8_lossy(body), 200);
        return Err(format!("it answered {status} {text}"));
    }
    let answer: Value = serde_json::from_slice(body).map_err(|_| "its answer is not JSON")?;
    let value = answer["access_token"]
        .as_str()
        .ok_or("its answer has no access_token")?;
    let life = answer["expires_in"].as_i64().map(SignedDuration::from_secs);
    Ok(Token {
        extensions: client.extensions.clone(),
        ..Token::new(value, life)
    })
}
