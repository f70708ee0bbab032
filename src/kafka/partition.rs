//! Names one partition of one topic.

use std::fmt;
use std::sync::Arc;

#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Partition {
    pub topic: Arc<str>,
    pub number: i32,
}

impl Partition {
    pub fn new(topic: &str, number: i32) -> Self {
        Self {
            topic: topic.into(),
            number,
        }
    }

    /// As Kafka's tools print it, such as `orders-3`.
    pub fn short_name(&self) -> String {
        format!("{}-{}", self.topic, self.number)
    }
}

/// It starts a sentence.
impl fmt::Display for Partition {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "Topic {}, partition {}", self.topic, self.number)
    }
}
