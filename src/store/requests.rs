//! Sends requests to a store, a limited number at a time and with retries.

use std::sync::Arc;

use tokio::sync::Semaphore;

use super::activity::Activity;
use super::backend::Store;
use super::error::{Attempt, StoreErrorKind};
use super::metadata::ObjectMetadata;
use super::retry::RetryPolicy;
use crate::config::Retries;
use crate::error::Result;

/// The most requests in flight. It bounds sockets, descriptors and blocking threads alike.
pub const MAX_REQUESTS: usize = 32;

/// A store, with the state that all requests to it share.
pub struct Requests {
    pub store: Arc<dyn Store>,
    pub retries: RetryPolicy,
    pub activity: Activity,
    permits: Semaphore,
}

impl Requests {
    pub fn new(store: Arc<dyn Store>, retries: Retries) -> Self {
        Self {
            store,
            retries: RetryPolicy::new(retries),
            activity: Activity::default(),
            permits: Semaphore::new(MAX_REQUESTS),
        }
    }

    /// Makes one attempt, as soon as fewer than [`MAX_REQUESTS`] are in flight.
    pub async fn once<T>(&self, attempt: impl Future<Output = Attempt<T>>) -> Attempt<T> {
        let _permit = self.permits.acquire().await;
        let outcome = attempt.await;
        self.retries.observe(&outcome);
        outcome
    }

    /// Repeats `attempt` until it succeeds or the retry policy gives up.
    pub async fn retrying<T, F: Future<Output = Attempt<T>>>(
        &self,
        attempt: impl Fn() -> F,
    ) -> Attempt<T> {
        let _pending = self.activity.begin();
        let mut backoff = self.retries.backoff();
        loop {
            match self.once(attempt()).await {
                Ok(value) => return Ok(value),
                Err(error) => backoff.wait(error).await?,
            }
        }
    }

    pub async fn head(&self, key: &str) -> Result<Option<ObjectMetadata>> {
        Ok(self.retrying(|| self.store.head(key)).await?)
    }

    /// A HEAD for a writer, to whom an object under another SSE-C key is one more taken key. What
    /// it returns must not decide a delete.
    pub async fn occupant(&self, key: &str) -> Result<Option<ObjectMetadata>> {
        Ok(self.retrying(|| self.occupant_once(key)).await?)
    }

    /// One attempt at [`Requests::occupant`], for callers that can go on without an answer.
    pub async fn try_head(&self, key: &str) -> Option<ObjectMetadata> {
        self.once(self.occupant_once(key)).await.ok().flatten()
    }

    async fn occupant_once(&self, key: &str) -> Attempt<Option<ObjectMetadata>> {
        match self.store.head(key).await {
            Err(error) if error.kind == StoreErrorKind::OtherCustomerKey => {
                Ok(Some(ObjectMetadata {
                    // No file has this id.
                    file_id: Some(String::new()),
                    ..ObjectMetadata::default()
                }))
            }
            outcome => outcome,
        }
    }
}
