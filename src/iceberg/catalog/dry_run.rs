//! A catalog that reads another, and keeps its changes in memory.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use foldhash::HashMap;
use iceberg::spec::TableMetadata;
use serde_json::Value;
use tracing::info;

use super::backend::{Catalog, Change, Verdict};
use crate::error::Result;
use crate::iceberg::loaded::{Loaded, Parsed, to_json};
use crate::iceberg::names::Ident;
use crate::iceberg::storage::Storage;
use crate::sync::lock;

pub struct DryRunCatalog {
    catalog: Arc<dyn Catalog>,
    storage: Storage,
    changed: Mutex<HashMap<Ident, Loaded>>,
}

impl DryRunCatalog {
    pub fn new(catalog: Arc<dyn Catalog>, storage: Storage) -> Self {
        Self {
            catalog,
            storage,
            changed: Mutex::default(),
        }
    }

    fn keep(&self, ident: &Ident, metadata: &TableMetadata, storage: &Storage) -> Result<Loaded> {
        let url = format!("{}/metadata/dry-run.metadata.json", metadata.location());
        let table =
            Parsed::from_json(&url, &to_json(metadata)?)?.at(url, storage.clone(), Value::Null);
        lock(&self.changed).insert(ident.clone(), table.clone());
        Ok(table)
    }
}

#[async_trait]
impl Catalog for DryRunCatalog {
    async fn check(&self) -> Result<()> {
        Ok(())
    }

    async fn load(&self, ident: &Ident) -> Result<Option<Loaded>> {
        let changed = lock(&self.changed).get(ident).cloned();
        match changed {
            Some(table) => Ok(Some(table)),
            None => self.catalog.load(ident).await,
        }
    }

    async fn create(&self, ident: &Ident, metadata: TableMetadata) -> Result<()> {
        info!("Would create the table {ident} at {}", metadata.location());
        self.keep(ident, &metadata, &self.storage).map(drop)
    }

    async fn commit(&self, ident: &Ident, base: &Loaded, change: Change) -> Result<Verdict> {
        info!("Would change the schema or the properties of the table {ident}");
        let table = self.keep(ident, &change.metadata, &base.storage)?;
        Ok(Verdict::Committed(Box::new(table)))
    }
}
