//! Looks at each object of the snapshot, and deletes those that the rule selects.

use std::collections::BTreeMap;
use std::pin::pin;

use foldhash::{HashMap, HashSet};
use futures_util::{StreamExt, TryStreamExt, stream};
use tracing::{debug, info, warn};

use super::rule::{self, Verdict};
use super::snapshot::{Listing, Snapshot};
use crate::airbyte::plan::{SyncPlan, SyncStream};
use crate::config::OverwriteScope;
use crate::error::{Error, Result};
use crate::layout::Fit;
use crate::pipeline::StreamId;
use crate::store::{Bucket, MAX_REQUESTS, ObjectMetadata};
use crate::telemetry::counted;

/// After this many failed HEADs the store is down, and the rest would only wait out their retries.
const MAX_FAILURES: usize = 32;
const MAX_WAITING_KEYS: usize = 1000;
/// For each stream. At DEBUG, every deleted object is named.
const DELETES_NAMED: usize = 20;

/// The folders that this run has written to, for each stream that overwrites only those.
#[derive(Default)]
pub struct WrittenFolders(HashMap<StreamId, HashSet<String>>);

impl WrittenFolders {
    pub fn add(&mut self, plan: &SyncPlan, id: StreamId, key: &str) {
        let stream = &plan.streams[id];
        if plan.overwrite_scope == OverwriteScope::Partition && stream.replaces.is_any() {
            self.0
                .entry(id)
                .or_default()
                .insert(stream.plan.layout.partition_of(key));
        }
    }
}

pub struct Sweep<'a> {
    pub plan: &'a SyncPlan,
    pub bucket: &'a Bucket,
    pub snapshot: &'a Snapshot,
    pub written: &'a WrittenFolders,
}

/// What a sweep finds of one stream under one prefix.
#[derive(Default)]
struct Findings {
    stream: StreamId,
    /// Not yet deleted.
    old: Vec<String>,
    found: usize,
    deleted: usize,
    without_generation: usize,
    /// The files that earlier attempts at this generation left, the ids of those runs, and their
    /// folders.
    kept: u64,
    attempts: HashSet<String>,
    written_earlier: HashSet<String>,
}

/// An object whose key fits one or more of the streams that are being swept.
struct Candidate {
    key: String,
    /// Those streams' places among the findings.
    places: Vec<usize>,
    /// Someone else's file that merely lies in the folder is no reason to fail.
    must_be_read: bool,
}

impl Sweep<'_> {
    /// Goes on after an error with one prefix, and returns all of them.
    pub async fn run(&self, streams: &[StreamId]) -> Vec<Error> {
        let mut by_prefix = BTreeMap::<&str, Vec<Findings>>::new();
        for &stream in streams {
            for prefix in self.plan.streams[stream].plan.layout.prefixes() {
                by_prefix.entry(prefix).or_default().push(Findings {
                    stream,
                    ..Findings::default()
                });
            }
        }
        let sweeps = stream::iter(by_prefix).map(|(prefix, all)| self.sweep_prefix(prefix, all));
        let outcomes: Vec<_> = sweeps.buffer_unordered(MAX_REQUESTS).collect().await;
        outcomes.into_iter().filter_map(Result::err).collect()
    }

    async fn sweep_prefix(&self, prefix: &str, mut all: Vec<Findings>) -> Result<()> {
        let Some(existed) = self.snapshot.under(prefix) else {
            return Ok(());
        };
        let outcome = self.examine_and_delete(prefix, existed, &mut all).await;
        // What was deleted before a failure is gone too.
        for findings in &all {
            findings.report(&self.plan.streams[findings.stream]);
        }
        outcome
    }

    async fn examine_and_delete(
        &self,
        prefix: &str,
        existed: &Listing,
        all: &mut [Findings],
    ) -> Result<()> {
        let mut failed_heads = Vec::new();
        let mut pages = pin!(self.bucket.list(prefix));
        while failed_heads.len() < MAX_FAILURES
            && let Some(page) = pages.try_next().await?
        {
            let objects = page.into_iter().filter(|object| existed.contains(object));
            let candidates = objects
                .filter_map(|object| self.candidate(object.key, all))
                .collect();
            self.examine(candidates, all, &mut failed_heads).await;
            // Which partitions are replaced is known only at the end, but a whole stream's keys
            // need not pile up.
            if self.plan.overwrite_scope == OverwriteScope::Stream {
                for findings in all
                    .iter_mut()
                    .filter(|findings| findings.old.len() >= MAX_WAITING_KEYS)
                {
                    self.delete(findings).await?;
                }
            }
        }
        for findings in all {
            self.delete(findings).await?;
        }
        match failed_heads.into_iter().next() {
            Some(error) => Err(error.at("An object that may be old data was kept")),
            None => Ok(()),
        }
    }

    fn candidate(&self, key: String, all: &[Findings]) -> Option<Candidate> {
        let (mut places, mut must_be_read) = (Vec::new(), false);
        for (place, findings) in all.iter().enumerate() {
            let stream = &self.plan.streams[findings.stream];
            let fit = stream
                .plan
                .layout
                .fit(&key)
                .max(stream.plan.layout.cleaned_fit(&key));
            if fit > Fit::None {
                places.push(place);
                must_be_read |= fit > Fit::Folder || stream.transfers_files;
            }
        }
        (!places.is_empty()).then_some(Candidate {
            key,
            places,
            must_be_read,
        })
    }

    /// Reads each candidate's metadata, and judges it.
    async fn examine(
        &self,
        candidates: Vec<Candidate>,
        all: &mut [Findings],
        failed_heads: &mut Vec<Error>,
    ) {
        let head = async |candidate: Candidate| (self.bucket.head(&candidate.key).await, candidate);
        let mut answers = stream::iter(candidates)
            .map(head)
            .buffer_unordered(MAX_REQUESTS);
        while failed_heads.len() < MAX_FAILURES
            && let Some((answer, candidate)) = answers.next().await
        {
            match answer {
                Ok(Some(metadata)) => {
                    for place in candidate.places {
                        all[place].add(self.plan, &candidate.key, &metadata);
                    }
                }
                Err(error) if candidate.must_be_read => failed_heads.push(error),
                Ok(None) | Err(_) => {}
            }
        }
    }

    async fn delete(&self, findings: &mut Findings) -> Result<()> {
        let plan = &self.plan.streams[findings.stream].plan;
        let mut old = std::mem::take(&mut findings.old);
        if self.plan.overwrite_scope == OverwriteScope::Partition {
            let written_now = self.written.0.get(&findings.stream);
            old.retain(|key| {
                let folder = plan.layout.partition_of(key);
                written_now.is_some_and(|written| written.contains(&folder))
                    || findings.written_earlier.contains(&folder)
            });
        }
        let name = &plan.name;
        let on_deleted = |key: &str| {
            findings.deleted += 1;
            if findings.deleted <= DELETES_NAMED {
                info!("Stream {name}: deleted {}", self.bucket.url(key));
            } else {
                debug!("Stream {name}: deleted {}", self.bucket.url(key));
            }
        };
        let outcome = self.bucket.delete(&old, on_deleted).await;
        outcome.map_err(|error| {
            error.at(format!(
                "Stream {name} has its new data, but its old data remains"
            ))
        })
    }
}

impl Findings {
    fn add(&mut self, plan: &SyncPlan, key: &str, metadata: &ObjectMetadata) {
        match rule::judge(plan, self.stream, key, metadata) {
            Verdict::Old => {
                self.without_generation += usize::from(metadata.generation.is_none());
                self.found += 1;
                self.old.push(key.to_owned());
            }
            Verdict::Current => {
                self.kept += 1;
                let run_id = metadata
                    .file_id
                    .as_ref()
                    .and_then(|id| id.split('-').next());
                self.attempts.insert(run_id.unwrap_or_default().to_owned());
                if plan.overwrite_scope == OverwriteScope::Partition {
                    self.written_earlier
                        .insert(plan.streams[self.stream].plan.layout.partition_of(key));
                }
            }
            Verdict::Keep => {}
        }
    }

    fn report(&self, stream: &SyncStream) {
        let (name, generation) = (&stream.plan.name, stream.generation());
        let Self {
            found,
            deleted,
            without_generation,
            ..
        } = self;
        let unnamed = if *deleted > DELETES_NAMED {
            " LOG_LEVEL=DEBUG names them all."
        } else {
            ""
        };
        info!(
            "Stream {name}: deleted {deleted} of {found} old objects found, of which \
             {without_generation} had no generation.{unnamed}"
        );
        if self.kept > 0 {
            warn!(
                "Stream {name} keeps {} from {} at generation {generation}, since a retry resumes \
                 from the last STATE. Rows that were stored after that STATE may repeat. \
                 Deduplicate by the source's key, or overwrite once more.",
                counted(self.kept, "file"),
                counted(self.attempts.len() as u64, "earlier attempt")
            );
        }
    }
}
