//! Makes clients that share one set of brokers and credentials.

use std::collections::BTreeMap;
use std::sync::Arc;

use rdkafka::client::Client;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::error::KafkaError;
use rdkafka::{ClientConfig, ClientContext};

use super::native::Handle;
use super::tokens::Tokens;
use crate::config::Access;
use crate::error::{Error, Result};
use crate::kafka::settings::ClientSettings;

/// They would make a second client a second member, or are refused by a producer.
const MEMBER_ONLY: [&str; 4] = ["group.", "session.", "heartbeat.", "max.poll."];

pub struct ClientFactory {
    properties: BTreeMap<String, String>,
    tokens: Option<Tokens>,
}

impl ClientFactory {
    /// Gets the first token, if the brokers want one.
    pub async fn new(client: &ClientSettings, access: &Access) -> Result<Self> {
        // This also keeps OpenSSL from cleaning up at exit, while librdkafka's threads still use
        // it.
        openssl::init();
        let tokens = match &client.tokens {
            Some(source) => Some(Tokens::start(source, &client.brokers, access).await?),
            None => None,
        };
        Ok(Self {
            properties: client.properties.clone(),
            tokens,
        })
    }

    /// Our defaults, under the user's settings.
    pub fn member_config(&self) -> ClientConfig {
        let mut config = ClientConfig::new();
        config
            .set("client.id", "destination-s3")
            .set("client.software.name", "destination-s3")
            .set("socket.keepalive.enable", "true")
            .set_log_level(RDKafkaLogLevel::Debug);
        // OpenSSL is built in, so it does not know where this system keeps its certificates.
        let names_roots = ["SSL_CERT_FILE", "SSL_CERT_DIR"]
            .iter()
            .any(|name| std::env::var_os(name).is_some());
        if !names_roots && !self.properties.contains_key("ssl.ca.pem") {
            config.set("ssl.ca.location", "probe");
        }
        config.extend(self.properties.clone());
        config
    }

    /// For a client that stays out of the group.
    pub fn config(&self) -> ClientConfig {
        let mut config = self.member_config();
        for key in self.properties.keys() {
            if MEMBER_ONLY.iter().any(|start| key.starts_with(start)) {
                config.remove(key);
            }
        }
        config
    }

    /// `inner` leads from the kind of client to librdkafka's own.
    pub fn create<C, T, Inner>(
        &self,
        config: &ClientConfig,
        context: C,
        inner: fn(&T) -> &Client<Inner>,
    ) -> Result<Arc<T>>
    where
        C: ClientContext,
        Inner: ClientContext + 'static,
        T: FromClientConfigAndContext<C> + Send + Sync + 'static,
    {
        let created = config.create_with_context(context).map_err(|error| {
            // The error's own text would quote the value, which may be a secret.
            let reason = match error {
                KafkaError::ClientConfig(_, reason, ..) | KafkaError::ClientCreation(reason) => {
                    reason
                }
                other => other.to_string(),
            };
            Error::config(format!(
                "The Kafka client could not start: {}. Check Kafka's settings.",
                reason.trim()
            ))
        })?;
        let client = Arc::new(created);
        if let Some(tokens) = &self.tokens {
            let weak = Arc::downgrade(&client);
            tokens.serve(Box::new(move |token| {
                weak.upgrade()
                    .map(|client| token.set_on(Handle::of(inner(&client))))
            }))?;
        }
        Ok(client)
    }
}

/// Destroying a client can wait for a broker that is down, so most end with the process instead.
pub fn keep_until_exit<T>(client: Arc<T>) -> &'static T {
    let kept: &'static Arc<T> = Box::leak(Box::new(client));
    kept
}
