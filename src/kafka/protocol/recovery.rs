//! Takes a partition over: finishes its last commit, and shuts out whoever held it.

use std::time::Duration;

use tracing::warn;

use super::brokers::{TopicId, retry_transient};
use super::journal::{Head, Journal};
use super::mark::GroupOffset;
use super::start::Findings;
use super::state::State;
use crate::error::{Error, Result};

/// After a conflict, this gives a consumer that has lost the partition the time to learn so.
pub const RECOVERY_PAUSE: Duration = Duration::from_millis(500);

impl Journal<'_> {
    /// It is safe to cancel at any point.
    pub async fn recover(&self) -> Result<Head> {
        loop {
            if let Some(head) = self.try_recover().await? {
                return Ok(head);
            }
            tokio::time::sleep(RECOVERY_PAUSE).await;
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
        let topic_id = match retry_transient(|| brokers.topic_id(partition)).await? {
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
            log: retry_transient(|| brokers.range(partition)).await?,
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
        Ok(self.mark_start(next).await?.then_some(head))
    }

    /// Until an adopted offset is marked, the next recovery would adopt it again. Returns `false`
    /// if the offset has been reset meanwhile.
    async fn mark_start(&self, next: i64) -> Result<bool> {
        // A reset to this very offset looks like a lost mark, but a second one cannot follow it:
        // the group must be empty for a reset, and then it refuses this consumer.
        for _ in 0..2 {
            retry_transient(|| self.mark(next)).await?;
            if !self.is_kept() {
                return Ok(true);
            }
            match self.group_offset().await? {
                GroupOffset::Unmarked(offset) if offset == next => {}
                GroupOffset::Unmarked(_) => return Ok(false),
                GroupOffset::Marked { .. } | GroupOffset::Absent => return Ok(true),
            }
        }
        Err(Error::config(
            "The brokers do not keep the metadata of an offset commit, without which a crash \
             would repeat records. If that is acceptable, set delivery to at_least_once.",
        ))
    }
}
