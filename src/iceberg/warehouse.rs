//! The tables of one run, in the catalog that its config names.

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::catalog;
use super::context::Context;
use super::names::{Ident, Naming};
use super::opening::Locations;
use super::schema::new_table;
use super::service::{TableService, Threads};
use super::storage::Storage;
use crate::config::{
    CatalogSettings, Config, Environment, Format, Login, ParquetOptions, TableOptions,
};
use crate::error::{Error, Result};
use crate::layout::warehouse_folder;
use crate::pipeline::{Overwrite, Table, TableName, TableRequest, Tables};
use crate::spool::SpillFile;
use crate::store::{self, Bucket, RetryPolicy};

pub struct Warehouse {
    context: Arc<Context>,
    locations: Arc<Locations>,
    threads: Threads,
}

/// Fails if the request's key, cursor or partitions do not fit its columns.
pub fn check_request(request: &TableRequest) -> Result<()> {
    new_table(String::new(), Default::default(), Some(request)).map(drop)
}

/// The namespace, the name and the location of each stream's table, if all of them are new.
pub fn places(
    config: &Config,
    options: &TableOptions,
    streams: &[&TableName],
) -> Result<Vec<(String, String, String)>> {
    let locations = locations(config, options, store::bucket_url(config)?)?;
    let exact = streams
        .iter()
        .filter(|stream| !locations.naming.respells(stream));
    let mut taken: foldhash::HashSet<Ident> = exact
        .map(|stream| locations.naming.first_choice(stream))
        .collect();
    let place = |stream: &&TableName| {
        let mut ident = locations.naming.first_choice(stream);
        if locations.naming.respells(stream) && !taken.insert(ident.clone()) {
            ident = locations.naming.second_choice(stream);
        }
        let location = locations.location(&ident);
        (ident.namespace, ident.name, location)
    };
    Ok(streams.iter().map(place).collect())
}

fn locations(config: &Config, options: &TableOptions, bucket_url: String) -> Result<Locations> {
    let naming = match &options.catalog {
        CatalogSettings::Folder => Naming::Path,
        CatalogSettings::Glue(_) => Naming::Glue,
        // AWS's REST catalogs have the rules of its others.
        CatalogSettings::Rest(rest) => match &rest.login {
            Login::SigV4(service) if service == "glue" || service == "s3tables" => Naming::Glue,
            _ => Naming::Free,
        },
    };
    let folder = warehouse_folder(&config.bucket_path).ok_or_else(|| {
        Error::config(
            "The setting s3_bucket_path has a variable, but an Iceberg table stays in one \
             place. Remove it.",
        )
    })?;
    Ok(Locations {
        naming,
        bucket_url,
        folder,
    })
}

impl Warehouse {
    /// Also tries the catalog. `stop` ends all work on the tables, as a crash would.
    pub async fn connect(
        config: &Config,
        options: &TableOptions,
        environment: &Environment,
        bucket: &Arc<Bucket>,
        stop: &CancellationToken,
    ) -> Result<Self> {
        let Format::Parquet(parquet) = config.format else {
            return Err(Error::system("A table's files must be Parquet."));
        };
        let (locations, memory) = (
            locations(config, options, bucket.url(""))?,
            config.table_memory(),
        );
        let catalog = catalog::connect(
            config,
            options,
            Storage {
                bucket: bucket.clone(),
            },
            &locations.folder,
        )
        .await?;
        catalog.check().await?;
        let context = Context {
            catalog,
            retries: RetryPolicy::new(bucket.retry_settings()),
            // A row group's pages stay in memory until it is whole.
            parquet: ParquetOptions {
                row_group_size: parquet.row_group_size.min(memory as u64 / 2),
                ..parquet
            },
            has_maintenance: options.has_maintenance,
            spill: Arc::new(SpillFile::new(environment.temp_folder.clone(), u64::MAX)),
            manifests: Default::default(),
            memory,
            free_memory: Semaphore::new(memory >> 10),
        };
        // The catalog has answered, so an outage in a commit is waited out like any other.
        context.retries.observe(&Ok(()));
        Ok(Self {
            context: Arc::new(context),
            locations: Arc::new(locations),
            threads: Threads::new(stop),
        })
    }
}

#[async_trait]
impl Tables for Warehouse {
    async fn open(
        &self,
        name: &TableName,
        overwrite: Option<Overwrite>,
        first: Option<&TableRequest>,
    ) -> Result<Arc<dyn Table>> {
        let (context, locations, name, first) = (
            self.context.clone(),
            self.locations.clone(),
            name.clone(),
            first.cloned(),
        );
        let table = self
            .threads
            .run(async move || {
                locations
                    .open(&context, &name, overwrite, first.as_ref())
                    .await
            })
            .await?;
        Ok(Arc::new(TableService::new(table, self.threads.clone())))
    }

    fn respells(&self, name: &TableName) -> bool {
        self.locations.naming.respells(name)
    }

    async fn close(&self) {
        self.threads.close().await;
        self.context.retries.log_totals();
    }
}
