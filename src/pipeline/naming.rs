//! Gives each file its number: in input order, and after those already in the bucket.

use std::hash::BuildHasher;
use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use foldhash::{HashMap, HashSet, quality::RandomState};
use futures_util::TryStreamExt;
use futures_util::future::try_join_all;
use tokio::sync::OnceCell;

use super::plan::Plan;
use crate::error::{Error, Result};
use crate::layout::{KeySeries, Layout, Uniqueness};
use crate::store::Bucket;
use crate::sync::lock;

/// Past this many objects under a path, finding the highest number takes too long.
const MAX_LISTED: usize = 10_000;
/// Past this many taken keys, another writer is ahead of us for good.
const MAX_COLLISIONS: u32 = 100;
/// The counters of at least this many of the latest paths are remembered. Another path is counted
/// again from a listing.
const MAX_REMEMBERED: usize = 25_000;
/// At least this many of the latest keys are remembered.
const MAX_CLAIMS: usize = 100_000;

#[derive(Default)]
pub struct Numbering {
    /// By the hash of the series' id. Two that collide share numbers, which does no harm.
    recent: HashMap<u64, Arc<Counter>>,
    /// Those that have not been used since `recent` was last full.
    older: HashMap<u64, Arc<Counter>>,
    hasher: RandomState,
    /// The latest date in the keys of a series whose counter was forgotten.
    forgotten_until: Option<jiff::Timestamp>,
    claims: Arc<Mutex<Claims>>,
}

/// The keys that this run has given out. Two series can meet: part 20 of `u` is part 0 of `u2`.
#[derive(Default)]
struct Claims {
    newer: HashSet<u64>,
    older: HashSet<u64>,
    hasher: RandomState,
}

impl Claims {
    /// Tells whether the key was still free.
    fn claim(&mut self, key: &str) -> bool {
        if self.newer.len() >= MAX_CLAIMS {
            self.older = std::mem::take(&mut self.newer);
        }
        let hash = self.hasher.hash_one(key);
        !self.older.contains(&hash) && self.newer.insert(hash)
    }
}

#[derive(Default)]
struct Counter {
    /// The date in the keys of the series, when it was first used.
    date: jiff::Timestamp,
    issued: AtomicU64,
    /// The first free number; `None` if there are too many objects to tell.
    first: OnceCell<Option<u64>>,
}

/// One file's place in its series, which becomes a key when its upload starts.
pub struct FileKey {
    series: KeySeries,
    counter: Arc<Counter>,
    place: u64,
    needs_listing: bool,
    collisions: u32,
    claims: Arc<Mutex<Claims>>,
}

impl Numbering {
    pub fn next_key(&mut self, series: KeySeries) -> FileKey {
        let counter = if series.is_single {
            Arc::default()
        } else {
            self.counter(&series)
        };
        let may_be_forgotten = self
            .forgotten_until
            .is_some_and(|until| series.date <= until);
        let needs_listing = match series.uniqueness {
            Uniqueness::None => true,
            Uniqueness::ByDate => may_be_forgotten,
            Uniqueness::ByUuid | Uniqueness::ByOffset => false,
        };
        let place = counter.issued.fetch_add(1, Relaxed);
        FileKey {
            series,
            counter,
            place,
            needs_listing,
            collisions: 0,
            claims: self.claims.clone(),
        }
    }

    fn counter(&mut self, series: &KeySeries) -> Arc<Counter> {
        if self.recent.len() >= MAX_REMEMBERED {
            self.forget_older();
        }
        let id = self.hasher.hash_one(&series.id);
        let new_counter = || {
            Arc::new(Counter {
                date: series.date,
                ..Counter::default()
            })
        };
        let counter = self
            .recent
            .entry(id)
            .or_insert_with(|| self.older.remove(&id).unwrap_or_else(new_counter));
        counter.clone()
    }

    fn forget_older(&mut self) {
        let older = std::mem::replace(&mut self.older, std::mem::take(&mut self.recent));
        for (id, counter) in older {
            // A listing cannot show the numbers of files that are still being written.
            if Arc::strong_count(&counter) > 1 {
                self.older.insert(id, counter);
            } else {
                self.forgotten_until = self.forgotten_until.max(Some(counter.date));
            }
        }
    }
}

impl FileKey {
    /// A key that seems free. Only the write itself can make sure.
    pub async fn free_key(&mut self, bucket: &Bucket, layout: &Layout) -> Result<String> {
        loop {
            let first = *self
                .counter
                .first
                .get_or_try_init(|| self.first_number(bucket, layout))
                .await?;
            let number = first
                .filter(|_| self.collisions < MAX_COLLISIONS)
                .map(|first| first + self.place);
            let key = self.series.key(number);
            // A file that was discarded leaves its key to the one that has the same first record.
            let is_unclaimed =
                self.series.uniqueness == Uniqueness::ByOffset || lock(&self.claims).claim(&key);
            // Looking first spares a whole upload, and guards stores that ignore the condition.
            if is_unclaimed
                && (!self.needs_listing
                    || number.is_none()
                    || bucket.try_head(&key).await.is_none())
            {
                return Ok(key);
            }
            self.move_on(&key)?;
        }
    }

    /// A key that the store has said is free, for a file that cannot move once it is uploaded. No
    /// such file appears before its siblings are uploaded too, so they all choose one number.
    pub async fn surely_free_key(&mut self, bucket: &Bucket, plan: &Plan) -> Result<String> {
        loop {
            let key = self.free_key(bucket, &plan.layout).await?;
            if self.series.uniqueness == Uniqueness::ByUuid {
                return Ok(key);
            }
            let keys = with_siblings(&key, &plan.settings.sibling_extensions);
            let taken = try_join_all(keys.iter().map(|key| bucket.is_taken(key))).await?;
            if !taken.contains(&true) {
                return Ok(key);
            }
            self.move_on(&key)?;
        }
    }

    /// Whether a file that is named by its first offset has found that name taken.
    pub fn is_renamed(&self) -> bool {
        self.series.uniqueness == Uniqueness::ByOffset && self.collisions > 0
    }

    /// Gives up a key that is taken.
    pub fn move_on(&mut self, taken: &str) -> Result<()> {
        // By now the number is a fresh UUID, which no other writer can have.
        if self.collisions > MAX_COLLISIONS {
            return Err(Error::system(format!(
                "The store says that every key is taken, even {taken}. Check that s3_endpoint is \
                 its S3 address."
            )));
        }
        self.place = self.counter.issued.fetch_add(1, Relaxed);
        self.collisions += 1;
        Ok(())
    }

    async fn first_number(&self, bucket: &Bucket, layout: &Layout) -> Result<Option<u64>> {
        let (mut first, mut listed) = (0, 0);
        if self.needs_listing {
            let mut pages = pin!(bucket.list(&self.series.prefix));
            while let Some(page) = pages.try_next().await? {
                listed += page.len();
                if listed > MAX_LISTED {
                    return Ok(None);
                }
                first = page
                    .iter()
                    .filter_map(|object| layout.number_in(&self.series, &object.key))
                    .fold(first, |first, taken| first.max(taken + 1));
            }
        }
        Ok(Some(first))
    }
}

/// `key` with each of the `extensions`, if it has one of them.
fn with_siblings(key: &str, extensions: &[String]) -> Vec<String> {
    let stems = extensions
        .iter()
        .filter_map(|extension| key.strip_suffix(extension));
    match stems.min_by_key(|stem| stem.len()) {
        Some(stem) => extensions
            .iter()
            .map(|extension| format!("{stem}{extension}"))
            .collect(),
        None => vec![key.to_owned()],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_busy_path_is_remembered_and_forgetting_does_not_last() {
        let settings = crate::config::StreamSettings::default();
        let inputs = crate::layout::KeyInputs::sample("d", &settings, ".csv", None);
        let layout = Layout::new(&inputs).unwrap();
        let series = |millis| layout.series("", jiff::Timestamp::from_millisecond(millis).unwrap());
        let mut numbering = Numbering::default();
        for millis in 1..=3 * MAX_REMEMBERED as i64 {
            assert!(
                !numbering.next_key(series(millis)).needs_listing,
                "a path of a later date is new"
            );
            if millis % 1000 == 0 {
                assert_eq!(
                    numbering.next_key(series(0)).place as i64,
                    millis / 1000 - 1
                );
            }
        }
        assert!(numbering.next_key(series(1)).needs_listing);
        assert!(numbering.recent.len() + numbering.older.len() <= 2 * MAX_REMEMBERED);
    }

    #[test]
    fn a_recent_key_is_claimed_only_once_and_old_ones_are_forgotten() {
        let mut claims = Claims::default();
        assert!(claims.claim("d/u21.csv"));
        for round in 0..2 {
            assert!(!claims.claim("d/u21.csv"));
            assert!((0..MAX_CLAIMS).all(|number| claims.claim(&format!("{round}/{number}"))));
        }
        assert!(claims.newer.len() + claims.older.len() <= 2 * MAX_CLAIMS);
    }
}
