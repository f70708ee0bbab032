//! Looks for the dead letter topic, and creates it.

use std::sync::Arc;
use std::time::Duration;

use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::error::RDKafkaErrorCode;
use tracing::info;

use crate::error::{Error, Result};
use crate::kafka::client::{ClientFactory, EventLog, keep_until_exit};
use crate::kafka::settings::{ConsumeConfig, DeadLetterTopic};

/// A letter is larger than its message, whose topic may allow more than Kafka's usual 1 MB.
const MAX_LETTER_BYTES: &str = "100000000";
const TIMEOUT: Duration = Duration::from_secs(30);

pub struct LetterAdmin {
    /// It makes the clients for the topic's brokers.
    pub factory: Arc<ClientFactory>,
    client: &'static AdminClient<EventLog>,
}

impl LetterAdmin {
    /// `consumers` serves unless the config gives the topic a connection of its own.
    pub async fn connect(config: &ConsumeConfig, consumers: Arc<ClientFactory>) -> Result<Self> {
        let factory = match &config.producer {
            Some(own) => Arc::new(ClientFactory::new(own, &config.output.access).await?),
            None => consumers,
        };
        let mut properties = factory.config();
        properties.set("allow.auto.create.topics", "false");
        let client = factory.create(&properties, EventLog::default(), AdminClient::inner)?;
        Ok(Self {
            factory,
            client: keep_until_exit(client),
        })
    }

    pub async fn has(&self, topic: &DeadLetterTopic) -> Result<bool> {
        let (client, name) = (self.client, topic.name.clone());
        let asking = tokio::task::spawn_blocking(move || {
            let metadata = client.inner().fetch_metadata(Some(&name), TIMEOUT);
            let metadata = metadata.map_err(|error| error.to_string())?;
            let error = metadata.topics().first().and_then(|found| found.error());
            match error.map(RDKafkaErrorCode::from) {
                None | Some(RDKafkaErrorCode::LeaderNotAvailable) => Ok(true),
                Some(RDKafkaErrorCode::UnknownTopicOrPartition) => Ok(false),
                Some(code) => Err(code.to_string()),
            }
        });
        let answer = asking.await.unwrap_or_else(|error| Err(error.to_string()));
        answer.map_err(|problem| {
            Error::config(format!(
                "The dead letter topic {} could not be looked up: {problem}. Check its brokers, \
                 and that this user has Describe and Write on it.",
                topic.name
            ))
        })
    }

    pub async fn create(&self, topic: &DeadLetterTopic) -> Result<()> {
        let options = AdminOptions::new().operation_timeout(Some(TIMEOUT));
        let plain = || {
            NewTopic::new(
                &topic.name,
                1,
                TopicReplication::Fixed(topic.replication_factor),
            )
        };
        let mut problem = String::new();
        // A hosted service may refuse the higher limit.
        for new in [plain().set("max.message.bytes", MAX_LETTER_BYTES), plain()] {
            let created = self.client.create_topics([&new], &options).await;
            problem = match created.map(|mut results| results.pop()) {
                Ok(Some(Err((_, RDKafkaErrorCode::TopicAlreadyExists)))) => return Ok(()),
                Ok(Some(Err((_, code)))) => code.to_string(),
                Err(error) => error.to_string(),
                Ok(_) => {
                    info!("Created the dead letter topic {}.", topic.name);
                    return Ok(());
                }
            };
        }
        Err(Error::config(format!(
            "The dead letter topic {} does not exist, and could not be created: {problem}. Create \
             it, or check errors.deadletterqueue.topic.replication.factor.",
            topic.name
        )))
    }
}
