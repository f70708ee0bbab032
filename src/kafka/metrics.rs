//! What a consumer counts, for Prometheus and for its last log line.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use tokio::sync::Notify;
use tracing::info;

use super::client::Cluster;
use super::partition::Partition;
use crate::config::Environment;
use crate::store::Bucket;
use crate::sync::lock;
use crate::telemetry::counted;

/// The ends are asked for, since a consumer that waits for its store fetches nothing.
const END_INTERVAL: Duration = Duration::from_secs(5);
const LOG_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Metrics {
    records: Counter,
    files: Counter,
    bytes: Counter,
    commits: Counter,
    dead_letters: Counter,
    tombstones: Counter,
    filtered: Counter,
    /// Of the partitions that this consumer holds.
    positions: Mutex<BTreeMap<Partition, Position>>,
    new_position: Notify,
}

#[derive(Default)]
struct Position {
    committed: i64,
    end: Option<i64>,
}

impl Metrics {
    pub fn set_position(&self, partition: &Partition, offset: i64) {
        lock(&self.positions)
            .entry(partition.clone())
            .or_default()
            .committed = offset;
        self.new_position.notify_one();
    }

    pub fn forget(&self, partition: &Partition) {
        lock(&self.positions).remove(partition);
    }

    pub fn on_commit(
        &self,
        partition: &Partition,
        offset: i64,
        records: u64,
        files: u64,
        bytes: u64,
    ) {
        self.commits.inc();
        self.records.inc_by(records);
        self.files.inc_by(files);
        self.bytes.inc_by(bytes);
        if let Some(position) = lock(&self.positions).get_mut(partition) {
            position.committed = offset;
        }
    }

    /// Returns how many there have been.
    pub fn on_dead_letter(&self) -> u64 {
        self.dead_letters.inc() + 1
    }

    pub fn on_tombstone(&self) {
        self.tombstones.inc();
    }

    pub fn on_filtered(&self) {
        self.filtered.inc();
    }

    /// Keeps the lag up to date, for ever.
    pub async fn watch_ends(self: Arc<Self>, cluster: Arc<Cluster>) {
        loop {
            let held = lock(&self.positions).keys().cloned().collect();
            // The clients warn of an outage themselves.
            for (partition, end) in cluster.ends(held).await.unwrap_or_default() {
                if let Some(position) = lock(&self.positions).get_mut(&partition) {
                    position.end = Some(end);
                }
            }
            let _ = tokio::time::timeout(END_INTERVAL, self.new_position.notified()).await;
        }
    }

    /// Logs the totals now and then, unless nothing has happened.
    pub async fn log_progress(self: Arc<Self>) {
        let mut last = self.summary();
        loop {
            tokio::time::sleep(LOG_INTERVAL).await;
            let summary = self.summary();
            if summary != last {
                info!("Since the start: {summary}");
                last = summary;
            }
        }
    }

    /// Such as `Stored 5 records in 1 file.`
    pub fn summary(&self) -> String {
        let mut summary = format!(
            "Stored {} in {}.",
            counted(self.records.get(), "record"),
            counted(self.files.get(), "file")
        );
        for (verb, count, noun) in [
            ("Found", &self.dead_letters, "bad record"),
            ("Skipped", &self.tombstones, "tombstone"),
            ("Transforms dropped", &self.filtered, "record"),
        ] {
            if count.get() > 0 {
                summary += &format!(" {verb} {}.", counted(count.get(), noun));
            }
        }
        summary
    }

    /// In the OpenMetrics text format.
    pub fn render(&self, bucket: &Bucket, memory_limit: u64) -> String {
        let mut registry = Registry::with_prefix("destination_s3");
        for (name, help, count) in [
            (
                "records_stored",
                "Records in files that have been committed",
                self.records.get(),
            ),
            (
                "files_stored",
                "Files that have been committed",
                self.files.get(),
            ),
            ("bytes_stored", "The size of those files", self.bytes.get()),
            ("commits", "Commits of one partition", self.commits.get()),
            (
                "dead_letters",
                "Records that could not be read",
                self.dead_letters.get(),
            ),
            (
                "tombstones",
                "Tombstones that were skipped",
                self.tombstones.get(),
            ),
            (
                "records_filtered",
                "Records that a transform dropped",
                self.filtered.get(),
            ),
            (
                "retries",
                "Requests to the store that failed and were followed up",
                bucket.retries(),
            ),
        ] {
            registry.register(name, help, ConstCounter::new(count));
        }
        let (lag, positions) = (
            Family::<[(&str, String); 2], Gauge>::default(),
            lock(&self.positions),
        );
        for (Partition { topic, number }, Position { committed, end }) in &*positions {
            if let Some(end) = end {
                let labels = [
                    ("topic", topic.to_string()),
                    ("partition", number.to_string()),
                ];
                lag.get_or_create(&labels).set((end - committed).max(0));
            }
        }
        registry.register(
            "lag",
            "Offsets that are in Kafka and not yet committed",
            lag,
        );
        for (name, help, value) in [
            (
                "partitions",
                "Partitions that this consumer holds",
                positions.len() as u64,
            ),
            (
                "store_stalled_seconds",
                "For how long no request to the store has ended",
                bucket.stalled_for().as_secs(),
            ),
            (
                "memory_bytes",
                "The resident memory of the process",
                Environment::resident_memory() as u64,
            ),
            (
                "memory_limit_bytes",
                "What memory_limit_mb allows",
                memory_limit,
            ),
        ] {
            registry.register(name, help, ConstGauge::new(value as i64));
        }
        let mut text = String::new();
        // Writing to a `String` cannot fail.
        let _ = encode(&mut text, &registry);
        text
    }
}
