//! The client that is in the group. It learns which partitions are this consumer's.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, RebalanceProtocol};
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, TopicPartitionList};
use tracing::{debug, warn};

use super::errors::{EventLog, code_of, log_line, remedy};
use super::factory::{ClientFactory, keep_until_exit};
use super::native::Handle;
use crate::error::{Error, Result};
use crate::kafka::partition::Partition;
use crate::kafka::settings::ConsumeConfig;
use crate::sync::lock;

/// Ends the client id of every member that follows the commit protocol.
pub const CLIENT_ID_SUFFIX: &str = "destination-s3";
/// How long leaving the group may take. After that, the partitions wait for the session's timeout.
const LEAVE_TIMEOUT: Duration = Duration::from_secs(4);

#[derive(Clone, Copy)]
pub struct Member(pub(super) &'static BaseConsumer<MemberContext>);

/// The group waits for [`Member::acknowledge`].
pub enum Rebalance {
    Assigned(Vec<Partition>),
    Revoked(Vec<Partition>),
    /// Another member may have them already.
    Lost(Vec<Partition>),
}

#[derive(Default)]
pub struct MemberContext {
    pub log: EventLog,
    group: String,
    rebalance: Mutex<Option<Rebalance>>,
    failure: Mutex<Option<Error>>,
}

impl Member {
    pub fn new(factory: &ClientFactory, config: &ConsumeConfig) -> Result<Self> {
        let mut properties = factory.member_config();
        if let Some(id) = properties
            .get("client.id")
            .filter(|id| !id.ends_with(CLIENT_ID_SUFFIX))
        {
            properties.set("client.id", format!("{id}-{CLIENT_ID_SUFFIX}"));
        }
        if config.client.uses_classic_groups() {
            properties.set("partition.assignment.strategy", "cooperative-sticky");
        }
        properties
            // This client fetches nothing, and would refuse a size below its message.max.bytes.
            .remove("fetch.max.bytes")
            .set("group.id", &config.commits.group)
            .set("enable.auto.commit", "false")
            // An offset that was read without regard to transactions must still lie in the log.
            .set("isolation.level", "read_uncommitted");
        let context = MemberContext {
            group: config.commits.group.clone(),
            ..MemberContext::default()
        };
        let client = factory.create(&properties, context, BaseConsumer::client)?;
        Ok(Self(keep_until_exit(client)))
    }

    pub(super) fn handle(self) -> Handle<'static> {
        Handle::of(self.0.client())
    }

    /// It takes names alone, since librdkafka's patterns lack much of Java's, such as `\d`.
    pub fn subscribe(self, topics: &[String]) -> Result<()> {
        if topics.is_empty() {
            self.0.unsubscribe();
            return Ok(());
        }
        let names: Vec<&str> = topics.iter().map(String::as_str).collect();
        let outcome = self.0.subscribe(&names);
        outcome.map_err(|error| {
            Error::system(format!("The topics could not be subscribed to: {error}."))
        })
    }

    /// Keeps the membership alive. It fails if no retry can.
    pub fn poll(self, timeout: Duration) -> Result<Option<Rebalance>> {
        let context = self.0.context();
        // The context has already seen any error that this returns.
        let _ = self.0.poll(timeout);
        if let Some(rebalance) = lock(&context.rebalance).take() {
            return Ok(Some(rebalance));
        }
        lock(&context.failure).take().map_or(Ok(None), Err)
    }

    /// Lets the group go on. It assigns this client nothing, since the fetcher does the reading.
    pub fn acknowledge(self, rebalance: &Rebalance) {
        let nothing = TopicPartitionList::new();
        let outcome = match (self.0.rebalance_protocol(), rebalance) {
            (RebalanceProtocol::Cooperative, Rebalance::Assigned(_)) => {
                self.0.incremental_assign(&nothing)
            }
            (RebalanceProtocol::Cooperative, _) => self.0.incremental_unassign(&nothing),
            _ => self.0.unassign(),
        };
        if let Err(error) = outcome {
            debug!("A rebalance could not be acknowledged: {error}.");
        }
    }

    pub fn leave(self) {
        let deadline = Instant::now() + LEAVE_TIMEOUT;
        let is_closing = self.0.close_queue().is_ok();
        while is_closing && !self.0.closed() {
            if Instant::now() >= deadline {
                return warn!(
                    "The brokers did not hear this consumer leave, so its partitions wait for its \
                     session to time out."
                );
            }
            if let Ok(Some(rebalance)) = self.poll(Duration::from_millis(10)) {
                self.acknowledge(&rebalance);
            }
        }
    }
}

impl ClientContext for MemberContext {
    fn log(&self, _: RDKafkaLogLevel, _: &str, line: &str) {
        log_line(line);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        let code = code_of(&error);
        match remedy(code) {
            Some(remedy) => {
                let message = format!(
                    "Kafka refuses this consumer of the group {}: {reason}. {remedy}",
                    self.group
                );
                lock(&self.failure).get_or_insert(Error::config(message));
            }
            None => self.log.note(code, reason),
        }
    }
}

impl ConsumerContext for MemberContext {
    fn rebalance(
        &self,
        consumer: &BaseConsumer<Self>,
        kind: RDKafkaRespErr,
        list: &mut TopicPartitionList,
    ) {
        let elements = list.elements();
        let partitions = elements
            .iter()
            .map(|entry| Partition::new(entry.topic(), entry.partition()))
            .collect();
        *lock(&self.rebalance) = Some(match kind {
            RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS => Rebalance::Assigned(partitions),
            _ if consumer.assignment_lost() => Rebalance::Lost(partitions),
            _ => Rebalance::Revoked(partitions),
        });
    }
}
