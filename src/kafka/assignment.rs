//! Follows the group: starts a tenure for each partition that it gives, and ends those that it
//! takes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use futures_util::future::join_all;
use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::client::{Member, Rebalance};
use super::metrics::Metrics;
use super::partition::Partition;
use super::protocol::{self, Protocol, TopicId};
use super::readings::Readings;
use super::shutdown::Shutdown;
use crate::telemetry::listed;

const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// It is short, since a partition is most often lost because the brokers cannot be reached.
const TOPIC_LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Assignment {
    pub member: Member,
    pub protocol: Arc<Protocol>,
    pub readings: Arc<Readings>,
    pub metrics: Arc<Metrics>,
    pub shutdown: Arc<Shutdown>,
    pub runtime: Handle,
    /// How long a revoked partition may take to store what it has. The group waits meanwhile.
    pub hand_over_time: Duration,
    pub tenures: HashMap<Partition, Tenure>,
}

/// Dropping it gives the partition up at once.
pub struct Tenure {
    stop: CancellationToken,
    task: JoinHandle<()>,
}

impl Drop for Tenure {
    fn drop(&mut self) {
        self.task.abort();
    }
}

fn names(partitions: &[Partition]) -> String {
    listed(partitions.iter().map(Partition::short_name))
}

impl Assignment {
    /// Blocks until the consumer has drained, or has been abandoned.
    pub fn follow(mut self) {
        while !self.shutdown.abandon.is_cancelled() && !self.has_drained() {
            match self.member.poll(POLL_INTERVAL) {
                Ok(Some(rebalance)) => {
                    self.apply(&rebalance);
                    self.member.acknowledge(&rebalance);
                }
                Ok(None) => {}
                Err(error) => self.shutdown.fail(error),
            }
        }
    }

    fn has_drained(&self) -> bool {
        self.shutdown.drain.is_cancelled()
            && self
                .tenures
                .values()
                .all(|tenure| tenure.task.is_finished())
    }

    fn apply(&mut self, rebalance: &Rebalance) {
        match rebalance {
            Rebalance::Assigned(partitions) => partitions
                .iter()
                .for_each(|partition| self.start(partition)),
            Rebalance::Revoked(partitions) => {
                self.hand_over(partitions);
                self.forget(partitions);
            }
            Rebalance::Lost(partitions) => {
                // A deleted topic counts as lost too, but what was read of it is the only copy.
                let deleted = self.deleted_topics(partitions);
                let (gone, lost): (Vec<_>, Vec<_>) = partitions
                    .iter()
                    .cloned()
                    .partition(|partition| deleted.contains(&partition.topic));
                if !lost.is_empty() {
                    warn!(
                        "This consumer has dropped out of the group, and lost {}. What it had not \
                         committed is read again.",
                        names(&lost)
                    );
                }
                self.forget(&lost);
                self.hand_over(&gone);
                self.forget(&gone);
            }
        }
    }

    fn deleted_topics(&self, partitions: &[Partition]) -> HashSet<Arc<str>> {
        let one_each: HashMap<_, _> = partitions
            .iter()
            .map(|partition| (&partition.topic, partition))
            .collect();
        let is_deleted = async |partition: &Partition| {
            let id = timeout(
                TOPIC_LOOKUP_TIMEOUT,
                self.protocol.brokers.topic_id(partition),
            )
            .await;
            matches!(id, Ok(Ok(TopicId::Deleted))).then(|| partition.topic.clone())
        };
        let lookups = join_all(one_each.into_values().map(is_deleted));
        self.runtime
            .block_on(lookups)
            .into_iter()
            .flatten()
            .collect()
    }

    fn start(&mut self, partition: &Partition) {
        let stop = self.shutdown.drain.child_token();
        let (protocol, readings) = (self.protocol.clone(), self.readings.clone());
        let (held, own_stop) = (partition.clone(), stop.clone());
        let holding = async move { protocol::hold(&protocol, &held, &*readings, &own_stop).await };
        let task = self.shutdown.supervise(&self.runtime, holding);
        self.tenures
            .insert(partition.clone(), Tenure { stop, task });
    }

    fn hand_over(&self, partitions: &[Partition]) {
        let tenures = || {
            partitions
                .iter()
                .filter_map(|partition| self.tenures.get(partition))
        };
        tenures().for_each(|tenure| tenure.stop.cancel());
        let deadline = Instant::now() + self.hand_over_time;
        while tenures().any(|tenure| !tenure.task.is_finished()) {
            if Instant::now() >= deadline || self.shutdown.abandon.is_cancelled() {
                return warn!(
                    "The store was too slow to take the last records of {} before the group moved \
                     on. Their next consumer reads them again.",
                    names(partitions)
                );
            }
            std::thread::sleep(POLL_INTERVAL);
        }
        if !partitions.is_empty() {
            info!("Handed {} back to the group.", names(partitions));
        }
    }

    fn forget(&mut self, partitions: &[Partition]) {
        for partition in partitions {
            self.tenures.remove(partition);
            self.metrics.forget(partition);
        }
    }
}
