//! Keeps the member subscribed to the topics that the config names, or that fit its pattern.

use std::sync::Arc;
use std::time::Duration;

use super::client::{Cluster, Member};
use super::settings::{ConsumeConfig, Subscription};
use crate::error::Result;

/// Listing every topic is costly for the brokers.
const MIN_INTERVAL: Duration = Duration::from_millis(500);

/// For a pattern, it returns only with an error.
pub async fn subscribe(
    member: Member,
    cluster: Arc<Cluster>,
    config: Arc<ConsumeConfig>,
) -> Result<()> {
    if let Subscription::Topics(topics) = &config.subscription {
        return member.subscribe(topics);
    }
    let mut subscribed = Vec::new();
    loop {
        let partitions = cluster
            .list_partitions(&config.subscription)
            .await?
            .partitions;
        let mut topics: Vec<String> = partitions
            .iter()
            .map(|partition| partition.topic.to_string())
            .collect();
        topics.sort();
        topics.dedup();
        if topics != subscribed {
            member.subscribe(&topics)?;
            subscribed = topics;
        }
        tokio::time::sleep(config.client.refresh_interval.max(MIN_INTERVAL)).await;
    }
}
