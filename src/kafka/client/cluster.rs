//! The questions that a consumer asks the brokers, and its offset commits.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::topic_partition_list::TopicPartitionListElem;
use rdkafka::{Offset, TopicPartitionList};
use tokio::sync::{Notify, Semaphore};

use super::errors::{code_of, request_error};
use super::fetcher::FetchClient;
use super::member::{CLIENT_ID_SUFFIX, Member};
use super::native::offset_metadata;
use crate::error::{Error, ErrorKind, Result};
use crate::kafka::partition::Partition;
use crate::kafka::protocol::{Brokers, Committed, TopicId, retry_transient};
use crate::kafka::settings::Subscription;
use crate::sync::lock;
use crate::telemetry::listed;

const TIMEOUT: Duration = Duration::from_secs(10);
/// Each request blocks a thread.
const REQUESTS_AT_ONCE: usize = 8;

pub struct Cluster {
    member: Member,
    fetcher: FetchClient,
    threads: Arc<Semaphore>,
    /// Tells one waiter that this consumer has set an offset.
    pub own_commits: Notify,
}

/// The subscribed partitions that exist, and the named topics that do not.
#[derive(Default)]
pub struct PartitionListing {
    pub partitions: Vec<Partition>,
    pub missing: Vec<String>,
}

type Answer<T> = Result<T, Code>;

fn code(error: KafkaError) -> Code {
    code_of(&error)
}

fn list_of(partitions: &[Partition], offset: Offset) -> Answer<TopicPartitionList> {
    let mut list = TopicPartitionList::with_capacity(partitions.len());
    for Partition { topic, number } in partitions {
        list.add_partition(topic, *number)
            .set_offset(offset)
            .map_err(code)?;
    }
    Ok(list)
}

impl Cluster {
    pub fn new(member: Member, fetcher: FetchClient) -> Self {
        Self {
            member,
            fetcher,
            threads: Arc::new(Semaphore::new(REQUESTS_AT_ONCE)),
            own_commits: Notify::new(),
        }
    }

    async fn ask<T: Send + 'static>(
        &self,
        action: String,
        request: impl FnOnce(Member) -> Answer<T> + Send + 'static,
    ) -> Result<T> {
        let (permit, member) = (self.threads.clone().acquire_owned().await, self.member);
        let answer = tokio::task::spawn_blocking(move || (request(member), permit)).await;
        let answer = answer.map_or(Err(Code::BrokerDestroy), |(answer, _)| answer);
        answer.map_err(|code| request_error(&action, code))
    }

    /// Waits for a first answer. Brokers that have never given one are probably misnamed.
    pub async fn reach(&self, brokers: &str, timeout: Duration) -> Result<()> {
        let deadline = Instant::now() + timeout;
        loop {
            let attempt = self.ask("answer".to_owned(), |member| {
                // librdkafka connects when its main thread wakes, which can take a second unless
                // something is asked of that thread.
                let answer = (0..25).find_map(|_| {
                    _ = member.0.subscription();
                    member
                        .0
                        .client()
                        .fetch_cluster_id(Duration::from_millis(20))
                });
                // The errors that say why there is no answer arrive only through polls.
                for _ in 0..100 {
                    _ = member.0.poll(Duration::ZERO);
                }
                Ok(answer.is_some())
            });
            if attempt.await? {
                return Ok(());
            }
            let (code, reason) = self
                .member
                .0
                .context()
                .log
                .latest()
                .unwrap_or((Code::NoError, "there was no answer".to_owned()));
            let remedy = match code {
                Code::Authentication => "Check sasl.mechanism and the credentials.",
                // A broker that wants a client's certificate says so after the handshake.
                _ if code == Code::SSL || reason.contains("SSL alert") => {
                    "Check security.protocol, and the ssl.* settings."
                }
                _ if Instant::now() >= deadline => {
                    "Check bootstrap.servers, security.protocol and the network."
                }
                _ => continue,
            };
            return Err(Error::config(format!(
                "The brokers at {brokers} cannot be reached: {reason}. {remedy}"
            )));
        }
    }

    /// Fails if the group has a member that does not follow the commit protocol.
    pub async fn refuse_foreign_members(&self, group: &str) -> Result<()> {
        let describe = || {
            let name = group.to_owned();
            self.ask(
                format!("describe the group {group}"),
                move |member| match member.handle().group_members(&name, TIMEOUT) {
                    Err(Code::GroupIdNotFound | Code::UnsupportedFeature) => Ok(Vec::new()),
                    answer => answer,
                },
            )
        };
        let mut members = retry_transient(describe).await?;
        members.retain(|member| !member.client_id.ends_with(CLIENT_ID_SUFFIX));
        if members.is_empty() {
            return Ok(());
        }
        Err(Error::config(format!(
            "The group {group} has members that are not destination-s3: {}. Stop them, and wait \
             until they have left the group; or use another group.id.",
            listed(
                members
                    .iter()
                    .map(|member| format!("{} at {}", member.client_id, member.host))
            )
        )))
    }

    pub async fn list_partitions(&self, subscription: &Subscription) -> Result<PartitionListing> {
        let mut listing = PartitionListing::default();
        let Subscription::Topics(topics) = subscription else {
            listing.partitions =
                retry_transient(|| self.partitions(None, subscription.clone())).await?;
            return Ok(listing);
        };
        for topic in topics {
            let found = self.partitions_of(topic).await?;
            if found.is_empty() {
                listing.missing.push(topic.clone());
            }
            listing.partitions.extend(found);
        }
        Ok(listing)
    }

    /// A topic that does not exist has none.
    async fn partitions_of(&self, topic: &str) -> Result<Vec<Partition>> {
        let only = Subscription::Topics(vec![topic.to_owned()]);
        retry_transient(|| self.partitions(Some(topic), only.clone())).await
    }

    /// Asks about one topic, or about all, and keeps those that are `wanted`.
    async fn partitions(
        &self,
        topic: Option<&str>,
        wanted: Subscription,
    ) -> Result<Vec<Partition>> {
        let action = topic.map_or("list the topics".to_owned(), |topic| {
            format!("describe the topic {topic}")
        });
        let topic = topic.map(str::to_owned);
        self.ask(action, move |member| {
            let metadata = member
                .0
                .fetch_metadata(topic.as_deref(), TIMEOUT)
                .map_err(code)?;
            let mut partitions = Vec::new();
            for found in metadata
                .topics()
                .iter()
                .filter(|found| wanted.has(found.name()))
            {
                match found.error().map(Code::from) {
                    None | Some(Code::UnknownTopicOrPartition) => {}
                    Some(code) => return Err(code),
                }
                let numbers = found.partitions().iter().map(|partition| partition.id());
                partitions.extend(numbers.map(|number| Partition::new(found.name(), number)));
            }
            Ok(partitions)
        })
        .await
    }

    /// The offset after each partition's last readable one. A partition whose leader gives an error
    /// is left out.
    pub async fn ends(&self, partitions: Vec<Partition>) -> Result<Vec<(Partition, i64)>> {
        if partitions.is_empty() {
            return Ok(Vec::new());
        }
        let fetcher = lock(self.fetcher).clone();
        self.ask("tell where the partitions end".to_owned(), move |_| {
            let list = fetcher
                .offsets_for_times(list_of(&partitions, Offset::End)?, TIMEOUT)
                .map_err(code)?;
            let end = |entry: &TopicPartitionListElem| match (entry.error(), entry.offset()) {
                (Ok(()), Offset::Offset(end)) => {
                    Some((Partition::new(entry.topic(), entry.partition()), end))
                }
                _ => None,
            };
            Ok(list.elements().iter().filter_map(end).collect())
        })
        .await
    }

    /// The group's offset of each partition that has one.
    pub async fn offsets(&self, partitions: Vec<Partition>) -> Result<Vec<(Partition, Committed)>> {
        self.ask("give the group's offsets".to_owned(), move |member| {
            let list = member
                .0
                .committed_offsets(list_of(&partitions, Offset::Invalid)?, TIMEOUT)
                .map_err(code)?;
            let mut offsets = Vec::new();
            for (entry, metadata) in list.elements().iter().zip(offset_metadata(&list)) {
                entry.error().map_err(code)?;
                if let Offset::Offset(offset) = entry.offset() {
                    offsets.push((
                        Partition::new(entry.topic(), entry.partition()),
                        Committed { offset, metadata },
                    ));
                }
            }
            Ok(offsets)
        })
        .await
    }
}

/// Names the partition in an error that is retried. The caller does so in one that ends the run.
fn about(partition: &Partition) -> impl Fn(Error) -> Error {
    move |error| {
        if error.kind == ErrorKind::Transient {
            error.at(partition)
        } else {
            error
        }
    }
}

#[async_trait]
impl Brokers for Cluster {
    async fn topic_id(&self, partition: &Partition) -> Result<TopicId> {
        let Partition { topic, number } = partition.clone();
        let asking = self.ask("describe the topic".to_owned(), move |member| {
            let metadata = member
                .0
                .fetch_metadata(Some(&topic), TIMEOUT)
                .map_err(code)?;
            let found = metadata.topics().first().ok_or(Code::Partial)?;
            match found.error().map(Code::from) {
                Some(Code::UnknownTopicOrPartition) => return Ok(TopicId::Deleted),
                Some(code) => return Err(code),
                None => {}
            }
            // The leader's topic is the one that the records have come from.
            let led = found
                .partitions()
                .iter()
                .find(|entry| entry.id() == number && entry.leader() >= 0);
            let broker = led.map_or(metadata.orig_broker_id(), |entry| entry.leader());
            let id = member.handle().topic_id(&topic, broker, TIMEOUT)?;
            Ok(id.map_or(TopicId::Unknown, TopicId::Known))
        });
        asking.await.map_err(about(partition))
    }

    async fn range(&self, partition: &Partition) -> Result<Range<i64>> {
        let Partition { topic, number } = partition.clone();
        let asking = self.ask(
            "tell the log's offsets".to_owned(),
            move |member| match member
                .0
                .fetch_watermarks(&topic, number, TIMEOUT)
                .map_err(code)?
            {
                (start @ 0.., end @ 0..) => Ok(start..end),
                _ => Err(Code::OffsetNotAvailable),
            },
        );
        asking.await.map_err(about(partition))
    }

    async fn committed(&self, partition: &Partition) -> Result<Option<Committed>> {
        let offsets = self.offsets(vec![partition.clone()]).await;
        Ok(offsets
            .map_err(about(partition))?
            .pop()
            .map(|(_, committed)| committed))
    }

    async fn commit(&self, partition: &Partition, committed: Committed) -> Result<()> {
        let Partition { topic, number } = partition.clone();
        let asking = self.ask("commit the offset".to_owned(), move |member| {
            // An empty group takes a commit from anyone, which could undo an operator's reset.
            if member.0.assignment_lost() {
                return Err(Code::AssignmentLost);
            }
            let mut list = TopicPartitionList::new();
            let mut entry = list.add_partition(&topic, number);
            entry
                .set_offset(Offset::Offset(committed.offset))
                .map_err(code)?;
            entry.set_metadata(&committed.metadata);
            member.0.commit(&list, CommitMode::Sync).map_err(code)
        });
        asking.await.map_err(about(partition))?;
        self.own_commits.notify_one();
        Ok(())
    }
}
