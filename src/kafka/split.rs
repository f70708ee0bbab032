//! One reading of a partition, as the lane and the workers know it.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::dead_letters::Undelivered;
use super::partition::Partition;
use super::topics::Topic;
use crate::pipeline::SplitId;

pub struct Split {
    pub id: SplitId,
    pub partition: Partition,
    /// The offsets to read.
    pub offsets: Range<i64>,
    pub topic: Arc<Topic>,
    pub topic_id: Option<String>,
    pub undelivered: Undelivered,
    /// Set if reading has ended because the log was cut back.
    pub truncation: OnceLock<String>,
}

/// Orders travel on in band, so each takes effect between two messages.
pub enum Order {
    Start(Arc<Split>),
    /// What has been read is to be stored.
    Stop(Arc<Split>),
    Discard(Arc<Split>),
}
