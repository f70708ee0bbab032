//! Finds the bucket of a table whose catalog has chosen its place.

use std::sync::Arc;

use aws_credential_types::provider::SharedCredentialsProvider;
use foldhash::HashMap;
use tokio::sync::Mutex;

use crate::config::{Access, Addressing, Config, Endpoint, ObjectOptions, Retries};
use crate::error::{Error, Result};
use crate::iceberg::storage::{Storage, bucket_of};
use crate::store::S3Store;

pub struct Buckets {
    own: Storage,
    access: Access,
    objects: ObjectOptions,
    retries: Retries,
    /// By the table's location if its credentials are its own, and else by the bucket's name.
    others: Mutex<HashMap<String, Storage>>,
}

/// What a REST catalog says of the way to a table's files.
#[derive(Default)]
pub struct Directions {
    pub credentials: Option<SharedCredentialsProvider>,
    pub endpoint: Option<String>,
    pub region: Option<String>,
    pub is_path_style: Option<bool>,
}

impl Buckets {
    pub fn new(config: &Config, own: Storage) -> Self {
        Self {
            retries: own.bucket.retry_settings(),
            own,
            access: config.access.clone(),
            objects: config.objects.clone(),
            others: Mutex::default(),
        }
    }

    pub fn retries(&self) -> Retries {
        self.retries
    }

    pub async fn storage_for(&self, location: &str, directions: Directions) -> Result<Storage> {
        let is_own = self.own.key_of(location).is_ok();
        let name = match bucket_of(location) {
            Some(name) if !is_own || directions.credentials.is_some() => name,
            _ if is_own => return Ok(self.own.clone()),
            _ => return Err(self.unreachable(location)),
        };
        let cache_key = if directions.credentials.is_some() {
            location
        } else {
            name
        };
        let mut others = self.others.lock().await;
        if let Some(storage) = others.get(cache_key) {
            return Ok(storage.clone());
        }
        let access = self.access_to(name, &directions);
        if matches!(access.endpoint, Endpoint::Folder(_)) {
            return Err(self.unreachable(location));
        }
        let store =
            S3Store::connect_with(&access, &self.objects, self.retries, directions.credentials)
                .await?;
        let storage = Storage {
            bucket: Arc::new(self.own.bucket.like_this(Arc::new(store))),
        };
        others.insert(cache_key.to_owned(), storage.clone());
        Ok(storage)
    }

    /// The config's endpoint counts for its own bucket, since one store can have several addresses.
    fn access_to(&self, bucket: &str, directions: &Directions) -> Access {
        let mut access = self.access.clone();
        let keeps_endpoint =
            bucket == access.bucket && matches!(access.endpoint, Endpoint::Custom(_));
        if let Some(url) = directions.endpoint.as_ref().filter(|_| !keeps_endpoint) {
            access.endpoint = Endpoint::Custom(url.trim_end_matches('/').to_owned());
            access.addressing = match directions.is_path_style {
                Some(false) => Addressing::VirtualHosted,
                _ => Addressing::Path,
            };
        }
        if directions.credentials.is_some() {
            (access.keys, access.role_arn) = (None, None);
        }
        access.region = directions.region.clone().or(access.region);
        access.bucket = bucket.to_owned();
        access
    }

    fn unreachable(&self, location: &str) -> Error {
        Error::config(format!(
            "The catalog keeps the table at {location}, which cannot be reached from a config for \
             {}. Check s3_endpoint, or have the catalog keep its tables in S3.",
            self.own.bucket.url("")
        ))
    }
}
