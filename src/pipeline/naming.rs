//! Gives each file its number: in input order, and after those already in the bucket.

use std::hash::BuildHasher;
use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use foldhash::{HashMap, HashSet, quality::RandomState};
use futures_util::TryStreamExt;
use tokio::sync::OnceCell;

use crate::error::{Error, Result};
use crate::layout::{KeySeries, Layout};
use crate::store::Bucket;
use crate::sync::lock;

/// Past this many objects under a path, finding the highest number takes too long.
const MAX_LISTED: usize = 10_000;
/// Past this many taken keys, another writer is ahead of us for good.
const MAX_COLLISIONS: u32 = 100;
/// Past this many paths, the idle ones are forgotten, and counted again from a listing if need be.
const MAX_REMEMBERED: usize = 50_000;
/// At least this many of the latest keys are remembered.
const MAX_CLAIMS: usize = 100_000;

#[derive(Default)]
pub struct Numbering {
    /// By the hash of the series' id. Two that collide share numbers, which does no harm.
    counters: HashMap<u64, Arc<Counter>>,
    hasher: RandomState,
    has_forgotten: bool,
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
    issued: AtomicU64,
    /// The first free number; `None` if there are too many objects to tell.
    first: OnceCell<Option<u64>>,
}

/// One file's place in its series.
pub struct Ticket {
    series: KeySeries,
    counter: Arc<Counter>,
    place: u64,
    needs_listing: bool,
    collisions: u32,
    claims: Arc<Mutex<Claims>>,
}

impl Numbering {
    pub fn ticket(&mut self, series: KeySeries) -> Ticket {
        if self.counters.len() >= MAX_REMEMBERED && self.counters.len() == self.counters.capacity()
        {
            self.counters
                .retain(|_, counter| Arc::strong_count(counter) > 1);
            self.has_forgotten = true;
        }
        let counter = if series.is_single {
            Arc::default()
        } else {
            self.counters
                .entry(self.hasher.hash_one(&series.id))
                .or_default()
                .clone()
        };
        let needs_listing = !series.is_single && (!series.is_unique || self.has_forgotten);
        let place = counter.issued.fetch_add(1, Relaxed);
        Ticket {
            place,
            series,
            counter,
            needs_listing,
            collisions: 0,
            claims: self.claims.clone(),
        }
    }
}

impl Ticket {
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
            let is_unclaimed = lock(&self.claims).claim(&key);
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

    /// Gives up a key that is taken.
    pub fn move_on(&mut self, taken: &str) -> Result<()> {
        // By now the number is a fresh UUID, which no other writer can have.
        if self.collisions > MAX_COLLISIONS {
            return Err(Error::system(format!(
                "The store says that every key is taken, even {taken}. Check that s3_endpoint is its S3 address."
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

#[cfg(test)]
mod tests {
    use super::*;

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
