//! The catalogs, which say which metadata file is a table's current one, and swap it for the next.

mod backend;
mod buckets;
mod dry_run;
mod folder;
mod glue;
mod glue_columns;
mod http;
mod login;
mod rest;
mod rest_client;
mod signer;
mod vended;

use std::sync::Arc;

pub use backend::{Catalog, Verdict};
pub use folder::FolderCatalog;
#[cfg(test)]
pub use {backend::Change, rest::requirements};

use super::storage::Storage;
use crate::config::{CatalogSettings, Config, TableOptions};
use crate::error::Result;
use buckets::Buckets;

/// `warehouse` is the key of the folder in which new tables go.
pub async fn connect(
    config: &Config,
    options: &TableOptions,
    storage: Storage,
    warehouse: &str,
) -> Result<Arc<dyn Catalog>> {
    let (buckets, deletes_old) = (
        Buckets::new(config, storage.clone()),
        options.has_maintenance,
    );
    let catalog: Arc<dyn Catalog> = match &options.catalog {
        CatalogSettings::Folder => {
            Arc::new(FolderCatalog::new(storage.clone(), warehouse, deletes_old))
        }
        CatalogSettings::Glue(glue) => {
            Arc::new(glue::GlueCatalog::connect(config, glue, buckets, deletes_old).await?)
        }
        CatalogSettings::Rest(rest) => {
            Arc::new(rest::RestCatalog::connect(config, rest, buckets).await?)
        }
    };
    Ok(match storage.bucket.is_dry_run() {
        true => Arc::new(dry_run::DryRunCatalog::new(catalog, storage)),
        false => catalog,
    })
}
