//! A table's files in its bucket, by the URLs that its metadata has.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::stream;
use tokio_util::sync::CancellationToken;

use crate::error::{Error, Result};
use crate::spool::Spool;
use crate::store::{Bucket, NewObject, ObjectMetadata, Part, WriteMode, WriteOutcome};

const PART_SIZE: usize = 16 << 20;
pub const AVRO: &str = "application/avro";
pub const JSON: &str = "application/json";
pub const PARQUET: &str = "application/vnd.apache.parquet";

#[derive(Clone)]
pub struct Storage {
    pub bucket: Arc<Bucket>,
}

/// The part of a URL that is the same however an engine spells it.
fn without_scheme(url: &str) -> (bool, &str) {
    match url.split_once(':') {
        Some(("s3" | "s3a" | "s3n", rest)) => (true, rest.trim_start_matches('/')),
        Some(("file", rest)) => (false, rest.trim_start_matches('/')),
        _ => (false, url.trim_start_matches('/')),
    }
}

/// The bucket that a URL names, if it is one of S3's.
pub fn bucket_of(url: &str) -> Option<&str> {
    let (is_s3, path) = without_scheme(url);
    path.split('/').next().filter(|_| is_s3)
}

/// Whether `url` lies under the folder `location`.
pub fn is_under(url: &str, location: &str) -> bool {
    let rest = without_scheme(url)
        .1
        .strip_prefix(without_scheme(location).1);
    rest.is_some_and(|rest| rest.starts_with('/'))
}

/// Another writer's expiry deletes files, so a new look at the table may not need this one.
fn missing(url: &str) -> Error {
    Error::transient(format!(
        "The table's file {url} is missing. If it stays so, something else has deleted it: check \
         the bucket's lifecycle rules."
    ))
}

impl Storage {
    pub fn key_of<'a>(&self, url: &'a str) -> Result<&'a str> {
        let root = self.bucket.url("");
        let ((is_s3, path), (is_root_s3, root_path)) = (without_scheme(url), without_scheme(&root));
        let key = match path.strip_prefix(root_path) {
            None if root_path.strip_suffix('/') == Some(path) => Some(""),
            key => key,
        };
        key.filter(|_| is_s3 == is_root_s3).ok_or_else(|| {
            Error::config(format!(
                "The table names {url}, which is not under {root}. A table holds absolute paths, \
                 so it cannot be moved, and all its files must be in one bucket."
            ))
        })
    }

    pub async fn read(&self, url: &str) -> Result<Bytes> {
        let found = self.bucket.get(self.key_of(url)?).await?;
        found.map(|found| found.body).ok_or_else(|| missing(url))
    }

    pub async fn read_range(&self, url: &str, range: Range<u64>) -> Result<Bytes> {
        let found = self.bucket.get_range(self.key_of(url)?, range).await?;
        found.ok_or_else(|| missing(url))
    }

    /// `url` must be one that no file has had.
    pub async fn write(
        &self,
        url: &str,
        mut bytes: Spool,
        content_type: &'static str,
    ) -> Result<()> {
        let object = NewObject {
            metadata: ObjectMetadata {
                file_id: Some(uuid::Uuid::new_v4().simple().to_string()),
                ..ObjectMetadata::of_table()
            },
            content_type,
        };
        let (key, mode) = (self.key_of(url)?, WriteMode::Replace);
        let mut parts = Vec::new();
        while bytes.len() > PART_SIZE {
            let body = Arc::new(bytes.split_pages(PART_SIZE).freeze());
            parts.push(Part {
                body,
                is_last: false,
            });
        }
        let body = Arc::new(bytes.freeze());
        let outcome = if parts.is_empty() {
            self.bucket.put(key, body, &object, mode).await?
        } else {
            parts.push(Part {
                body,
                is_last: true,
            });
            let never = CancellationToken::new();
            self.bucket
                .put_parts(key, stream::iter(parts), &object, mode, &never)
                .await?
        };
        match outcome {
            WriteOutcome::Stored => Ok(()),
            _ => Err(Error::transient(format!(
                "The store did not take the table's file {url}."
            ))),
        }
    }

    pub async fn write_bytes(
        &self,
        url: &str,
        bytes: Bytes,
        content_type: &'static str,
    ) -> Result<()> {
        let mut spool = Spool::default();
        spool.push(bytes);
        self.write(url, spool, content_type).await
    }

    /// Deletes files that nothing refers to. A failure is only logged.
    pub async fn delete(&self, urls: impl IntoIterator<Item = impl AsRef<str>>) {
        let key = |url: &str| self.key_of(url).ok().map(str::to_owned);
        let keys: Vec<String> = urls
            .into_iter()
            .filter_map(|url| key(url.as_ref()))
            .collect();
        if !keys.is_empty() {
            self.bucket.delete_unused(&keys).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn engines_spell_one_place_in_several_ways() {
        assert!(is_under("s3a://b/t/data/f", "s3://b/t") && is_under("file:/x/t/f", "file:///x/t"));
        assert!(is_under("/x/t/f", "file:///x/t") && !is_under("s3://b/t2/f", "s3://b/t"));
        assert_eq!(
            [bucket_of("s3://b/t"), bucket_of("gs://b/t")],
            [Some("b"), None]
        );
    }
}
