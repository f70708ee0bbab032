//! Runs a table's work on threads of its own, since much of it takes the processor or the disk.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, oneshot};
use tokio_util::sync::CancellationToken;

use super::table::OpenTable;
use crate::error::{Error, Result};
use crate::pipeline::{Binding, Completeness, Table, TableBatch, TableRequest};
use crate::sync::lock;

const THREADS: u32 = 8;
/// The partitions of a topic are cut at about one time, and this lets them share a snapshot.
const LINGER: Duration = Duration::from_millis(50);
/// How long work that has been stopped gets to notice.
const CLOSING_TIME: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Threads {
    free: Arc<Semaphore>,
    stop: CancellationToken,
}

pub struct TableService(Arc<Shared>);

type Waiting = (TableBatch, oneshot::Sender<Result<bool>>);

struct Shared {
    table: OpenTable,
    threads: Threads,
    /// The batches that the next commit takes.
    waiting: Mutex<Vec<Waiting>>,
    /// The bookmarks for which a batch may come at any time. Only they are worth lingering for.
    expected: Mutex<HashSet<String>>,
    /// Commits and maintenance take turns, since each would only make the other start again.
    turn: tokio::sync::Mutex<()>,
}

fn stopped() -> Error {
    Error::transient("The run was stopped before the work on a table was done.")
}

impl Threads {
    pub fn new(stop: &CancellationToken) -> Self {
        Self {
            free: Arc::new(Semaphore::new(THREADS as usize)),
            stop: stop.child_token(),
        }
    }

    pub async fn run<T: Send + 'static>(
        &self,
        work: impl AsyncFnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let thread = self
            .free
            .clone()
            .acquire_owned()
            .await
            .map_err(|_| stopped())?;
        let (stop, runtime) = (self.stop.clone(), Handle::current());
        let running = tokio::task::spawn_blocking(move || {
            let _thread = thread;
            runtime.block_on(stop.run_until_cancelled(work()))
        });
        let outcome = running
            .await
            .map_err(|error| Error::system(format!("The work on a table has failed: {error}.")));
        outcome?.unwrap_or_else(|| Err(stopped()))
    }

    /// Stops what still runs, which is as safe as a crash. It must not outlive the runtime.
    pub async fn close(&self) {
        self.stop.cancel();
        _ = tokio::time::timeout(CLOSING_TIME, self.free.acquire_many(THREADS)).await;
        self.free.close();
    }
}

impl TableService {
    pub fn new(table: OpenTable, threads: Threads) -> Self {
        Self(Arc::new(Shared {
            table,
            threads,
            waiting: Mutex::default(),
            expected: Mutex::default(),
            turn: Default::default(),
        }))
    }
}

impl Shared {
    async fn run<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl AsyncFnOnce(&OpenTable) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let this = self.clone();
        let outcome = self
            .threads
            .run(async move || work(&this.table).await)
            .await;
        outcome.map_err(|error| error.at(format!("Table {}", self.table.target.ident)))
    }

    async fn commit_waiting(self: Arc<Self>, has_bookmark: bool, lingers: bool) {
        if lingers {
            tokio::time::sleep(LINGER).await;
        }
        let _turn = self.turn.lock().await;
        let (batches, replies): (Vec<_>, Vec<_>) = std::mem::take(&mut *lock(&self.waiting))
            .into_iter()
            .unzip();
        if batches.is_empty() {
            return;
        }
        let outcome = self.run(async |table| table.commit(batches).await).await;
        for (place, reply) in replies.into_iter().enumerate() {
            // Whoever has stopped waiting finds out from the bookmark.
            _ = reply.send(
                outcome
                    .as_ref()
                    .map(|landed| landed[place])
                    .map_err(Error::clone),
            );
        }
        if outcome.is_ok() {
            let maintain = async move |table: &OpenTable| {
                table.maintain_if_due(has_bookmark).await;
                Ok(())
            };
            _ = self.run(maintain).await;
        }
    }
}

#[async_trait]
impl Table for TableService {
    fn location(&self) -> String {
        self.0.table.location.clone()
    }

    async fn bind(&self, request: TableRequest) -> Result<Arc<dyn Binding>> {
        Ok(self
            .0
            .run(async move |table| table.bind(&request).await)
            .await?)
    }

    async fn bookmark(&self, name: &str) -> Result<Option<String>> {
        let name = name.to_owned();
        lock(&self.0.expected).insert(name.clone());
        self.0
            .run(async move |table| table.bookmark(&name).await)
            .await
    }

    async fn commit(&self, batch: TableBatch) -> Result<bool> {
        let ((sender, reply), swap) = (oneshot::channel(), batch.bookmark.clone());
        lock(&self.0.waiting).push((batch, sender));
        let lingers = swap.as_ref().is_some_and(|swap| {
            let mut expected = lock(&self.0.expected);
            expected.remove(&swap.name);
            !expected.is_empty()
        });
        tokio::spawn(self.0.clone().commit_waiting(swap.is_some(), lingers));
        let outcome = reply.await.map_err(|_| stopped())?;
        let next = swap.filter(|swap| !swap.is_last).map(|swap| swap.name);
        lock(&self.0.expected).extend(next);
        outcome
    }

    async fn finish(&self, ending: Completeness) -> Result<()> {
        let _turn = self.0.turn.lock().await;
        self.0
            .run(async move |table| table.finish(ending).await)
            .await
    }
}
