//! Deletes a finished stream's old objects: those that were there at the start, and that the rule selects.

mod rule;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::pin::pin;

use foldhash::{HashMap, HashSet};
use futures_util::{StreamExt, TryStreamExt, future, stream};
use sha2::{Digest, Sha256};

pub use rule::{Generations, Replaces};

use super::seam::Level;
use super::{Engine, Plan};
use crate::config::OverwriteScope;
use crate::failure::{Failure, Result};
use crate::layout::Fit;
use crate::store::{Listed, MAX_REQUESTS};

/// After this many failed HEADs the store is down, and the rest would only wait out their retries.
const MAX_FAILURES: usize = 32;
const MAX_WAITING_KEYS: usize = 1000;

/// The objects that existed when the run started, as hashes of key and version, under each prefix.
pub struct Snapshot(BTreeMap<String, HashSet<[u8; 16]>>);

/// The folders that this run has written to, for each stream that overwrites only those.
#[derive(Default)]
pub struct Written(HashMap<usize, HashSet<String>>);

/// What a sweep finds of one stream.
struct Findings<'a> {
    stream: usize,
    /// Not yet deleted.
    old: Vec<String>,
    found: usize,
    deleted: usize,
    unlabelled: usize,
    /// Where this run, and earlier attempts at this generation, wrote.
    written_by_run: Option<&'a HashSet<String>>,
    written_earlier: HashSet<String>,
}

fn fingerprint(object: &Listed) -> [u8; 16] {
    let digest = Sha256::new().chain_update(&object.key).chain_update([0]).chain_update(&object.version).finalize();
    std::array::from_fn(|index| digest[index])
}

fn folder_of(key: &str) -> &str {
    key.rsplit_once('/').map_or("", |(folder, _)| folder)
}

impl Written {
    pub fn note(&mut self, plan: &Plan, stream: usize, key: &str) {
        if plan.overwrite_scope == OverwriteScope::Partition && plan.streams[stream].replaces.is_any() {
            self.0.entry(stream).or_default().insert(folder_of(key).to_owned());
        }
    }
}

impl Snapshot {
    pub async fn take(engine: &Engine) -> Result<Self> {
        let streams = engine.plan.streams.iter().filter(|stream| stream.replaces.is_any());
        let prefixes: HashSet<&str> = streams.map(|stream| stream.layout.fixed_prefix()).collect();
        let list = async |prefix: &str| {
            let add = |mut all: HashSet<_>, page: Vec<Listed>| {
                all.extend(page.iter().map(fingerprint));
                future::ok(all)
            };
            Ok((prefix.to_owned(), engine.bucket.list(prefix).try_fold(HashSet::default(), add).await?))
        };
        stream::iter(prefixes).map(list).buffer_unordered(MAX_REQUESTS).try_collect().await.map(Self)
    }

    /// Goes on after a failure with one prefix.
    pub async fn sweep(&self, engine: &Engine, streams: &[usize], written: &Written) -> Result<()> {
        let mut by_prefix = BTreeMap::<&str, Vec<Findings>>::new();
        for &stream in streams {
            let findings = Findings {
                stream,
                old: Vec::new(),
                found: 0,
                deleted: 0,
                unlabelled: 0,
                written_by_run: written.0.get(&stream),
                written_earlier: HashSet::default(),
            };
            by_prefix.entry(engine.plan.streams[stream].layout.fixed_prefix()).or_default().push(findings);
        }
        let sweeps = stream::iter(by_prefix).map(|(prefix, streams)| self.sweep_prefix(engine, prefix, streams));
        engine.first_of(
            sweeps.buffer_unordered(MAX_REQUESTS).collect::<Vec<_>>().await.into_iter().filter_map(Result::err),
        )
    }

    async fn sweep_prefix(&self, engine: &Engine, prefix: &str, mut streams: Vec<Findings<'_>>) -> Result<()> {
        let Some(existed) = self.0.get(prefix).filter(|existed| !existed.is_empty()) else { return Ok(()) };
        let failures = examine(engine, prefix, existed, &mut streams).await?;
        for mut findings in streams {
            findings.delete(engine).await?;
            findings.report(engine);
        }
        failures.into_iter().next().map_or(Ok(()), |failure| Err(failure.at("An object that may be old data was kept")))
    }
}

/// Reads the label of every old object that may be one of the streams'. Returns the HEADs that failed.
async fn examine(
    engine: &Engine,
    prefix: &str,
    existed: &HashSet<[u8; 16]>,
    streams: &mut [Findings<'_>],
) -> Result<Vec<Failure>> {
    let plans = &engine.plan.streams;
    let indices: Vec<usize> = streams.iter().map(|findings| findings.stream).collect();
    let mut failures = Vec::new();
    let mut pages = pin!(engine.bucket.list(prefix));
    while let Some(page) = pages.try_next().await? {
        let candidate = |object: Listed| {
            let fits = indices
                .iter()
                .enumerate()
                .map(|(place, &stream)| (place, plans[stream].layout.matcher.fit(&object.key)));
            let fits: Vec<(usize, Fit)> = fits.filter(|(_, fit)| *fit > Fit::None).collect();
            (!fits.is_empty()).then_some((object.key, fits))
        };
        let candidates = page.into_iter().filter(|object| existed.contains(&fingerprint(object))).filter_map(candidate);
        let head = async |(key, fits): (String, Vec<(usize, Fit)>)| (engine.bucket.head(&key).await, key, fits);
        let mut labelled = stream::iter(candidates).map(head).buffer_unordered(MAX_REQUESTS);
        while let Some((label, key, fits)) = labelled.next().await {
            match label {
                Ok(Some(label)) => {
                    for (place, fit) in fits {
                        let findings = &mut streams[place];
                        match rule::judge(&engine.plan, findings.stream, &key, fit, &label) {
                            rule::Verdict::Old => {
                                findings.unlabelled += usize::from(label.generation.is_none());
                                findings.found += 1;
                                findings.old.push(key.clone());
                            }
                            rule::Verdict::Current => _ = findings.written_earlier.insert(folder_of(&key).to_owned()),
                            rule::Verdict::Keep => {}
                        }
                    }
                }
                // Someone else's file that merely lies in the folder is no reason to fail.
                Err(failure)
                    if fits.iter().any(|&(place, fit)| fit > Fit::Folder || plans[indices[place]].transfers_files) =>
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
            for findings in streams.iter_mut().filter(|findings| findings.old.len() >= MAX_WAITING_KEYS) {
                findings.delete(engine).await?;
            }
        }
    }
    Ok(failures)
}

impl Findings<'_> {
    async fn delete(&mut self, engine: &Engine) -> Result<()> {
        let name = &engine.plan.streams[self.stream].name;
        if engine.plan.overwrite_scope == OverwriteScope::Partition {
            self.old.retain(|key| {
                self.written_by_run.is_some_and(|folders| folders.contains(folder_of(key)))
                    || self.written_earlier.contains(folder_of(key))
            });
        }
        engine
            .bucket
            .delete(&self.old)
            .await
            .map_err(|failure| failure.at(format!("Stream {name} has its new data, but its old data remains")))?;
        self.deleted += std::mem::take(&mut self.old).len();
        Ok(())
    }

    fn report(&self, engine: &Engine) {
        let (name, Self { found, deleted, unlabelled, .. }) = (&engine.plan.streams[self.stream].name, self);
        engine.reporter.log(Level::Info, &format!("Stream {name}: deleted {deleted} of {found} old objects found, of which {unlabelled} had no generation."));
    }
}
