//! Joins the commands to the module `iceberg`, which a build may lack. A config with that format is
//! then refused before it gets here.

use std::sync::Arc;

use tokio::runtime::Runtime;
use tokio_util::sync::CancellationToken;

use crate::airbyte::SyncPlan;
use crate::config::{Config, Environment};
use crate::ddl::IcebergTable;
use crate::error::Result;
use crate::pipeline::Tables;
use crate::store::Bucket;

/// Stops the work on the tables when it is dropped, which must be before the runtime ends.
pub struct Closer<'a>(pub &'a Runtime, pub Option<Arc<dyn Tables>>);

impl Drop for Closer<'_> {
    fn drop(&mut self) {
        if let Some(tables) = &self.1 {
            self.0.block_on(tables.close());
        }
    }
}

/// Tries the catalog. Returns `None` unless the format is Iceberg.
#[cfg_attr(not(feature = "iceberg"), allow(unused_variables))]
pub async fn connect(
    config: &Config,
    environment: &Environment,
    bucket: &Arc<Bucket>,
    stop: &CancellationToken,
) -> Result<Option<Arc<dyn Tables>>> {
    #[cfg(feature = "iceberg")]
    if let Some(options) = &config.table {
        let warehouse =
            crate::iceberg::Warehouse::connect(config, options, environment, bucket, stop).await?;
        return Ok(Some(Arc::new(warehouse)));
    }
    Ok(None)
}

/// The table that each stream would get if it were new. It fails if a stream's key, cursor or
/// partitions do not fit its columns, and sends no request.
#[cfg_attr(not(feature = "iceberg"), allow(unused_variables, unused_mut))]
pub fn preview(config: &Config, plan: &SyncPlan) -> Result<Vec<IcebergTable>> {
    let mut tables: Vec<IcebergTable> = Vec::new();
    #[cfg(feature = "iceberg")]
    if let Some(options) = &config.table {
        let mut streams = Vec::new();
        plan.visit_tables(|stream, name, request| {
            streams.push((stream.to_owned(), name.clone()));
            crate::iceberg::check_request(request)
        })?;
        let names: Vec<_> = streams.iter().map(|(_, name)| name).collect();
        let places = crate::iceberg::places(config, options, &names)?;
        tables.extend(streams.into_iter().zip(places).map(
            |((stream, _), (namespace, name, location))| IcebergTable {
                stream,
                namespace,
                name,
                location,
            },
        ));
    }
    Ok(tables)
}
