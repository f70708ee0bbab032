//! Remembers which objects existed when the run started, since no other may be deleted.

use std::collections::BTreeMap;
use std::pin::pin;

use foldhash::HashSet;
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::airbyte::plan::SyncPlan;
use crate::digest;
use crate::error::Result;
use crate::store::{Bucket, Listed, MAX_REQUESTS};

/// The objects under the prefix of each stream that is overwritten.
pub struct Snapshot(BTreeMap<String, Listing>);

/// Hashes of key and version.
#[derive(Default)]
pub struct Listing(HashSet<[u8; 16]>);

fn fingerprint(object: &Listed) -> [u8; 16] {
    digest::fingerprint(&[&object.key, &object.version])
}

impl Listing {
    pub fn contains(&self, object: &Listed) -> bool {
        self.0.contains(&fingerprint(object))
    }
}

impl Snapshot {
    pub async fn take(plan: &SyncPlan, bucket: &Bucket) -> Result<Self> {
        let streams = plan
            .streams
            .iter()
            .filter(|stream| stream.replaces.is_any());
        let prefixes: HashSet<&str> = streams
            .flat_map(|stream| stream.plan.layout.prefixes())
            .collect();
        let list = async |prefix: &str| {
            let (mut listing, mut pages) = (Listing::default(), pin!(bucket.list(prefix)));
            while let Some(page) = pages.try_next().await? {
                listing.0.extend(page.iter().map(fingerprint));
            }
            Ok((prefix.to_owned(), listing))
        };
        let listings = stream::iter(prefixes)
            .map(list)
            .buffer_unordered(MAX_REQUESTS);
        listings.try_collect().await.map(Self)
    }

    pub fn memory(&self) -> usize {
        self.0
            .values()
            .map(|listing| listing.0.capacity() * (size_of::<[u8; 16]>() + 4))
            .sum()
    }

    /// `None` if there was no object.
    pub(super) fn under(&self, prefix: &str) -> Option<&Listing> {
        self.0.get(prefix).filter(|listing| !listing.0.is_empty())
    }
}
