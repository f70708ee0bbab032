//! What the protocol asks of Kafka.

use std::ops::Range;
use std::time::Duration;

use async_trait::async_trait;
use tokio::time::Instant;
use tracing::{debug, warn};

use crate::error::{ErrorKind, Result};
use crate::kafka::partition::Partition;

const FIRST_WAIT: Duration = Duration::from_millis(100);
const MAX_WAIT: Duration = Duration::from_secs(2);
/// Every rebalance makes requests fail for a moment, which deserves no warning.
const WARNING_INTERVAL: Duration = Duration::from_secs(30);

/// The group's offset of a partition.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Committed {
    pub offset: i64,
    pub metadata: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum TopicId {
    Known(String),
    /// The brokers are too old to give topics an id.
    Unknown,
    /// The topic does not exist.
    Deleted,
}

/// Each call is one attempt. An error of the kind [`ErrorKind::Transient`] is worth another, and
/// the request may have taken effect.
#[async_trait]
pub trait Brokers: Send + Sync {
    async fn topic_id(&self, partition: &Partition) -> Result<TopicId>;

    /// The offsets that the partition's log has.
    async fn range(&self, partition: &Partition) -> Result<Range<i64>>;

    async fn committed(&self, partition: &Partition) -> Result<Option<Committed>>;

    /// Sets the group's offset. It is refused, as a transient error, while the group rebalances and
    /// once this consumer is no member.
    async fn commit(&self, partition: &Partition, committed: Committed) -> Result<()>;
}

/// Repeats a request for as long as its errors are transient.
pub async fn retry_transient<T, F>(request: impl Fn() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let (mut wait, mut next_warning) = (FIRST_WAIT, Instant::now() + WARNING_INTERVAL);
    loop {
        match request().await {
            Err(error) if error.kind == ErrorKind::Transient => {
                if Instant::now() >= next_warning {
                    next_warning = Instant::now() + WARNING_INTERVAL;
                    warn!("{error} Retrying until it works.");
                } else {
                    debug!("{error} Retrying.");
                }
            }
            outcome => return outcome,
        }
        tokio::time::sleep(wait).await;
        wait = MAX_WAIT.min(wait * 2);
    }
}
