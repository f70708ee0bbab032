//! A tenure is the time for which one consumer holds one partition.

use std::pin::pin;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::warn;

use super::brokers::{TopicId, retry_transient};
use super::files::Files;
use super::journal::{Head, Journal, Protocol};
use super::recovery::RECOVERY_PAUSE;
use super::topic_checks::TOPIC_CHECK_INTERVAL;
use crate::error::{Error, Result};
use crate::kafka::partition::Partition;

/// How long the last offset commit may take, once its records are stored.
const LAST_MARK_TIMEOUT: Duration = Duration::from_secs(5);
/// The offset is committed again this often. A commit that timed out can land after a later one,
/// which would leave an idle partition with lag.
const MARK_INTERVAL: Duration = Duration::from_secs(60);

/// Turns a partition's records into staged files.
pub trait Reader: Send + Sync {
    /// Once `stop` is cancelled, the reading cuts what it has, and ends.
    fn start(
        &self,
        partition: &Partition,
        head: &Head,
        stop: &CancellationToken,
    ) -> Result<Box<dyn Reading>>;
}

/// Dropping it discards whatever has not been cut.
#[async_trait]
pub trait Reading: Send {
    /// Returns `None` once the reading has ended. The last cut must have been dropped.
    async fn next_cut(&mut self) -> Result<Option<Box<dyn Cut>>>;

    /// Says that the files of the last cut have appeared.
    fn on_committed(&mut self);

    /// Says what happened, if the reading has ended because the log was cut back.
    fn truncation(&self) -> Option<String> {
        None
    }
}

/// The files of all records from the previous cut up to an offset. Dropping it removes those
/// that have not been taken.
pub trait Cut: Send {
    fn offset(&self) -> i64;

    fn take_files(&mut self) -> Files;
}

/// Stores the partition's records until `stop` is cancelled, and then those that have been read.
///
/// Dropping the future is as safe as a crash, and is the way to give up a lost partition.
pub async fn hold(
    protocol: &Protocol,
    partition: &Partition,
    reader: &dyn Reader,
    stop: &CancellationToken,
) -> Result<()> {
    let journal = Journal::new(protocol, partition);
    while let Some(recovered) = stop.run_until_cancelled(journal.recover()).await {
        let head = recovered.map_err(|error| error.at(partition))?;
        let reading = reader.start(partition, &head, stop)?;
        let outcome = commit_and_mark(&journal, head, reading).await;
        outcome.map_err(|error| error.at(partition))?;
        stop.run_until_cancelled(sleep(RECOVERY_PAUSE)).await;
    }
    Ok(())
}

/// The group refuses offsets while it rebalances, which must not hold the files up.
async fn commit_and_mark(
    journal: &Journal<'_>,
    head: Head,
    reading: Box<dyn Reading>,
) -> Result<()> {
    let (stored, to_mark) = watch::channel(head.next);
    let mut marking = pin!(keep_marked(journal, to_mark));
    let committed = tokio::select! {
        biased;
        outcome = commit_all(journal, head, reading, &stored) => outcome,
        failure = &mut marking => return failure,
    };
    drop(stored);
    let marked = timeout(LAST_MARK_TIMEOUT, marking)
        .await
        .unwrap_or_else(|_| {
            let effect = if journal.is_kept() {
                "Its lag looks too high until the partition is next read"
            } else {
                "The last records will be stored again"
            };
            warn!(
                "{}: the group did not take the last offset. {effect}.",
                journal.partition
            );
            Ok(())
        });
    committed.and(marked)
}

/// Returns when the reading ends, or when the partition must be recovered.
async fn commit_all(
    journal: &Journal<'_>,
    mut head: Head,
    mut reading: Box<dyn Reading>,
    stored: &watch::Sender<i64>,
) -> Result<()> {
    loop {
        let cut = tokio::select! {
            biased;
            cut = reading.next_cut() => cut?,
            outcome = wait_for_new_topic(journal, &head) => return outcome,
        };
        let Some(mut cut) = cut else { break };
        let next = cut.offset();
        if next == head.next {
            continue;
        }
        if !is_same_topic(journal, &head).await? {
            return Ok(());
        }
        let is_committed = journal.commit(&mut head, next, cut.take_files()).await?;
        if !is_committed {
            return Ok(());
        }
        reading.on_committed();
        stored.send_replace(next);
    }
    match reading.truncation() {
        Some(reason) if is_same_topic(journal, &head).await? => on_truncation(journal, &reason),
        _ => Ok(()),
    }
}

async fn wait_for_new_topic(journal: &Journal<'_>, head: &Head) -> Result<()> {
    loop {
        sleep(TOPIC_CHECK_INTERVAL).await;
        let is_due = journal
            .protocol
            .topic_checks
            .claim(&journal.partition.topic);
        if is_due && !is_same_topic(journal, head).await? {
            return Ok(());
        }
    }
}

/// Whether the records that were read since `head` was recovered are all of its topic.
async fn is_same_topic(journal: &Journal<'_>, head: &Head) -> Result<bool> {
    let now = retry_transient(|| journal.protocol.brokers.topic_id(journal.partition)).await?;
    let is_other =
        matches!((now, &head.topic_id), (TopicId::Known(now), Some(before)) if now != *before);
    if is_other {
        warn!(
            "{}: the topic was recreated while it was read. Whatever the old topic had from \
             offset {} on is not stored.",
            journal.partition, head.next
        );
    }
    Ok(!is_other)
}

fn on_truncation(journal: &Journal<'_>, reason: &str) -> Result<()> {
    let problem = format!(
        "Kafka has lost records that were stored already, and gives their offsets to new ones: \
         {reason}."
    );
    if !journal.protocol.settings.skip_lost_offsets {
        return Err(Error::config(format!(
            "{problem} Reset the group's offset to the broker's end offset there, or the next run \
             passes over those new records."
        )));
    }
    warn!(
        "{}: {problem} Those are skipped, as skip_lost_offsets says.",
        journal.partition
    );
    Ok(())
}

/// Returns once the sender is gone and its last offset is the group's.
async fn keep_marked(journal: &Journal<'_>, mut stored: watch::Receiver<i64>) -> Result<()> {
    while let Ok(Ok(())) | Err(_) = timeout(MARK_INTERVAL, stored.changed()).await {
        let latest = || {
            let offset = *stored.borrow();
            journal.mark(offset)
        };
        retry_transient(latest).await?;
    }
    Ok(())
}
