//! The requests of Iceberg's REST protocol, and the errors that they end in.

use bytes::Bytes;
use http::Method;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use tracing::warn;
use url::Url;

use super::http::{Http, Reply, permanent, quoted};
use super::login::Authorizer;
use super::signer::EXPIRED_TOKEN;
use crate::config::{Access, RestSettings, Retries};
use crate::error::{Error, Result};
use crate::iceberg::names::Ident;
use crate::store::Attempt;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~');

pub struct RestClient {
    pub http: Http,
    authorizer: Authorizer,
    /// With the server's prefix, once that is known.
    base: String,
}

fn escaped(name: &str) -> String {
    utf8_percent_encode(name, ESCAPED).to_string()
}

pub fn namespace_path(namespace: &str) -> String {
    format!("namespaces/{}", escaped(namespace))
}

pub fn table_path(ident: &Ident) -> String {
    format!(
        "{}/tables/{}",
        namespace_path(&ident.namespace),
        escaped(&ident.name)
    )
}

/// The address for the requests after the first, given the one that the server has `named`. They
/// carry the login, so they go to no other scheme, host or port than the config's. Many servers
/// name an address that only others can reach, and answer at ours all the same.
fn choose_uri<'a>(own: &'a str, named: &'a str) -> &'a str {
    let named = named.trim_end_matches('/');
    let (Ok(own_url), Ok(named_url)) = (Url::parse(own), Url::parse(named)) else {
        return own;
    };
    if own_url.origin() == named_url.origin() {
        return named;
    }
    if own_url.path() != named_url.path() {
        warn!(
            "The REST catalog at {own} gives its address as {}. Requests still go to server_uri, \
             since they carry the login. If they fail, set server_uri to that address.",
            quoted(named)
        );
    }
    own
}

impl RestClient {
    /// Asks the server for its address and its prefix, which also tries the login.
    pub async fn connect(
        settings: &RestSettings,
        access: &Access,
        retries: Retries,
    ) -> Result<Self> {
        let mut client = Self {
            http: Http::new(
                access,
                retries,
                format!("The REST catalog at {}", settings.uri),
            )?,
            authorizer: Authorizer::new(&settings.login, access).await?,
            base: format!("{}/v1", settings.uri),
        };
        let query = settings
            .warehouse
            .as_deref()
            .map(|warehouse| format!("?warehouse={}", escaped(warehouse)));
        let path = format!("config{}", query.unwrap_or_default());
        let reply = client.call(Method::GET, &path, None, &[400, 404]).await?;
        if !reply.is_success() {
            let said = client.describe(&Method::GET, &path, &reply);
            return Err(Error::config(format!(
                "{said} Check server_uri and warehouse."
            )));
        }
        let config: Value = client.http.parse(&reply)?;
        if let Some(named) = config["overrides"]["uri"].as_str() {
            client.base = format!("{}/v1", choose_uri(&settings.uri, named));
        }
        let prefix = config["overrides"]["prefix"]
            .as_str()
            .or(config["defaults"]["prefix"].as_str());
        if let Some(prefix) = prefix
            .map(|prefix| prefix.trim_matches('/'))
            .filter(|prefix| !prefix.is_empty())
        {
            client.base = format!("{}/{prefix}", client.base);
        }
        Ok(client)
    }

    /// Makes one attempt. It returns a reply that is a success, or has an `expected` status.
    pub async fn attempt(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
        expected: &[u16],
    ) -> Attempt<Reply> {
        let mut reply = self.send(&method, path, body).await?;
        // For a token that has expired, the protocol has 419, and AWS a 403 with this name.
        let name = reply.error_type.as_deref().unwrap_or_default();
        let has_expired = matches!(reply.status, 401 | 419) || name.starts_with(EXPIRED_TOKEN);
        if has_expired && self.authorizer.renew().await {
            reply = self.send(&method, path, body).await?;
        }
        if reply.is_success() || expected.contains(&reply.status) {
            return Ok(reply);
        }
        let said = self.describe(&method, path, &reply);
        Err(match reply.status {
            _ if reply.is_outage() => reply.retryable(said),
            401 | 403 | 419 => permanent(Error::config(format!(
                "{said} {}.",
                self.authorizer.remedy()
            ))),
            300..=399 => permanent(Error::config(format!(
                "{said} Set server_uri to the address that it redirects to."
            ))),
            _ => permanent(Error::config(said)),
        })
    }

    /// As [`RestClient::attempt`], for a request that is safe to repeat.
    pub async fn call(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
        expected: &[u16],
    ) -> Result<Reply> {
        self.http
            .retrying(|| self.attempt(method.clone(), path, body, expected))
            .await
    }

    async fn send(&self, method: &Method, path: &str, body: Option<&Value>) -> Attempt<Reply> {
        let request = http::Request::builder()
            .method(method)
            .uri(format!("{}/{path}", self.base))
            .header("accept", "application/json")
            .header("content-type", "application/json")
            .header("x-iceberg-access-delegation", "vended-credentials");
        let body = body.map_or_else(Bytes::new, |body| body.to_string().into());
        let mut request = self.http.build(request, body)?;
        self.authorizer.authorize(&self.http, &mut request).await?;
        self.http.send(request).await
    }

    /// A sentence on a reply that is no success.
    pub fn describe(&self, method: &Method, path: &str, reply: &Reply) -> String {
        let body: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
        let text = String::from_utf8_lossy(&reply.body);
        let message = body["error"]["message"]
            .as_str()
            .or(body["message"].as_str())
            .unwrap_or(&text);
        let reason = Some(quoted(message)).filter(|reason| !reason.is_empty());
        let reason = reason
            .map(|reason| format!(": {reason}"))
            .unwrap_or_default();
        format!(
            "{} answered {method} {path} with {}{reason}.",
            self.http.server, reply.status
        )
    }
}
