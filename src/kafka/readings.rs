//! Joins the pipeline to the commit protocol: each reading of a partition is one split.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use async_trait::async_trait;
use crossbeam_channel::Sender;
use foldhash::HashMap;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tracing::{debug, info, warn};

use super::dead_letters::Undelivered;
use super::metrics::Metrics;
use super::partition::Partition;
use super::protocol::{Cut, Files, Head, Reader, Reading};
use super::split::{Order, Split};
use super::topics::Topics;
use crate::error::Result;
use crate::pipeline::{Commit, Committer, SplitId};
use crate::sync::lock;
use crate::telemetry::counted;

/// Where each split's commits go; `None` once the pipeline has ended.
type Routes = Arc<Mutex<Option<HashMap<SplitId, mpsc::UnboundedSender<Commit>>>>>;

pub struct Readings {
    topics: Arc<Topics>,
    orders: Sender<Order>,
    metrics: Arc<Metrics>,
    /// Set if each partition is read only this far.
    ends: Option<HashMap<Partition, i64>>,
    stages_files: bool,
    routes: Routes,
    next_id: AtomicU64,
}

struct SplitReading {
    split: Arc<Split>,
    commits: mpsc::UnboundedReceiver<Commit>,
    stop: CancellationToken,
    is_stopping: bool,
    has_ended: bool,
    has_warned_of_key: bool,
    /// The last cut's offset, and what its files hold.
    last: CutSummary,
    orders: Sender<Order>,
    metrics: Arc<Metrics>,
    routes: Routes,
}

#[derive(Default)]
struct CutSummary {
    offset: i64,
    records: u64,
    files: u64,
    bytes: u64,
    /// One of its files whose own key was taken.
    renamed: Option<String>,
}

impl Readings {
    pub fn new(
        topics: Arc<Topics>,
        orders: Sender<Order>,
        metrics: Arc<Metrics>,
        ends: Option<HashMap<Partition, i64>>,
        stages_files: bool,
    ) -> Self {
        let routes = Arc::new(Mutex::new(Some(HashMap::default())));
        Self {
            topics,
            orders,
            metrics,
            ends,
            stages_files,
            routes,
            next_id: AtomicU64::new(0),
        }
    }

    /// Ends every reading after the commits that it has been sent.
    pub fn close(&self) {
        lock(&self.routes).take();
    }
}

impl Committer for Readings {
    fn stages_files(&self) -> bool {
        self.stages_files
    }

    fn commit(&self, commit: Commit) {
        if let Some(route) = lock(&self.routes)
            .as_ref()
            .and_then(|routes| routes.get(&commit.split))
        {
            // A reading that is gone wants its commits dropped.
            let _ = route.send(commit);
        }
    }
}

impl Reader for Readings {
    fn start(
        &self,
        partition: &Partition,
        head: &Head,
        stop: &CancellationToken,
    ) -> Result<Box<dyn Reading>> {
        let offset = head.next;
        let end = self
            .ends
            .as_ref()
            .map_or(i64::MAX, |ends| ends.get(partition).copied().unwrap_or(0));
        let split = Arc::new(Split {
            id: self.next_id.fetch_add(1, Relaxed),
            partition: partition.clone(),
            offsets: offset..end,
            topic: self.topics.get(&partition.topic)?,
            topic_id: head.topic_id.clone(),
            undelivered: Undelivered::default(),
            truncation: OnceLock::new(),
        });
        info!("{partition}: reading from offset {offset}.");
        let (route, commits) = mpsc::unbounded_channel();
        if let Some(routes) = &mut *lock(&self.routes) {
            routes.insert(split.id, route);
        }
        self.metrics.set_position(partition, offset);
        let reading = SplitReading {
            split: split.clone(),
            commits,
            stop: stop.clone(),
            is_stopping: false,
            has_ended: false,
            has_warned_of_key: false,
            last: CutSummary {
                offset,
                ..CutSummary::default()
            },
            orders: self.orders.clone(),
            metrics: self.metrics.clone(),
            routes: self.routes.clone(),
        };
        reading.order(Order::Start(split));
        Ok(Box::new(reading))
    }
}

impl SplitReading {
    fn order(&self, order: Order) {
        // Once the lane has ended, the source ends every split itself.
        let _ = self.orders.send(order);
    }

    async fn next_commit(&mut self) -> Option<Commit> {
        if !self.is_stopping {
            if let Some(commit) = self.stop.run_until_cancelled(self.commits.recv()).await {
                return commit;
            }
            self.is_stopping = true;
            self.order(Order::Stop(self.split.clone()));
        }
        self.commits.recv().await
    }

    fn summarise(&self, commit: &Commit) -> CutSummary {
        let records = self.split.topic.own.planner.stream;
        let mut summary = CutSummary {
            offset: commit.offset,
            files: commit.files.len() as u64,
            ..CutSummary::default()
        };
        for file in &commit.files {
            summary.bytes += file.contents.bytes;
            if file.contents.plan.stream == records {
                summary.records += file.contents.rows;
            }
            if file.uploaded.is_renamed {
                summary.renamed = Some(file.uploaded.key.clone());
            }
        }
        summary
    }
}

#[async_trait]
impl Reading for SplitReading {
    async fn next_cut(&mut self) -> Result<Option<Box<dyn Cut>>> {
        if self.has_ended {
            // A partition that has been read as far as was wanted is not read again.
            if self.last.offset >= self.split.offsets.end {
                self.stop.cancelled().await;
            }
            return Ok(None);
        }
        let Some(commit) = self.next_commit().await else {
            return Ok(None);
        };
        self.split.undelivered.wait(commit.offset).await?;
        self.has_ended = commit.is_last;
        self.last = self.summarise(&commit);
        Ok(Some(Box::new(commit)))
    }

    fn truncation(&self) -> Option<String> {
        self.split.truncation.get().cloned()
    }

    fn on_committed(&mut self) {
        let CutSummary {
            offset,
            records,
            files,
            bytes,
            ..
        } = self.last;
        let partition = &self.split.partition;
        debug!(
            "{partition}: committed {} in {}, up to offset {offset}.",
            counted(records, "record"),
            counted(files, "file")
        );
        if let Some(key) = self.last.renamed.take().filter(|_| !self.has_warned_of_key) {
            self.has_warned_of_key = true;
            warn!(
                "{partition}: a file's key was taken, so it is stored as {key}. The two files may \
                 have the same records, unless the topic was recreated."
            );
        }
        self.metrics
            .on_commit(partition, offset, records, files, bytes);
    }
}

impl Drop for SplitReading {
    fn drop(&mut self) {
        if let Some(routes) = &mut *lock(&self.routes) {
            routes.remove(&self.split.id);
        }
        if !self.has_ended {
            self.order(Order::Discard(self.split.clone()));
        }
    }
}

impl Cut for Commit {
    fn offset(&self) -> i64 {
        self.offset
    }

    fn take_files(&mut self) -> Files {
        let mut files = Files {
            are_last: self.is_last,
            ..Files::default()
        };
        for mut file in self.files.drain(..) {
            files
                .uploads
                .extend(file.uploaded.staged.take().map(|staged| *staged));
            files.of_table.extend(file.into_table_file(None));
        }
        files
    }
}
