//! Decides whether one stream's old objects may go, and deletes them.

use tracing::{debug, info, warn};

use super::survey::Inventory;
use crate::airbyte::file_list::FileList;
use crate::airbyte::generations::Replaces;
use crate::airbyte::plan::{SyncPlan, SyncStream};
use crate::airbyte::written::StreamFiles;
use crate::config::OverwriteScope;
use crate::error::{Error, Result};
use crate::store::Bucket;
use crate::telemetry::counted;

const KEYS_AT_ONCE: usize = 1000;
/// For each stream. At DEBUG, every deleted object is named.
const DELETES_NAMED: u64 = 20;

pub struct Sweep<'a> {
    stream: &'a SyncStream,
    pub inventory: Inventory,
    /// How many old objects there are, in every partition.
    found: u64,
}

impl<'a> Sweep<'a> {
    /// An error means that nothing may be deleted.
    pub fn approve(
        plan: &SyncPlan,
        stream: &'a SyncStream,
        inventory: Inventory,
        written: &StreamFiles,
    ) -> Result<Self> {
        let mut sweep = Self {
            stream,
            found: inventory.old.count(),
            inventory,
        };
        sweep.warn_of_earlier_attempts();
        // A manifest and a comparison of sizes are both wrong unless every object is known.
        let needs_every_object =
            plan.writes_manifests || stream.plan.settings.min_overwrite_percent > 0;
        if let Some(error) = sweep.inventory.error.take_if(|_| needs_every_object) {
            return Err(sweep.explain(error));
        }
        if plan.overwrite_scope == OverwriteScope::Partition {
            sweep.keep_unwritten_partitions(written)?;
        }
        sweep.check_size(written)?;
        Ok(sweep)
    }

    fn keep_unwritten_partitions(&mut self, written: &StreamFiles) -> Result<()> {
        let Inventory {
            old,
            kept,
            earlier,
            baseline,
            ..
        } = &mut self.inventory;
        let is_written =
            |folder: &str| written.folders.contains(folder) || earlier.folders.contains(folder);
        baseline.retain_folders(is_written);
        old.retain(|file| {
            let is_replaced = is_written(&self.stream.plan.layout.partition_of(&file.key));
            if !is_replaced {
                kept.push(file);
            }
            is_replaced
        })
    }

    fn check_size(&self, written: &StreamFiles) -> Result<()> {
        let least = self.stream.plan.settings.min_overwrite_percent;
        let new = written.total.bytes + self.inventory.earlier.bytes;
        let old = self.inventory.baseline.bytes();
        if u128::from(new) * 100 >= u128::from(old) * u128::from(least) {
            return Ok(());
        }
        let outcome = match new {
            0 => "The old data was kept, and there are no new files",
            _ => {
                "The old data was kept, and the new files stay too, so readers of the folder see \
                 both"
            }
        };
        let retry = match self.stream.replaces {
            _ if new == 0 => "",
            Replaces::EarlierRuns => "",
            // Nothing tells a retry that starts over from one that resumes.
            _ => {
                " at a new generation, since a retry at this one keeps these files and counts them"
            }
        };
        Err(Error::config(format!(
            "Stream {} would replace {old} bytes with {new} bytes, which is less than the {least}% \
             of min_overwrite_percent. {outcome}. Fix the source and run the sync again{retry}. If \
             the stream has really shrunk, lower that setting for one sync.",
            self.stream.plan.name
        )))
    }

    /// Also fails if the survey did, once the objects that it found are gone.
    pub async fn delete(mut self, bucket: &Bucket) -> Result<()> {
        let name = &self.stream.plan.name;
        let mut deleted = 0;
        let on_deleted = |key: &str| {
            deleted += 1;
            match deleted {
                // The store has logged it.
                _ if bucket.is_dry_run() => {}
                ..=DELETES_NAMED => info!("Stream {name}: deleted {}", bucket.url(key)),
                _ => debug!("Stream {name}: deleted {}", bucket.url(key)),
            }
        };
        let outcome = delete_all(&mut self.inventory.old, bucket, on_deleted).await;
        // What was deleted before a failure is gone too.
        self.report(deleted, bucket);
        outcome.map_err(|error| self.explain(error))?;
        self.inventory.error.map_or(Ok(()), Err)
    }

    fn explain(&self, error: Error) -> Error {
        let name = &self.stream.plan.name;
        error.at(format!(
            "Stream {name} has its new data, but its old data remains"
        ))
    }

    fn report(&self, deleted: u64, bucket: &Bucket) {
        let (verb, unnamed) = match deleted {
            _ if bucket.is_dry_run() => ("would delete", ""),
            ..=DELETES_NAMED => ("deleted", ""),
            _ => ("deleted", " LOG_LEVEL=DEBUG names them all."),
        };
        let foreign = match self.inventory.without_generation {
            0 => String::new(),
            count => format!(", of which {count} had no generation"),
        };
        info!(
            "Stream {}: {verb} {deleted} of {} old objects found{foreign}.{unnamed}",
            self.stream.plan.name, self.found
        );
    }

    fn warn_of_earlier_attempts(&self) {
        let earlier = &self.inventory.earlier;
        if earlier.files > 0 {
            warn!(
                "Stream {} keeps {} from {} at generation {}, since a retry resumes from the last \
                 STATE. Rows that were stored after that STATE may repeat. Deduplicate by the \
                 source's key, or overwrite once more.",
                self.stream.plan.name,
                counted(earlier.files, "file"),
                counted(earlier.run_ids.len() as u64, "earlier attempt"),
                self.stream.generation()
            );
        }
    }
}

async fn delete_all(
    files: &mut FileList,
    bucket: &Bucket,
    mut on_deleted: impl FnMut(&str),
) -> Result<()> {
    while files.count() > 0 {
        let mut keys = Vec::new();
        while keys.len() < KEYS_AT_ONCE
            && let Some(file) = files.pop()?
        {
            keys.push(file.key);
        }
        bucket.delete(&keys, &mut on_deleted).await?;
    }
    Ok(())
}
