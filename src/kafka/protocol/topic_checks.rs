//! Lets a topic's partitions share the periodic check of its id.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use foldhash::HashMap;
use tokio::time::Instant;

use crate::sync::lock;

/// A recreated topic may send no record and no error, so its id is asked for this often.
pub const TOPIC_CHECK_INTERVAL: Duration = Duration::from_secs(10);

/// The brokers' answer describes every partition, so a check by each would cost the square of
/// their number. One is enough: when it starts on the new topic, the others are restarted too.
#[derive(Default)]
pub struct TopicChecks(Mutex<HashMap<Arc<str>, Instant>>);

impl TopicChecks {
    /// Returns `true` to the first caller in each interval, which must then check the topic.
    pub fn claim(&self, topic: &Arc<str>) -> bool {
        let mut last_checks = lock(&self.0);
        last_checks.retain(|_, last| last.elapsed() < TOPIC_CHECK_INTERVAL);
        if last_checks.contains_key(topic) {
            return false;
        }
        last_checks.insert(topic.clone(), Instant::now());
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn each_topic_is_checked_once_in_an_interval() {
        let checks = TopicChecks::default();
        for _ in 0..2 {
            let claims = ["a", "a", "b", "a"].map(|topic| checks.claim(&topic.into()));
            assert_eq!(claims, [true, false, true, false]);
            tokio::time::sleep(TOPIC_CHECK_INTERVAL).await;
        }
    }
}
