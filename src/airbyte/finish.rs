//! What follows the last upload: each stream's manifest, and then the deletion of its old data.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use tracing::warn;

use super::completion::Completion;
use super::manifest::{Manifests, Status};
use super::overwrite::{Inventory, Survey, Sweep};
use super::plan::SyncStream;
use super::written::{StreamFiles, Written};
use crate::error::{Error, Result};
use crate::store::MAX_REQUESTS;

/// How long a run that could not store its files tries to write manifests, since its store may be
/// what failed.
const FAILED_MANIFEST_TIMEOUT: Duration = Duration::from_secs(15);

pub struct Finish<'a> {
    pub survey: Survey<'a>,
    pub manifests: Manifests<'a>,
}

impl Finish<'_> {
    /// Ends each stream as `completion` judges it. It goes on after an error with one stream, and
    /// returns all of them.
    pub async fn run(&self, completion: &Completion, written: &mut Written) -> Vec<Error> {
        let mut inventories = self.survey.run(&completion.replaced).await;
        let finish = |(id, stream)| {
            let (files, inventory) = (written.take(id), inventories.remove(&id));
            self.finish_stream(stream, completion.is_whole(id), files, inventory)
        };
        let streams = stream::iter(self.survey.plan.streams.iter().enumerate());
        let outcomes: Vec<_> = streams.map(finish).buffered(MAX_REQUESTS).collect().await;
        outcomes.into_iter().filter_map(Result::err).collect()
    }

    /// Ends a run that could not store all its files.
    pub async fn after_failure(&self, written: &mut Written) -> Vec<Error> {
        let unfinished = Completion::default();
        let outcome =
            tokio::time::timeout(FAILED_MANIFEST_TIMEOUT, self.run(&unfinished, written)).await;
        outcome.unwrap_or_else(|_| {
            vec![Error::transient(
                "The store did not take the manifests that mark this sync as failed.",
            )]
        })
    }

    async fn finish_stream(
        &self,
        stream: &SyncStream,
        is_whole: bool,
        mut files: StreamFiles,
        inventory: Option<Inventory>,
    ) -> Result<()> {
        let (plan, manifests) = (self.survey.plan, &self.manifests);
        let Some(inventory) = inventory else {
            let status = if is_whole {
                Status::Complete
            } else {
                Status::Failed
            };
            return manifests.write(stream, status, &mut files, None).await;
        };
        let approved = async {
            let mut sweep = Sweep::approve(plan, stream, inventory, &files)?;
            // Readers of the manifest must have moved to the new files before the old ones go.
            let inventory = Some(&mut sweep.inventory);
            manifests
                .write(stream, Status::Complete, &mut files, inventory)
                .await?;
            Ok(sweep)
        };
        match approved.await {
            Ok(sweep) => sweep.delete(self.survey.bucket).await,
            Err(error) => {
                if let Err(second) = manifests
                    .write(stream, Status::Failed, &mut files, None)
                    .await
                {
                    warn!("{second}");
                }
                Err(error)
            }
        }
    }
}
