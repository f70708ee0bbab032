//! The credentials that a REST catalog hands out with a table.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider, future};
use http::Method;
use serde_json::Value;

use super::buckets::Directions;
use super::rest_client::{RestClient, table_path};
use crate::error::{Error, Result};
use crate::iceberg::names::Ident;
use crate::telemetry::hide_token;

/// For credentials whose catalog does not say how long they last. AWS's last at least 15 minutes.
const ASSUMED_LIFE: Duration = Duration::from_secs(300);

/// Loads the table again whenever the SDK finds its credentials about to expire.
struct Vended {
    client: Arc<RestClient>,
    ident: Ident,
}

/// Reads a property of the store from the reply to a table's load.
fn property<'a>(table: &'a Value, name: &str) -> Option<&'a str> {
    let location = format!(
        "{}/",
        table["metadata"]["location"].as_str().unwrap_or_default()
    );
    let prefix = |entry: &'a Value| {
        entry["prefix"]
            .as_str()
            .filter(|prefix| location.starts_with(prefix))
    };
    let entries = table["storage-credentials"]
        .as_array()
        .into_iter()
        .flatten();
    let closest = entries
        .filter(|entry| prefix(entry).is_some())
        .max_by_key(|entry| prefix(entry).map(str::len));
    closest
        .and_then(|entry| entry["config"][name].as_str())
        .or(table["config"][name].as_str())
}

fn credentials(table: &Value) -> Option<Credentials> {
    let (id, secret) = (
        property(table, "s3.access-key-id")?,
        property(table, "s3.secret-access-key")?,
    );
    let token = property(table, "s3.session-token");
    let millis =
        property(table, "s3.session-token-expires-at-ms").and_then(|millis| millis.parse().ok());
    let expiry =
        millis.and_then(|millis| SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(millis)));
    let expiry = expiry.unwrap_or_else(|| SystemTime::now() + ASSUMED_LIFE);
    // The SDK's signer panics on what cannot go in a header.
    let is_usable = ![id, token.unwrap_or_default()]
        .iter()
        .any(|text| text.contains(char::is_control));
    is_usable.then(|| {
        Credentials::new(
            id,
            secret,
            token.map(str::to_owned),
            Some(expiry),
            "catalog",
        )
    })
}

/// `table` is the reply to its load.
pub fn directions(client: &Arc<RestClient>, ident: &Ident, table: &Value) -> Directions {
    let provider = |_| {
        SharedCredentialsProvider::new(Vended {
            client: client.clone(),
            ident: ident.clone(),
        })
    };
    Directions {
        credentials: credentials(table).map(provider),
        endpoint: property(table, "s3.endpoint").map(str::to_owned),
        region: property(table, "s3.region")
            .or(property(table, "client.region"))
            .map(str::to_owned),
        is_path_style: property(table, "s3.path-style-access")
            .map(|flag| flag.eq_ignore_ascii_case("true")),
    }
}

impl Vended {
    async fn fetch(&self) -> Result<Credentials> {
        let reply = self
            .client
            .call(Method::GET, &table_path(&self.ident), None, &[])
            .await?;
        let found = credentials(&self.client.http.parse(&reply)?).ok_or_else(|| {
            Error::config(format!(
                "The catalog no longer hands out credentials for the table {}.",
                self.ident
            ))
        })?;
        [found.secret_access_key()]
            .into_iter()
            .chain(found.session_token())
            .for_each(hide_token);
        Ok(found)
    }
}

impl ProvideCredentials for Vended {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        future::ProvideCredentials::new(async {
            self.fetch().await.map_err(CredentialsError::provider_error)
        })
    }
}

impl fmt::Debug for Vended {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "the credentials of the table {}", self.ident)
    }
}
