//! How a converter reaches its Schema Registry.

mod auth;
mod options;
#[cfg(test)]
mod tests;
mod trust;

use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::percent_decode_str;
use secrecy::SecretString;
use url::Url;

pub use self::auth::RegistryAuth;
use self::options::Options;
pub use self::trust::Trust;
use super::client::ClientSettings;
use super::flat::{Flat, invalid};
use crate::error::Result;
use crate::telemetry::hide_secret;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// They tune the Java client's retries and its handling of tokens, and change no record.
const HARMLESS: [&str; 7] = [
    "max.retries",
    "retries.wait.ms",
    "retries.max.wait.ms",
    "url.randomize",
    "bearer.auth.cache.expiry.buffer.seconds",
    "bearer.auth.scope.claim.name",
    "bearer.auth.sub.claim.name",
];

#[derive(Clone)]
pub struct RegistrySettings {
    /// `value.converter` or `key.converter`, so that an error can name a setting in full.
    pub converter: String,
    /// Nodes of one registry. There is at least one.
    pub servers: Vec<RegistryServer>,
    pub auth: RegistryAuth,
    /// Every request to the registry has them.
    pub headers: HeaderMap,
    pub trust: Trust,
    pub proxy: Option<ureq::Proxy>,
    pub connect_timeout: Duration,
    /// For a whole request, from its connection to the end of its answer.
    pub request_timeout: Duration,
}

#[derive(Clone)]
pub struct RegistryServer {
    /// It has no user info and no final slash, so it is safe to print.
    pub url: String,
    /// `user:password`, if the address had them.
    pub user_info: Option<SecretString>,
}

impl RegistrySettings {
    /// Takes the registry's settings out of a converter's options, and leaves the rest.
    pub fn take(
        converter: &str,
        given: &mut Flat,
        client: &ClientSettings,
        warnings: &mut Vec<String>,
    ) -> Result<Self> {
        let mut options = Options { converter, given };
        let servers = take_servers(&mut options)?;
        let has_user_info = servers.iter().any(|server| server.user_info.is_some());
        let auth = RegistryAuth::take(&mut options, has_user_info, client, warnings)?;
        let trust = Trust::take(&mut options, warnings)?;
        let uses_tls = servers.iter().any(|server| server.url.starts_with("https"));
        if trust.is_set() && !uses_tls && !matches!(auth, RegistryAuth::OAuth(_)) {
            warnings.push(format!(
                "The {converter}.schema.registry.ssl.* settings have no effect, since the \
                 registry's address does not start with https."
            ));
        }
        for name in HARMLESS {
            options.take(name)?;
        }
        let connect_timeout = take_timeout(&mut options, "http.connect.timeout.ms")?;
        let read_timeout = take_timeout(&mut options, "http.read.timeout.ms")?;
        Ok(Self {
            converter: converter.to_owned(),
            headers: take_headers(&mut options, &auth)?,
            proxy: take_proxy(&mut options)?,
            connect_timeout: connect_timeout.unwrap_or(CONNECT_TIMEOUT),
            request_timeout: read_timeout.unwrap_or(REQUEST_TIMEOUT)
                + connect_timeout.unwrap_or_default(),
            servers,
            auth,
            trust,
        })
    }
}

fn take_servers(options: &mut Options) -> Result<Vec<RegistryServer>> {
    let key = options.key("schema.registry.url");
    let listed = options.given.take(&key)?.unwrap_or_default();
    let addresses = listed.split(',').map(str::trim);
    let servers: Option<Vec<_>> = addresses
        .filter(|address| !address.is_empty())
        .map(RegistryServer::parse)
        .collect();
    match servers {
        Some(servers) if servers.is_empty() => Err(invalid(
            &key,
            "is missing. Set it to the registry's address, such as http://registry:8081",
        )),
        Some(servers) => Ok(servers),
        // The value is not shown, since it may hold a password.
        None => Err(invalid(
            &key,
            "must be one or more addresses like https://registry:8081, with commas between them. \
             Percent-encode any punctuation in a user or a password",
        )),
    }
}

impl RegistryServer {
    fn parse(address: &str) -> Option<Self> {
        let mut url = Url::parse(address).ok()?;
        // An @ in the path is the rest of a password that has a slash in it.
        let is_plain = matches!(url.scheme(), "http" | "https")
            && url.query().is_none()
            && url.fragment().is_none()
            && !url.path().contains('@');
        if !is_plain {
            return None;
        }
        let decode = |text| percent_decode_str(text).decode_utf8_lossy();
        let (user, password) = (decode(url.username()), decode(url.password().unwrap_or("")));
        hide_secret(&password);
        let is_anonymous = user.is_empty() && password.is_empty();
        let user_info = (!is_anonymous).then(|| format!("{user}:{password}").into());
        url.set_username("").ok()?;
        url.set_password(None).ok()?;
        url.as_str().parse::<http::Uri>().ok()?;
        Some(Self {
            url: url.as_str().trim_end_matches('/').to_owned(),
            user_info,
        })
    }
}

/// Java reads 0 as no limit, which would let one silent server stop the consumer for good.
fn take_timeout(options: &mut Options, name: &str) -> Result<Option<Duration>> {
    let key = options.key(name);
    let millis = options.given.take_number::<u32>(&key)?;
    Ok(millis
        .filter(|&millis| millis > 0)
        .map(|millis| Duration::from_millis(millis.into())))
}

fn take_headers(options: &mut Options, auth: &RegistryAuth) -> Result<HeaderMap> {
    let mut named = vec![
        (
            options.key("bearer.auth.logical.cluster"),
            "target-sr-cluster".to_owned(),
        ),
        (
            options.key("bearer.auth.identity.pool.id"),
            "confluent-identity-pool-id".to_owned(),
        ),
    ];
    let custom = format!("{}.request.header.", options.converter);
    named.extend(options.given.keys().into_iter().filter_map(|key| {
        let name = key.strip_prefix(&custom)?.to_owned();
        Some((key, name))
    }));
    let mut headers = HeaderMap::new();
    // Confluent Cloud's brokers get the same pool as an extension of their token.
    if let RegistryAuth::OAuth(client) = auth
        && let Some((_, pool)) =
            (client.extensions.iter()).find(|(name, _)| name == "identityPoolId")
        && let Ok(pool) = HeaderValue::from_str(pool)
    {
        headers.insert("confluent-identity-pool-id", pool);
    }
    for (key, name) in named {
        let Some(value) = options.given.take(&key)? else {
            continue;
        };
        let header = HeaderName::try_from(name).ok();
        let (name, mut value) = header
            .zip(HeaderValue::try_from(value).ok())
            .ok_or_else(|| {
                invalid(
                    &key,
                    "cannot be sent as an HTTP header. Check its characters",
                )
            })?;
        value.set_sensitive(true);
        headers.insert(name, value);
    }
    Ok(headers)
}

fn take_proxy(options: &mut Options) -> Result<Option<ureq::Proxy>> {
    let (host_key, port_key) = (options.key("proxy.host"), options.key("proxy.port"));
    let port = options.given.take_number::<i32>(&port_key)?;
    let Some(host) = options.given.take(&host_key)? else {
        return Ok(None);
    };
    let port = port.and_then(|port| u16::try_from(port).ok());
    let port = port.filter(|&port| port > 0).ok_or_else(|| {
        invalid(
            &port_key,
            format!("must be the proxy's port, since {host_key} is set"),
        )
    })?;
    let proxy = url::Host::parse(&host)
        .ok()
        .and_then(|host| ureq::Proxy::new(&format!("http://{host}:{port}")).ok());
    let proxy = proxy.ok_or_else(|| invalid(&host_key, "must be a bare host name or address"))?;
    Ok(Some(proxy))
}
