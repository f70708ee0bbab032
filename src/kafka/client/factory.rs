//! Makes clients that share one set of brokers and credentials.

use std::collections::BTreeMap;

use rdkafka::client::Client;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::error::KafkaError;
use rdkafka::{ClientConfig, ClientContext};

use super::native::Handle;
use super::tokens::Tokens;
use crate::error::{Error, Result};
use crate::kafka::settings::ConsumeConfig;

/// They would make a second client a second member, or are refused by a producer.
const MEMBER_ONLY: [&str; 4] = ["group.", "session.", "heartbeat.", "max.poll."];

pub struct ClientFactory {
    properties: BTreeMap<String, String>,
    tokens: Option<Tokens>,
}

impl ClientFactory {
    /// Gets the first token, if the brokers want one.
    pub async fn new(config: &ConsumeConfig) -> Result<Self> {
        // This also keeps OpenSSL from cleaning up at exit, while librdkafka's threads still use it.
        openssl::init();
        let tokens = match &config.client.tokens {
            Some(source) => Some(Tokens::start(source, config).await?),
            None => None,
        };
        Ok(Self {
            properties: config.client.properties.clone(),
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
            .set("topic.metadata.refresh.interval.ms", "60000")
            .set_log_level(RDKafkaLogLevel::Debug);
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
    ) -> Result<&'static T>
    where
        C: ClientContext,
        Inner: ClientContext + 'static,
        T: FromClientConfigAndContext<C>,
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
        let client: &'static T = Box::leak(Box::new(created));
        if let Some(tokens) = &self.tokens {
            tokens.serve(Handle::of(inner(client)))?;
        }
        Ok(client)
    }
}
