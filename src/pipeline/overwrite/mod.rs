//! Deletes a finished stream's old objects: those that were there at the start, and that the rule selects.

mod rule;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::pin::pin;

use foldhash::{HashMap, HashSet};
use futures_util::{StreamExt, TryStreamExt, future, stream};
use sha2::{Digest, Sha256};
use tracing::{debug, info, warn};

pub use rule::{Generations, Replaces};

use super::plan::StreamPlan;
use super::{Engine, Plan};
use crate::config::OverwriteScope;
use crate::error::{Error, Result};
use crate::layout::Fit;
use crate::store::{Listed, MAX_REQUESTS, ObjectMetadata};
use crate::telemetry::counted;

/// After this many failed HEADs the store is down, and the rest would only wait out their retries.
const MAX_FAILURES: usize = 32;
const MAX_WAITING_KEYS: usize = 1000;
/// For each stream. At DEBUG, every deleted object is named.
const DELETES_NAMED: usize = 20;

/// The objects that existed when the run started, as hashes of key and version, under each prefix.
pub struct Snapshot(BTreeMap<String, HashSet<[u8; 16]>>);

/// The folders that this run has written to, for each stream that overwrites only those.
#[derive(Default)]
pub struct Written(HashMap<usize, HashSet<String>>);

/// What a sweep finds of one stream.
#[derive(Default)]
struct Findings<'a> {
    stream: usize,
    /// Not yet deleted.
    old: Vec<String>,
    found: usize,
    deleted: usize,
    unlabelled: usize,
    /// The files that earlier attempts at this generation left, and the ids of those runs.
    kept: u64,
    attempts: HashSet<String>,
    /// Where this run, and earlier attempts at this generation, wrote.
    written_by_run: Option<&'a HashSet<String>>,
    written_earlier: HashSet<String>,
}

fn fingerprint(object: &Listed) -> [u8; 16] {
    let digest = Sha256::new()
        .chain_update(&object.key)
        .chain_update([0])
        .chain_update(&object.version)
        .finalize();
    std::array::from_fn(|index| digest[index])
}

impl Written {
    pub fn note(&mut self, plan: &Plan, stream: usize, key: &str) {
        if plan.overwrite_scope == OverwriteScope::Partition
            && plan.streams[stream].replaces.is_any()
        {
            self.0
                .entry(stream)
                .or_default()
                .insert(plan.streams[stream].layout.partition_of(key));
        }
    }
}

impl Snapshot {
    pub async fn take(engine: &Engine) -> Result<Self> {
        let streams = engine
            .plan
            .streams
            .iter()
            .filter(|stream| stream.replaces.is_any());
        let prefixes: HashSet<&str> = streams
            .flat_map(|stream| stream.layout.prefixes())
            .collect();
        let list = async |prefix: &str| {
            let add = |mut all: HashSet<_>, page: Vec<Listed>| {
                all.extend(page.iter().map(fingerprint));
                future::ok(all)
            };
            Ok((
                prefix.to_owned(),
                engine
                    .bucket
                    .list(prefix)
                    .try_fold(HashSet::default(), add)
                    .await?,
            ))
        };
        stream::iter(prefixes)
            .map(list)
            .buffer_unordered(MAX_REQUESTS)
            .try_collect()
            .await
            .map(Self)
    }

    pub fn memory(&self) -> usize {
        self.0
            .values()
            .map(|hashes| hashes.capacity() * (size_of::<[u8; 16]>() + 4))
            .sum()
    }

    /// Goes on after a failure with one prefix.
    pub async fn sweep(&self, engine: &Engine, streams: &[usize], written: &Written) -> Result<()> {
        let mut by_prefix = BTreeMap::<&str, Vec<Findings>>::new();
        for &stream in streams {
            for prefix in engine.plan.streams[stream].layout.prefixes() {
                let findings = Findings {
                    stream,
                    written_by_run: written.0.get(&stream),
                    ..Findings::default()
                };
                by_prefix.entry(prefix).or_default().push(findings);
            }
        }
        let sweeps = stream::iter(by_prefix)
            .map(|(prefix, streams)| self.sweep_prefix(engine, prefix, streams));
        engine.first_of(
            sweeps
                .buffer_unordered(MAX_REQUESTS)
                .collect::<Vec<_>>()
                .await
                .into_iter()
                .filter_map(Result::err),
        )
    }

    async fn sweep_prefix(
        &self,
        engine: &Engine,
        prefix: &str,
        mut streams: Vec<Findings<'_>>,
    ) -> Result<()> {
        let Some(existed) = self.0.get(prefix).filter(|existed| !existed.is_empty()) else {
            return Ok(());
        };
        let outcome = async {
            let failures = examine(engine, prefix, existed, &mut streams).await?;
            for findings in &mut streams {
                findings.delete(engine).await?;
            }
            Ok::<_, Error>(failures)
        }
        .await;
        // What was deleted before a failure is gone too.
        streams.iter().for_each(|findings| findings.report(engine));
        outcome?.into_iter().next().map_or(Ok(()), |failure| {
            Err(failure.at("An object that may be old data was kept"))
        })
    }
}

/// Reads the label of every old object that may be one of the streams'. Returns the HEADs that failed.
async fn examine(
    engine: &Engine,
    prefix: &str,
    existed: &HashSet<[u8; 16]>,
    streams: &mut [Findings<'_>],
) -> Result<Vec<Error>> {
    let plans = &engine.plan.streams;
    let indices: Vec<usize> = streams.iter().map(|findings| findings.stream).collect();
    let mut failures = Vec::new();
    let mut pages = pin!(engine.bucket.list(prefix));
    while let Some(page) = pages.try_next().await? {
        let candidate = |object: Listed| {
            let fits = indices
                .iter()
                .enumerate()
                .map(|(place, &stream)| (place, &plans[stream].layout))
                .map(|(place, layout)| {
                    (
                        place,
                        layout.fit(&object.key).max(layout.cleaned_fit(&object.key)),
                    )
                });
            let fits: Vec<(usize, Fit)> = fits.filter(|(_, fit)| *fit > Fit::None).collect();
            (!fits.is_empty()).then_some((object.key, fits))
        };
        let candidates = page
            .into_iter()
            .filter(|object| existed.contains(&fingerprint(object)))
            .filter_map(candidate);
        let head = async |(key, fits): (String, Vec<(usize, Fit)>)| {
            (engine.bucket.head(&key).await, key, fits)
        };
        let mut labelled = stream::iter(candidates)
            .map(head)
            .buffer_unordered(MAX_REQUESTS);
        while let Some((label, key, fits)) = labelled.next().await {
            match label {
                Ok(Some(label)) => {
                    for (place, _) in fits {
                        let findings = &mut streams[place];
                        match rule::judge(&engine.plan, findings.stream, &key, &label) {
                            rule::Verdict::Old => {
                                findings.unlabelled += usize::from(label.generation.is_none());
                                findings.found += 1;
                                findings.old.push(key.clone());
                            }
                            rule::Verdict::Current => findings.keep(&engine.plan, &key, &label),
                            rule::Verdict::Keep => {}
                        }
                    }
                }
                // Someone else's file that merely lies in the folder is no reason to fail.
                Err(failure)
                    if fits.iter().any(|&(place, fit)| {
                        fit > Fit::Folder || plans[indices[place]].transfers_files
                    }) =>
                {
                    failures.push(failure)
                }
                _ => {}
            }
            if failures.len() >= MAX_FAILURES {
                return Ok(failures);
            }
        }
        // Which partitions are replaced is known only at the end, but a whole stream's keys need not pile up.
        if engine.plan.overwrite_scope == OverwriteScope::Stream {
            for findings in streams
                .iter_mut()
                .filter(|findings| findings.old.len() >= MAX_WAITING_KEYS)
            {
                findings.delete(engine).await?;
            }
        }
    }
    Ok(failures)
}

impl Findings<'_> {
    /// Notes an object of the generation that is being written.
    fn keep(&mut self, plan: &Plan, key: &str, label: &ObjectMetadata) {
        self.kept += 1;
        let run_id = label.file_id.as_ref().and_then(|id| id.split('-').next());
        self.attempts.insert(run_id.unwrap_or_default().to_owned());
        if plan.overwrite_scope == OverwriteScope::Partition {
            self.written_earlier
                .insert(plan.streams[self.stream].layout.partition_of(key));
        }
    }

    async fn delete(&mut self, engine: &Engine) -> Result<()> {
        let StreamPlan { name, layout, .. } = &engine.plan.streams[self.stream];
        let mut old = std::mem::take(&mut self.old);
        if engine.plan.overwrite_scope == OverwriteScope::Partition {
            old.retain(|key| {
                let partition = layout.partition_of(key);
                self.written_by_run
                    .is_some_and(|written| written.contains(&partition))
                    || self.written_earlier.contains(&partition)
            });
        }
        let on_deleted = |key: &str| {
            self.deleted += 1;
            if self.deleted <= DELETES_NAMED {
                info!("Stream {name}: deleted {}", engine.bucket.url(key));
            } else {
                debug!("Stream {name}: deleted {}", engine.bucket.url(key));
            }
        };
        let outcome = engine.bucket.delete(&old, on_deleted).await;
        outcome.map_err(|failure| {
            failure.at(format!(
                "Stream {name} has its new data, but its old data remains"
            ))
        })
    }

    fn report(&self, engine: &Engine) {
        let StreamPlan {
            name, generation, ..
        } = &engine.plan.streams[self.stream];
        let Self {
            found,
            deleted,
            unlabelled,
            ..
        } = self;
        let unnamed = if *deleted > DELETES_NAMED {
            " LOG_LEVEL=DEBUG names them all."
        } else {
            ""
        };
        info!(
            "Stream {name}: deleted {deleted} of {found} old objects found, of which {unlabelled} had no generation.{unnamed}"
        );
        if self.kept > 0 {
            warn!(
                "Stream {name} keeps {} from {} at generation {generation}, since a retry resumes from the last STATE. \
                 Rows that were stored after that STATE may repeat. Deduplicate by the source's key, or overwrite once more.",
                counted(self.kept, "file"),
                counted(self.attempts.len() as u64, "earlier attempt")
            );
        }
    }
}
