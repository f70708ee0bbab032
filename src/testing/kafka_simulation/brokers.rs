//! Brokers in memory, whose group takes offsets only from a partition's owner.

use std::ops::Range;
use std::sync::Mutex;

use async_trait::async_trait;

use super::world::{Bug, Link, World};
use crate::error::{Error, Result};
use crate::kafka::{Brokers, Committed, Partition, TopicId};

pub struct Group {
    pub link: Link,
    /// This tenure's last commit, until it has read the offset back.
    pub just_committed: Mutex<Option<Committed>>,
}

impl Group {
    async fn ask<T: Send + 'static>(
        &self,
        serve: impl FnOnce(&mut World) -> Option<T> + Send + 'static,
    ) -> Result<T> {
        let reply = self.link.request(serve).await.flatten();
        reply.ok_or_else(|| Error::transient("The simulated brokers refused, or did not answer."))
    }
}

#[async_trait]
impl Brokers for Group {
    async fn topic_id(&self, _: &Partition) -> Result<TopicId> {
        self.ask(|_| Some(TopicId::Known("id".to_owned()))).await
    }

    async fn range(&self, partition: &Partition) -> Result<Range<i64>> {
        let number = partition.number as usize;
        self.ask(move |world| Some(0..world.logs[number].end)).await
    }

    async fn committed(&self, partition: &Partition) -> Result<Option<Committed>> {
        let number = partition.number as usize;
        let found = self
            .ask(move |world| Some(world.logs[number].committed.clone()))
            .await?;
        let own = self.just_committed.lock().unwrap().take();
        Ok(match (self.link.lock().bug, own) {
            (Some(Bug::SkipMark), Some(own)) => Some(own),
            (Some(Bug::TrustGroup), None) => found.map(|found| Committed {
                metadata: String::new(),
                ..found
            }),
            _ => found,
        })
    }

    async fn commit(&self, partition: &Partition, committed: Committed) -> Result<()> {
        let (number, tenure) = (partition.number as usize, self.link.tenure);
        *self.just_committed.lock().unwrap() = Some(committed.clone());
        let outcome = self.ask(move |world| {
            // The group also refuses its own members while it rebalances.
            let is_taken =
                world.logs[number].owner == Some(tenure) && world.random.f64() >= world.fault_rate;
            world.figures.add("offsets refused", !is_taken);
            is_taken.then(|| world.logs[number].committed = Some(committed))
        });
        outcome.await.or_else(|error| {
            if self.link.has(Bug::SkipMark) {
                Ok(())
            } else {
                Err(error)
            }
        })
    }
}
