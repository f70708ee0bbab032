//! Dead letters in a topic. No offset is committed before its letter is there, and a crash can
//! repeat a letter.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::KafkaError;
use rdkafka::message::{DeliveryResult, Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, Producer, ProducerContext, ThreadedProducer};
use tokio::sync::watch;

use super::admin::LetterAdmin;
use crate::error::{Error, Result};
use crate::kafka::bad_record::{BadRecord, Stage};
use crate::kafka::client::{ClientFactory, EventLog, keep_until_exit};
use crate::kafka::message::Message;
use crate::kafka::partition::Partition;
use crate::kafka::settings::{ConsumeConfig, DeadLetterTopic};
use crate::kafka::shutdown::Shutdown;
use crate::pipeline::{Reservation, Share};

/// The letters on their way may take this much.
const MEMORY: usize = 4 << 20;
const MEMORY_PER_LETTER: usize = 1 << 10;

pub struct LetterProducer {
    producer: &'static ThreadedProducer<Deliveries>,
    topic: DeadLetterTopic,
    config: Arc<ConsumeConfig>,
    memory: Arc<Share>,
    shutdown: Arc<Shutdown>,
}

/// The letters of one split that the brokers have not confirmed.
#[derive(Clone, Default)]
pub struct Undelivered(watch::Sender<Pending>);

#[derive(Default)]
struct Pending {
    offsets: BTreeSet<i64>,
    /// The first that was refused.
    failure: Option<(i64, Error)>,
}

pub struct Deliveries(EventLog);

pub struct InFlight {
    source: Partition,
    split: Undelivered,
    offset: i64,
    shutdown: Arc<Shutdown>,
    _memory: Reservation,
}

impl LetterProducer {
    /// Creates the topic if it is missing.
    pub async fn start(
        consumers: Arc<ClientFactory>,
        topic: &DeadLetterTopic,
        config: Arc<ConsumeConfig>,
        shutdown: Arc<Shutdown>,
    ) -> Result<Self> {
        let admin = LetterAdmin::connect(&config, consumers).await?;
        if !admin.has(topic).await? {
            admin.create(topic).await?;
        }
        let factory = admin.factory;
        let mut properties = factory.config();
        properties
            .set("acks", "all")
            .set("max.in.flight", "1")
            // An outage is waited out, and only the brokers say what is too large.
            .set("message.timeout.ms", "0")
            .set("message.max.bytes", "1000000000")
            // A topic's limit applies to a whole batch, and librdkafka splits none that is refused.
            .set("batch.size", "65536")
            .set("compression.type", "lz4");
        let producer = factory.create(
            &properties,
            Deliveries(EventLog::default()),
            ThreadedProducer::client,
        )?;
        Ok(Self {
            producer: keep_until_exit(producer),
            topic: topic.clone(),
            config,
            memory: Share::new(MEMORY),
            shutdown,
        })
    }

    /// It blocks while earlier letters fill their share of memory.
    pub fn send(
        &self,
        source: &Partition,
        message: &Message,
        error: &BadRecord,
        split: &Undelivered,
    ) -> Result<()> {
        let size = MEMORY_PER_LETTER
            + [message.key, message.value]
                .iter()
                .flatten()
                .map(|bytes| bytes.len())
                .sum::<usize>();
        let memory = loop {
            if let Some(memory) = self.memory.try_reserve(size, Duration::from_millis(100)) {
                break memory;
            }
            if self.shutdown.abandon.is_cancelled() {
                return Err(Error::transient(
                    "The consumer was stopped before a dead letter was sent.",
                ));
            }
        };
        let offset = message.offset;
        split
            .0
            .send_modify(|pending| _ = pending.offsets.insert(offset));
        let in_flight = Box::new(InFlight {
            source: source.clone(),
            split: split.clone(),
            offset,
            shutdown: self.shutdown.clone(),
            _memory: memory,
        });
        let mut record = BaseRecord::<[u8], [u8], _>::with_opaque_to(&self.topic.name, in_flight)
            .headers(self.headers(&source.topic, message, error));
        (record.key, record.payload, record.timestamp) =
            (message.key, message.value, message.timestamp);
        if let Err((error, record)) = self.producer.send(record) {
            record.delivery_opaque.end(Some(error));
        }
        Ok(())
    }

    fn headers(&self, source_topic: &str, message: &Message, error: &BadRecord) -> OwnedHeaders {
        let mut headers = OwnedHeaders::new();
        for &(name, value) in &message.headers {
            headers = headers.insert(Header {
                key: &String::from_utf8_lossy(name),
                value,
            });
        }
        if self.topic.has_context_headers {
            let class = match error.stage {
                Stage::KeyConverter => self.config.values.key.converter.class(),
                Stage::ValueConverter => self.config.values.value.converter.class(),
                Stage::Transformation => "org.apache.kafka.connect.transforms.Transformation",
                Stage::Put => "org.apache.kafka.connect.sink.SinkTask",
            };
            for (name, value) in [
                ("topic", source_topic),
                ("partition", &message.partition.to_string()),
                ("offset", &message.offset.to_string()),
                ("connector.name", &self.config.name),
                ("task.id", "0"),
                ("stage", error.stage.name()),
                ("class.name", class),
                (
                    "exception.class.name",
                    "org.apache.kafka.connect.errors.DataException",
                ),
                ("exception.message", &error.reason),
            ] {
                headers = headers.insert(Header {
                    key: &format!("__connect.errors.{name}"),
                    value: Some(value),
                });
            }
        }
        headers
    }
}

impl Undelivered {
    /// Returns once the letter of every offset before `end` is in the topic.
    pub async fn wait(&self, end: i64) -> Result<()> {
        let mut changes = self.0.subscribe();
        let pending = changes
            .wait_for(|pending| pending.offsets.first().is_none_or(|first| *first >= end))
            .await;
        match pending.ok().and_then(|pending| pending.failure.clone()) {
            Some((offset, error)) if offset < end => Err(error),
            _ => Ok(()),
        }
    }
}

impl InFlight {
    fn end(&self, error: Option<KafkaError>) {
        let error = error.map(|error| {
            Error::config(format!(
                "The dead letter of offset {} was refused: {error}. Check the dead letter topic's \
                 ACLs and its max.message.bytes.",
                self.offset
            ))
        });
        // The letters behind a refused one are often refused too, and would each be logged.
        if let Some(error) = &error
            && self.split.0.borrow().failure.is_none()
        {
            self.shutdown.fail(error.clone().at(&self.source));
        }
        self.split.0.send_modify(|pending| {
            pending.offsets.remove(&self.offset);
            let first = pending.failure.as_ref().map(|(offset, _)| *offset);
            if let Some(error) = error
                && first.is_none_or(|first| self.offset < first)
            {
                pending.failure = Some((self.offset, error));
            }
        });
    }
}

impl ClientContext for Deliveries {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, line: &str) {
        self.0.log(level, facility, line);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.0.error(error, reason);
    }
}

impl ProducerContext for Deliveries {
    type DeliveryOpaque = Box<InFlight>;

    fn delivery(&self, outcome: &DeliveryResult, letter: Box<InFlight>) {
        letter.end(outcome.as_ref().err().map(|(error, _)| error.clone()));
    }
}
