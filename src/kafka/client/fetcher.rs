//! The client that reads records. It is only ever given an offset as a number, since a logical one
//! can take effect late and skip records.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use super::errors::{EventLog, log_line, remedy};
use super::factory::{ClientFactory, keep_until_exit};
use super::fetch_queue::{EventContent, FetchQueue, FetchedMessage};
use crate::error::{Error, Result};
use crate::kafka::partition::Partition;
use crate::kafka::settings::ConsumeConfig;
use crate::sync::lock;

const KB: u64 = 1 << 10;
/// After any other error about a partition, such as a wrong checksum, librdkafka may skip records.
const RETRYABLE: [Code; 18] = [
    Code::BrokerNotAvailable,
    Code::BrokerTransportFailure,
    Code::FencedLeaderEpoch,
    Code::InconsistentTopicId,
    Code::KafkaStorageError,
    Code::LeaderNotAvailable,
    Code::NetworkException,
    Code::NotLeaderForPartition,
    Code::OffsetNotAvailable,
    Code::OperationTimedOut,
    Code::ReplicaNotAvailable,
    Code::RequestTimedOut,
    Code::Unknown,
    Code::UnknownLeaderEpoch,
    Code::UnknownPartition,
    Code::UnknownTopic,
    Code::UnknownTopicId,
    Code::UnknownTopicOrPartition,
];

/// The fetcher's present client, for those who ask it about the logs.
pub type FetchClient = &'static Mutex<Arc<BaseConsumer<EventLog>>>;

impl ConsumerContext for EventLog {}

pub struct Fetcher {
    pub client: FetchClient,
    queue: FetchQueue<EventLog>,
    factory: Arc<ClientFactory>,
    properties: ClientConfig,
}

pub enum FetchEvent<'a> {
    Message(FetchedMessage<'a>),
    /// The partition has no more records before this offset.
    CaughtUp(Partition, i64),
    /// The log no longer has the offset that was to be read next.
    OutOfRange(Partition),
    /// A new leader lacks records that have been read. The text says which.
    Truncated(Partition, String),
}

/// What librdkafka's own buffers may take of the memory limit.
pub fn prefetch_memory(memory_limit: u64) -> usize {
    (memory_limit / 5).min(64 * KB * KB) as usize
}

fn connect(factory: &ClientFactory, properties: &ClientConfig) -> Result<FetchQueue<EventLog>> {
    let client = factory.create(properties, EventLog::default(), BaseConsumer::client)?;
    FetchQueue::of(client).ok_or_else(|| Error::system("The Kafka client has no queue."))
}

impl Fetcher {
    pub fn new(factory: Arc<ClientFactory>, config: &ConsumeConfig) -> Result<Self> {
        let mut properties = factory.config();
        let memory = prefetch_memory(config.output.memory_limit) as u64;
        // A fetch unpacks whole, to many times its size, and the queue's limits are looked at only
        // between fetches. A larger batch still comes, alone.
        let fetch = memory / 48;
        for (key, most) in [
            ("fetch.max.bytes", fetch),
            ("fetch.message.max.bytes", fetch),
            ("queued.max.messages.kbytes", memory / 6 / KB),
            ("queued.min.messages", memory / 6 / 400),
        ] {
            let given = properties.get(key).and_then(|text| text.parse().ok());
            properties.set(key, given.unwrap_or(most).min(most).to_string());
        }
        for (key, default) in [
            ("isolation.level", "read_committed"),
            ("check.crcs", "true"),
            ("fetch.queue.backoff.ms", "5"),
        ] {
            if properties.get(key).is_none() {
                properties.set(key, default);
            }
        }
        let fetch_bytes = properties
            .get("fetch.max.bytes")
            .unwrap_or_default()
            .to_owned();
        properties
            // librdkafka reads nothing without a group's name, but this client never joins.
            .set("group.id", &config.commits.group)
            .set("enable.auto.commit", "false")
            .set("enable.auto.offset.store", "false")
            .set("enable.partition.eof", "true")
            .set("auto.offset.reset", "error")
            // It must not exceed fetch.max.bytes, and limits no message that is read.
            .set("message.max.bytes", fetch_bytes);
        let queue = connect(&factory, &properties)?;
        let client = keep_until_exit(Arc::new(Mutex::new(queue.consumer().clone())));
        Ok(Self {
            client,
            queue,
            factory,
            properties,
        })
    }

    /// Starts again with no partition, and with no memory of any topic. librdkafka keeps a
    /// partition's leader epoch, and would take a recreated topic's lower one for stale news.
    pub fn renew(&mut self) -> Result<()> {
        let old = std::mem::replace(&mut self.queue, connect(&self.factory, &self.properties)?);
        *lock(self.client) = self.queue.consumer().clone();
        let closing = std::thread::Builder::new().spawn(|| drop(old));
        closing.map(drop).map_err(|error| {
            Error::system(format!("The connector could not start a thread: {error}."))
        })
    }

    pub fn start(&self, partition: &Partition, offset: i64) -> Result<()> {
        let mut list = TopicPartitionList::new();
        let listed =
            list.add_partition_offset(&partition.topic, partition.number, Offset::Offset(offset));
        listed
            .and_then(|()| self.queue.consumer().incremental_assign(&list))
            .map_err(|error| {
                Error::system(format!("{partition}: reading could not start: {error}."))
            })?;
        self.queue.forget(partition);
        Ok(())
    }

    /// Also drops the partition's prefetched messages.
    pub fn stop(&self, partition: &Partition) -> Result<()> {
        let mut list = TopicPartitionList::new();
        list.add_partition(&partition.topic, partition.number);
        self.queue
            .consumer()
            .incremental_unassign(&list)
            .map_err(|error| {
                Error::system(format!("{partition}: reading could not stop: {error}."))
            })?;
        self.queue.forget(partition);
        Ok(())
    }

    /// Gives `take` the next event, if it is of interest. Returns `false` if none came in time.
    #[inline]
    pub fn poll(
        &self,
        timeout: Duration,
        take: impl FnOnce(FetchEvent) -> Result<()>,
    ) -> Result<bool> {
        let outcome = self.queue.poll(timeout, |content| match content {
            EventContent::Message(message) => take(FetchEvent::Message(message)),
            EventContent::Error {
                code: Code::PartitionEOF,
                place: Some((partition, end)),
                ..
            } => take(FetchEvent::CaughtUp(partition, end)),
            EventContent::Error {
                code: Code::AutoOffsetReset,
                reason,
                place: Some((partition, _)),
            } => take(match reason.contains("truncation") {
                true => FetchEvent::Truncated(partition, reason),
                false => FetchEvent::OutOfRange(partition),
            }),
            EventContent::Error {
                code,
                reason,
                place,
            } => self.on_error(code, &reason, place),
            EventContent::Log(line) => {
                log_line(&line);
                Ok(())
            }
            EventContent::Other => Ok(()),
        });
        Ok(outcome.transpose()?.is_some())
    }

    #[cold]
    fn on_error(&self, code: Code, reason: &str, place: Option<(Partition, i64)>) -> Result<()> {
        const DAMAGE: &str = "Check the broker's log. To pass over records that are damaged for \
             good, reset the group's offset.";
        match (place, remedy(code)) {
            (Some((partition, _)), remedy) if !RETRYABLE.contains(&code) => {
                let remedy = remedy.unwrap_or(DAMAGE);
                Err(Error::system(format!(
                    "{partition} cannot be read on: {reason}. {remedy}"
                )))
            }
            (None, Some(remedy)) => Err(Error::config(format!(
                "Kafka refuses to be read: {reason}. {remedy}"
            ))),
            _ => {
                self.queue.consumer().context().note(code, reason);
                Ok(())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use rdkafka::mocking::MockCluster;
    use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
    use serde_json::json;

    use super::*;
    use crate::kafka::settings::tests::parse_with_worker;

    #[tokio::test]
    async fn a_partition_that_starts_again_gives_nothing_of_its_earlier_reading() {
        const PATIENCE: Duration = Duration::from_secs(30);
        let cluster = MockCluster::new(1).unwrap();
        cluster.create_topic("t", 1, 1).unwrap();
        let servers = json!({"bootstrap.servers": cluster.bootstrap_servers()});
        let config = parse_with_worker(servers, "{}").unwrap();
        let factory = ClientFactory::new(&config.client, &config.output.access);
        let factory = Arc::new(factory.await.unwrap());
        let producer: BaseProducer = factory.config().create().unwrap();
        for _ in 0..50 {
            let record = BaseRecord::to("t").key("k").payload("{}");
            producer.send(record).unwrap();
        }
        producer.flush(PATIENCE).unwrap();

        let fetcher = Fetcher::new(factory, &config).unwrap();
        let next_offset = || loop {
            let mut offset = None;
            let polled = fetcher.poll(PATIENCE, |event| {
                if let FetchEvent::Message(message) = event {
                    offset = Some(message.offset());
                }
                Ok(())
            });
            assert!(polled.unwrap());
            if let Some(offset) = offset {
                break offset;
            }
        };
        let partition = Partition::new("t", 0);
        for start in [20, 10, 0] {
            fetcher.start(&partition, start).unwrap();
            for offset in start..start + 5 {
                assert_eq!(next_offset(), offset);
            }
            fetcher.stop(&partition).unwrap();
        }
    }
}
