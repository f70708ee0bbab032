//! Picks the store that a config names.

use std::sync::Arc;

use super::backend::Store;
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
