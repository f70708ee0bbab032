//! `--until-end`: where each partition ends at the start, and when the group has got there.

use std::time::{Duration, Instant};

use foldhash::HashMap;
use tracing::info;

use super::client::Cluster;
use super::partition::Partition;
use super::protocol::{Brokers, Protocol, TopicId, retry_transient};
use crate::error::{Error, Result};
use crate::telemetry::listed;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
const REVIEW_INTERVAL: Duration = Duration::from_secs(15);

pub struct Ends {
    pub offsets: HashMap<Partition, i64>,
    /// One partition of each topic, with the topic's id.
    topics: Vec<(Partition, TopicId)>,
}

impl Ends {
    pub async fn find(cluster: &Cluster, partitions: &[Partition]) -> Result<Self> {
        let mut topics = Vec::new();
        for partition in partitions.iter().filter(|partition| partition.number == 0) {
            topics.push((
                partition.clone(),
                retry_transient(|| cluster.topic_id(partition)).await?,
            ));
        }
        let offsets = retry_transient(|| async {
            let ends: HashMap<_, _> = cluster
                .ends(partitions.to_vec())
                .await?
                .into_iter()
                .collect();
            match partitions
                .iter()
                .find(|partition| !ends.contains_key(partition))
            {
                Some(partition) => Err(Error::transient(format!(
                    "{partition}: Kafka failed to tell where it ends."
                ))),
                None => Ok(ends),
            }
        });
        Ok(Self {
            offsets: offsets.await?,
            topics,
        })
    }

    /// Returns once the group has committed every partition up to its end, whoever holds it.
    pub async fn wait(mut self, cluster: &Cluster, protocol: &Protocol) -> Result<()> {
        let mut last_review = Instant::now();
        while !self.offsets.is_empty() {
            if last_review.elapsed() >= REVIEW_INTERVAL {
                last_review = Instant::now();
                self.review(cluster).await?;
            }
            // Only polling shows the commits of other members.
            _ = tokio::time::timeout(POLL_INTERVAL, cluster.own_commits.notified()).await;
            let committed =
                retry_transient(|| cluster.offsets(self.offsets.keys().cloned().collect()));
            for (partition, committed) in committed.await? {
                let end = self.offsets.get(&partition);
                if end.is_some_and(|&end| protocol.has_reached(&partition, committed, end)) {
                    self.offsets.remove(&partition);
                }
            }
        }
        Ok(())
    }

    /// Fails if an end can no longer be reached.
    async fn review(&self, cluster: &Cluster) -> Result<()> {
        for (partition, id) in &self.topics {
            let is_awaited = self
                .offsets
                .keys()
                .any(|other| other.topic == partition.topic);
            if is_awaited && retry_transient(|| cluster.topic_id(partition)).await? != *id {
                return Err(Error::transient(format!(
                    "The topic {} was deleted or recreated before its end was reached. Run again, \
                     to read what there is now.",
                    partition.topic
                )));
            }
        }
        let awaited = listed(self.offsets.keys().map(Partition::short_name));
        info!("The group has yet to reach the end of {awaited}.");
        Ok(())
    }
}
