//! `--until-end`: where each partition ends at the start, and when the group has got there.

use std::time::{Duration, Instant};

use foldhash::HashMap;
use tracing::info;

use super::client::Cluster;
use super::partition::Partition;
use super::protocol::{Protocol, patiently};
use crate::error::{Error, Result};
use crate::telemetry::listed;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
const LOG_INTERVAL: Duration = Duration::from_secs(30);

pub type Ends = HashMap<Partition, i64>;

pub async fn find_ends(cluster: &Cluster, partitions: &[Partition]) -> Result<Ends> {
    patiently(|| async {
        let ends: Ends = cluster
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
    })
    .await
}

/// Returns once the group has committed every partition up to its end, whoever holds it.
pub async fn wait_for(mut ends: Ends, cluster: &Cluster, protocol: &Protocol) -> Result<()> {
    let mut last_logged = Instant::now();
    while !ends.is_empty() {
        tokio::time::sleep(POLL_INTERVAL).await;
        let offsets = patiently(|| cluster.offsets(ends.keys().cloned().collect())).await?;
        for (partition, committed) in offsets {
            if ends
                .get(&partition)
                .is_some_and(|&end| protocol.has_reached(&partition, committed, end))
            {
                ends.remove(&partition);
            }
        }
        if !ends.is_empty() && last_logged.elapsed() >= LOG_INTERVAL {
            last_logged = Instant::now();
            info!(
                "The group has yet to reach the end of {}.",
                listed(ends.keys().map(Partition::short_name))
            );
        }
    }
    Ok(())
}
