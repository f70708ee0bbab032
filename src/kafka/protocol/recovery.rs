//! Takes a partition over: finishes its last commit, and shuts out whoever held it.

use std::time::Duration;

use tracing::warn;

use super::brokers::{TopicId, patiently};
use super::journal::{Head, Journal};
use super::mark::GroupOffset;
use super::start::Findings;
use super::state::State;
use crate::error::{Error, Result};

/// After a conflict, this gives a consumer that has lost the partition the time to learn so.
pub const PAUSE: Duration = Duration::from_millis(500);

impl Journal<'_> {
    /// It is safe to cancel at any point.
    pub async fn recover(&self) -> Result<Head> {
        loop {
            if let Some(head) = self.try_recover().await? {
                return Ok(head);
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    /// Returns `None` if another consumer has come between its steps.
    async fn try_recover(&self) -> Result<Option<Head>> {
        let (brokers, partition) = (&self.protocol.brokers, self.partition);
        let (state, version) = self.read().await?.unzip();
        let listed = state.as_ref().map_or(&[][..], |state| &state.files);
        let missing_file = self.complete(listed).await?;
        // It is read after the state. So if another consumer has adopted a reset since, the swap
        // below fails, and the reset is not adopted twice.
        let group = self.group_offset().await?;
        let topic_id = match patiently(|| brokers.topic_id(partition)).await? {
            TopicId::Known(id) => Some(id),
            TopicId::Unknown => None,
            TopicId::Deleted => return Ok(None),
        };
        let findings = Findings {
            state: state.as_ref(),
            address: self.address(),
            missing_file,
            group,
            topic_id: topic_id.as_deref(),
            log: patiently(|| brokers.range(partition)).await?,
        };
        let (start, has_missing_file) = (
            findings.start(&self.protocol.settings),
            findings.missing_file.is_some(),
        );
        // What looks wrong may be only what another consumer has done since the state was read.
        if start.is_err() && self.read().await?.unzip().1 != version {
            return Ok(None);
        }
        let start = start?;
        let next = start.offset;
        let settled = State {
            topic_id: topic_id.clone(),
            next,
            from: next,
            files: Vec::new(),
        };
        let mut head = Head {
            next,
            topic_id,
            version,
        };
        if !self.swap(&mut head, &settled).await? {
            return Ok(None);
        }
        for warning in start.warnings {
            warn!("{partition}: {warning}");
        }
        if has_missing_file {
            self.abort(listed).await;
        }
        // Until an adopted offset is marked, the next recovery would adopt it again.
        patiently(|| self.mark(next)).await?;
        Ok(self.is_marked(next).await?.then_some(head))
    }

    async fn is_marked(&self, next: i64) -> Result<bool> {
        if !self.is_kept() {
            return Ok(true);
        }
        match self.group_offset().await? {
            GroupOffset::Unmarked(offset) if offset == next => Err(Error::config(
                "The brokers do not keep the metadata of an offset commit, without which a crash \
                 would repeat records. If that is acceptable, set delivery to at_least_once.",
            )),
            GroupOffset::Unmarked(_) => Ok(false),
            GroupOffset::Marked { .. } | GroupOffset::Absent => Ok(true),
        }
    }
}
