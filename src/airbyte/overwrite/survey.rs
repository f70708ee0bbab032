//! Looks at each object of the snapshot, and sorts a stream's into those that go and those that
//! stay. It changes nothing.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Mutex;

use foldhash::{HashMap, HashSet};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::baseline::Baseline;
use super::rule::{self, Verdict};
use super::snapshot::{Listing, Snapshot};
use crate::airbyte::file_list::{FileList, FileLists, ListedFile};
use crate::airbyte::plan::SyncPlan;
use crate::config::OverwriteScope;
use crate::error::{Error, Result};
use crate::layout::Fit;
use crate::pipeline::StreamId;
use crate::store::{Bucket, Listed, MAX_REQUESTS, ObjectMetadata};
use crate::sync::lock;

/// After this many failed HEADs the store is down, and the rest would only wait out their retries.
const MAX_FAILURES: usize = 32;

pub struct Survey<'a> {
    pub plan: &'a SyncPlan,
    pub bucket: &'a Bucket,
    pub snapshot: &'a Snapshot,
    pub lists: &'a FileLists,
}

/// What one stream had in the bucket before this run.
pub struct Inventory {
    pub old: FileList,
    pub kept: FileList,
    /// Why the two lists may lack objects.
    pub error: Option<Error>,
    pub(super) without_generation: usize,
    /// Empty unless the stream has a `min_overwrite_percent`.
    pub(super) baseline: Baseline,
    pub(super) earlier: EarlierAttempts,
}

/// The files that earlier attempts at this generation left.
#[derive(Default)]
pub(super) struct EarlierAttempts {
    pub files: u64,
    pub bytes: u64,
    pub run_ids: HashSet<String>,
    /// Empty unless the stream overwrites only the folders that it writes to.
    pub folders: HashSet<String>,
}

type Inventories = Mutex<HashMap<StreamId, Inventory>>;

/// An object whose key fits one or more of the streams that are being surveyed.
struct Candidate {
    object: Listed,
    streams: Vec<StreamId>,
    /// Someone else's file that merely lies in the folder is no reason to fail.
    must_be_read: bool,
}

impl Survey<'_> {
    /// A stream whose folders were empty at the start has no inventory.
    pub async fn run(&self, streams: &[StreamId]) -> HashMap<StreamId, Inventory> {
        let (mut by_prefix, mut all) = (BTreeMap::new(), HashMap::default());
        for &stream in streams {
            for prefix in self.plan.streams[stream].plan.layout.prefixes() {
                let Some(existed) = self.snapshot.under(prefix) else {
                    continue;
                };
                let (_, sharers) = by_prefix.entry(prefix).or_insert((existed, Vec::new()));
                sharers.push(stream);
                all.insert(stream, Inventory::new(self.lists));
            }
        }
        let all = Mutex::new(all);
        let survey = async |(prefix, (existed, streams)): (&str, (&Listing, Vec<StreamId>))| {
            if let Err(error) = self.survey_prefix(prefix, existed, &streams, &all).await {
                update(&all, &streams, |_, inventory| {
                    inventory.error = Some(error.clone())
                });
            }
        };
        stream::iter(by_prefix)
            .for_each_concurrent(MAX_REQUESTS, survey)
            .await;
        std::mem::take(&mut lock(&all))
    }

    async fn survey_prefix(
        &self,
        prefix: &str,
        existed: &Listing,
        streams: &[StreamId],
        all: &Inventories,
    ) -> Result<()> {
        let mut failed_heads = Vec::new();
        let mut pages = pin!(self.bucket.list(prefix));
        while failed_heads.len() < MAX_FAILURES
            && let Some(page) = pages.try_next().await?
        {
            let objects = page.into_iter().filter(|object| existed.contains(object));
            let candidates = objects.filter_map(|object| self.candidate(object, streams));
            self.examine(candidates, all, &mut failed_heads).await;
        }
        match failed_heads.into_iter().next() {
            Some(error) => Err(error.at("An object that may be old data was kept")),
            None => Ok(()),
        }
    }

    fn candidate(&self, object: Listed, streams: &[StreamId]) -> Option<Candidate> {
        let (mut fitting, mut must_be_read) = (Vec::new(), false);
        for &id in streams {
            let stream = &self.plan.streams[id];
            let layout = &stream.plan.layout;
            let fit = layout.fit(&object.key).max(layout.cleaned_fit(&object.key));
            if fit > Fit::None {
                fitting.push(id);
                must_be_read |= fit > Fit::Folder || stream.transfers_files;
            }
        }
        (!fitting.is_empty()).then_some(Candidate {
            object,
            streams: fitting,
            must_be_read,
        })
    }

    /// Reads each candidate's metadata, and judges it.
    async fn examine(
        &self,
        candidates: impl Iterator<Item = Candidate>,
        all: &Inventories,
        failed_heads: &mut Vec<Error>,
    ) {
        let head =
            async |candidate: Candidate| (self.bucket.head(&candidate.object.key).await, candidate);
        let mut answers = stream::iter(candidates)
            .map(head)
            .buffer_unordered(MAX_REQUESTS);
        while failed_heads.len() < MAX_FAILURES
            && let Some((answer, candidate)) = answers.next().await
        {
            match answer {
                Ok(Some(metadata)) => update(all, &candidate.streams, |stream, inventory| {
                    inventory.add(self.plan, stream, &candidate.object, &metadata)
                }),
                Err(error) if candidate.must_be_read => failed_heads.push(error),
                Ok(None) | Err(_) => {}
            }
        }
    }
}

fn update(all: &Inventories, streams: &[StreamId], change: impl Fn(StreamId, &mut Inventory)) {
    let mut all = lock(all);
    for &stream in streams {
        if let Some(inventory) = all.get_mut(&stream) {
            change(stream, inventory);
        }
    }
}

impl Inventory {
    fn new(lists: &FileLists) -> Self {
        Self {
            old: lists.empty(),
            kept: lists.empty(),
            error: None,
            without_generation: 0,
            baseline: Baseline::default(),
            earlier: EarlierAttempts::default(),
        }
    }

    fn add(
        &mut self,
        plan: &SyncPlan,
        stream: StreamId,
        object: &Listed,
        metadata: &ObjectMetadata,
    ) {
        let file = ListedFile {
            key: object.key.clone(),
            size: object.size,
            rows: metadata.is_transferred.then_some(0),
        };
        let own = &plan.streams[stream].plan;
        let folder = (plan.overwrite_scope == OverwriteScope::Partition)
            .then(|| own.layout.partition_of(&object.key));
        match rule::judge(plan, stream, &object.key, metadata) {
            Verdict::Old => {
                self.without_generation += usize::from(metadata.generation.is_none());
                self.old.push(&file);
                if own.settings.min_overwrite_percent > 0 {
                    self.baseline
                        .add(folder.unwrap_or_default(), metadata, object.size);
                }
            }
            Verdict::Current => {
                self.kept.push(&file);
                let earlier = &mut self.earlier;
                earlier.files += 1;
                earlier.bytes += object.size;
                earlier
                    .run_ids
                    .insert(metadata.run_id().unwrap_or_default().to_owned());
                earlier.folders.extend(folder);
            }
            Verdict::Retained => self.kept.push(&file),
            Verdict::Keep => {}
        }
    }
}
