//! What is tried before anything is read: by `check`, and at the start of `consume`.

use std::sync::Arc;
use std::time::Duration;

use tracing::{info, warn};

use super::client::{ClientFactory, Cluster, Fetcher, Member};
use super::dead_letters::LetterAdmin;
use super::partition::Partition;
use super::protocol::{probe_swaps, probe_uploads, retry_transient};
use super::registry::FetchError;
use super::schemas;
use super::settings::{ConsumeConfig, Delivery, OnBadRecord};
use super::topics::Topics;
use crate::error::{Error, Result};
use crate::store::Bucket;
use crate::telemetry::{counted, listed};

/// How long the brokers have for their first answer. It is short, since a person waits for `check`.
const FIRST_ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
const CHECK_TIMEOUT: Duration = Duration::from_secs(60);

/// The clients of one consumer, once the brokers have answered.
pub struct Connection {
    pub factory: Arc<ClientFactory>,
    pub member: Member,
    pub fetcher: Fetcher,
    pub cluster: Arc<Cluster>,
}

impl Connection {
    pub async fn open(config: &ConsumeConfig, timeout: Duration) -> Result<Self> {
        let factory = Arc::new(ClientFactory::new(&config.client, &config.output.access).await?);
        let (member, fetcher) = (
            Member::new(&factory, config)?,
            Fetcher::new(factory.clone(), config)?,
        );
        let cluster = Arc::new(Cluster::new(member, fetcher.client));
        cluster.reach(&config.client.brokers, timeout).await?;
        Ok(Self {
            factory,
            member,
            fetcher,
            cluster,
        })
    }
}

/// A consumer that runs on can wait for a topic, so for it a missing one is only a warning.
pub async fn subscribed_partitions(
    cluster: &Cluster,
    config: &ConsumeConfig,
    can_wait: bool,
) -> Result<Vec<Partition>> {
    let listing = cluster.list_partitions(&config.subscription).await?;
    if !listing.missing.is_empty() {
        let problem = format!("The brokers have no topic {}.", listed(&listing.missing));
        if !can_wait {
            return Err(Error::config(format!(
                "{problem} Check the setting topics."
            )));
        }
        warn!("{problem} It is read once it exists.");
    } else if listing.partitions.is_empty() {
        warn!("No topic fits topics.regex yet. The pattern must match a whole name.");
    }
    Ok(listing.partitions)
}

pub async fn probe_store(config: &ConsumeConfig, bucket: &Bucket) -> Result<()> {
    // A table keeps the state, and its catalog has its own check.
    if config.commits.delivery == Delivery::AtLeastOnce || config.output.table.is_some() {
        return Ok(());
    }
    probe_swaps(bucket, &probe_key(&config.commits.state_folder)).await
}

/// Readers pass over names that start with `_`, should a probe be left behind.
fn probe_key(folder: &str) -> String {
    format!("{folder}_check_{}", uuid::Uuid::new_v4().simple())
}

/// Tries the store, the registry, the brokers, the topics and the group. It joins nothing, and
/// leaves nothing.
pub async fn check(config: &ConsumeConfig, topics: &Topics, bucket: &Bucket) -> Result<()> {
    describe(config);
    probe_store(config, bucket).await?;
    probe_registries(config).await?;
    let checked = tokio::time::timeout(CHECK_TIMEOUT, check_kafka(config)).await;
    let partitions = checked.map_err(|_| {
        Error::config(
            "The first broker answered, but the others did not. Check that this machine can reach \
             the addresses in their advertised.listeners.",
        )
    })??;
    if config.output.table.is_some() {
        return Ok(());
    }
    let name = partitions
        .first()
        .map_or("test".into(), |partition| partition.topic.clone());
    let plan = topics.get(&name)?.own.plain().registered.plan.clone();
    let key = plan.layout.sample_key(jiff::Timestamp::now());
    info!(
        "A file of the topic {name} would get a key like {}",
        bucket.url(&key)
    );
    let probe = probe_key(&plan.layout.folder());
    probe_uploads(bucket, &probe, config.output.format.content_type()).await
}

fn describe(config: &ConsumeConfig) {
    for line in &config.translations.lines {
        info!("{line}");
    }
    for (place, step) in config.values.transforms.describe().iter().enumerate() {
        info!("Transform {} is {step}", place + 1);
    }
    if !config.ignored.is_empty() {
        info!(
            "These change nothing here, and are ignored: {}",
            config.ignored.join(", ")
        );
    }
}

async fn probe_registries(config: &ConsumeConfig) -> Result<()> {
    for (part, client) in schemas::clients(config)? {
        let probed = tokio::task::spawn_blocking(move || client.probe()).await;
        match probed
            .map_err(|error| Error::system(format!("The registry's check failed: {error}.")))?
        {
            Ok(()) => info!("The Schema Registry for {part}s answers."),
            Err(FetchError::Refused(error)) => return Err(error),
            Err(FetchError::Outage(reason) | FetchError::BadRecord(reason)) => {
                return Err(Error::config(format!(
                    "Schema Registry does not answer: {}. Check \
                     {part}.converter.schema.registry.url.",
                    reason.trim_end_matches('.')
                )));
            }
        }
    }
    Ok(())
}

async fn check_kafka(config: &ConsumeConfig) -> Result<Vec<Partition>> {
    let Connection {
        factory, cluster, ..
    } = Connection::open(config, FIRST_ANSWER_TIMEOUT).await?;
    if let OnBadRecord::Produce(topic) = &config.values.on_bad_record {
        let admin = LetterAdmin::connect(config, factory).await?;
        let state = if admin.has(topic).await? {
            "exists"
        } else {
            "would be created"
        };
        info!("The dead letter topic {} {state}.", topic.name);
    }
    let partitions = subscribed_partitions(&cluster, config, false).await?;
    if !partitions.is_empty() {
        retry_transient(|| cluster.ends(partitions.clone())).await?;
        let offsets = retry_transient(|| cluster.offsets(partitions.clone())).await?;
        info!(
            "The group {} would read {}, and has an offset for {}.",
            config.commits.group,
            counted(partitions.len() as u64, "partition"),
            offsets.len()
        );
    }
    // A check is what one runs before stopping the connector that is being replaced.
    if let Err(error) = cluster.refuse_foreign_members(&config.commits.group).await {
        warn!("consume would not start now. {error}");
    }
    Ok(partitions)
}
