//! Asks the nodes of a registry in turn, until one gives an answer that counts.

use std::sync::atomic::{AtomicUsize, Ordering};

use base64::prelude::{BASE64_STANDARD, Engine};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::bearer::Bearer;
use super::error::FetchError;
use super::http::{Http, Reply, system_roots};
use crate::error::{Error, Result};
use crate::kafka::settings::{RegistryAuth, RegistryServer, RegistrySettings};
use crate::telemetry::{hide_secret, on_one_line, redact, shortened};

const ACCEPT: &str = "application/vnd.schemaregistry.v1+json, application/json";

pub struct Nodes {
    settings: RegistrySettings,
    http: Http,
    bearer: Option<Bearer>,
    /// The node that answered last is asked first.
    current: AtomicUsize,
}

/// A 403 or a 404. What it means depends on what was asked.
pub struct Denial {
    pub status: u16,
    /// The registry's own code, if the answer had one.
    pub code: Option<u64>,
    /// For a caller that has no use for the answer.
    pub error: FetchError,
}

pub type Answer<T> = std::result::Result<T, Denial>;

impl Nodes {
    pub fn new(settings: &RegistrySettings) -> Result<Self> {
        let uses_tls = |server: &RegistryServer| server.url.starts_with("https");
        let mut roots = settings.trust.roots.clone();
        if roots.is_empty() && settings.servers.iter().any(uses_tls) {
            roots = system_roots();
            if roots.is_empty() {
                return Err(Error::config(format!(
                    "This system has no root certificates to check the registry with. Install \
                     them, or set {}.schema.registry.ssl.truststore.location.",
                    settings.converter
                )));
            }
        }
        let bearer = match &settings.auth {
            RegistryAuth::OAuth(client) => Some(Bearer::new(client, settings)),
            _ => None,
        };
        Ok(Self {
            http: Http::new(settings, &roots),
            settings: settings.clone(),
            bearer,
            current: AtomicUsize::new(0),
        })
    }

    /// If no node answers, a refusal is reported before an outage, since waiting will not end it.
    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Result<Answer<T>, FetchError> {
        let servers = &self.settings.servers;
        let first = self.current.load(Ordering::Relaxed);
        let mut outages = Vec::new();
        let mut refusal = None;
        for index in (first..servers.len()).chain(0..first) {
            match self.ask(&servers[index], path) {
                Ok(answer) => {
                    self.current.store(index, Ordering::Relaxed);
                    return Ok(answer);
                }
                Err(FetchError::Outage(message)) => outages.push(message),
                Err(other) => refusal = refusal.or(Some(other)),
            }
        }
        outages.dedup();
        Err(refusal.unwrap_or(FetchError::Outage(outages.join(" "))))
    }

    fn ask<T: DeserializeOwned>(
        &self,
        server: &RegistryServer,
        path: &str,
    ) -> Result<Answer<T>, FetchError> {
        let name = format!("The Schema Registry at {}", server.url);
        let mut reply = self.send(&name, server, path)?;
        // A token can be revoked before it expires.
        if let (401, Some(bearer)) = (reply.status, &self.bearer) {
            bearer.forget();
            reply = self.send(&name, server, path)?;
        }
        if reply.status == 200 {
            return serde_json::from_slice(&reply.body).map(Ok).map_err(|_| {
                FetchError::outage(format!(
                    "{name} answered GET {path} with what cannot be read: \"{}\".",
                    excerpt(&String::from_utf8_lossy(&reply.body))
                ))
            });
        }
        self.read_failure(&format!("{name} answered GET {path}"), &reply)
            .map(Err)
    }

    fn read_failure(&self, asked: &str, reply: &Reply) -> Result<Denial, FetchError> {
        let body = serde_json::from_slice::<Value>(&reply.body);
        // With no stated length, a reply that was cut looks whole until it is parsed.
        let is_cut = reply.body.starts_with(b"{") && body.as_ref().is_err_and(|e| e.is_eof());
        let body = body.unwrap_or_default();
        let status = reply.status;
        let fact = match body["message"].as_str() {
            Some(message) => format!("{asked} with {status} ({}).", excerpt(message)),
            None => format!("{asked} with {status}."),
        };
        if reply.is_outage() || is_cut {
            return Err(FetchError::outage(fact));
        }
        let converter = &self.settings.converter;
        let remedy = match status {
            401 => format!(
                "Check the credentials in {converter}.basic.auth.* or {converter}.bearer.auth.*"
            ),
            403 => format!("Let the registry user of {converter} read the topic's subjects"),
            _ => format!("Check {converter}.schema.registry.url"),
        };
        let error = FetchError::refused(format!("{fact} {remedy}."));
        match status {
            403 | 404 => Ok(Denial {
                status,
                code: body["error_code"].as_u64(),
                error,
            }),
            _ => Err(error),
        }
    }

    fn send(&self, name: &str, server: &RegistryServer, path: &str) -> Result<Reply, FetchError> {
        let mut request = http::Request::get(format!("{}{path}", server.url));
        request = request.header("accept", ACCEPT);
        if let Some(credentials) = self.authorization(server)? {
            request = request.header("authorization", credentials);
        }
        if let Some(headers) = request.headers_mut() {
            headers.extend(self.settings.headers.clone());
        }
        self.http.send(name, request.body(()))
    }

    fn authorization(&self, server: &RegistryServer) -> Result<Option<String>, FetchError> {
        let basic = |user_info: &SecretString| {
            let encoded = BASE64_STANDARD.encode(user_info.expose_secret());
            hide_secret(&encoded);
            format!("Basic {encoded}")
        };
        let bearer = |token: &SecretString| format!("Bearer {}", token.expose_secret());
        Ok(match (&self.bearer, &self.settings.auth) {
            (Some(source), _) => Some(bearer(&source.token()?)),
            (None, RegistryAuth::Token(token)) => Some(bearer(token)),
            (None, RegistryAuth::Basic(user_info)) => Some(basic(user_info)),
            (None, _) => server.user_info.as_ref().map(basic),
        })
    }
}

/// Secrets go first, since one that is cut in two would not be recognised.
fn excerpt(text: &str) -> String {
    on_one_line(&shortened(&redact(text.trim()), 200))
}
