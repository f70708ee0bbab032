//! Picks the store that a config names.

use std::sync::Arc;

use super::backend::Store;
use super::dry_run::DryRun;
use super::local::{LocalStore, require_mounted_local};
use super::s3::S3Store;
use crate::config::{Config, Endpoint, Environment};
use crate::error::Result;

/// Prepares the store. Success does not show that the bucket exists or can be written to.
pub async fn connect(config: &Config, environment: &Environment) -> Result<Arc<dyn Store>> {
    Ok(match &config.access.endpoint {
        Endpoint::Folder(folder) => {
            if environment.in_image {
                require_mounted_local(folder)?;
            }
            Arc::new(LocalStore::open(folder, &config.access.bucket)?)
        }
        _ => Arc::new(S3Store::connect(config).await?),
    })
}

/// Prepares a store that logs its writes and deletes, and makes none. No folder is created either.
pub async fn connect_for_dry_run(config: &Config) -> Result<Arc<dyn Store>> {
    let store: Arc<dyn Store> = match &config.access.endpoint {
        Endpoint::Folder(folder) => {
            Arc::new(LocalStore::open_to_read(folder, &config.access.bucket)?)
        }
        _ => Arc::new(S3Store::connect(config).await?),
    };
    Ok(Arc::new(DryRun::new(store)))
}

/// The start of every object's URL. This sends no request, and creates no folder.
pub fn bucket_url(config: &Config) -> Result<String> {
    Ok(match &config.access.endpoint {
        Endpoint::Folder(folder) => {
            LocalStore::open_to_read(folder, &config.access.bucket)?.url("")
        }
        _ => format!("s3://{}/", config.access.bucket),
    })
}
