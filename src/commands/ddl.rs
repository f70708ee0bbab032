//! `ddl`: prints the SQL for each stream's table.

use super::arguments::DdlArguments;
use super::console::print_result;
use super::setup::{load_config, warn_all};
use super::tables;
use crate::airbyte::{CatalogStream, NameMapping, SyncPlan};
use crate::config::Environment;
use crate::ddl::{self, Identity, Table};
use crate::error::Result;
use crate::pipeline::{Plan, PlanSpec};
use crate::store;

/// It sends no request, so it needs neither credentials nor the bucket.
pub fn run(arguments: &DdlArguments) -> Result<()> {
    let environment = Environment::detect();
    let config = load_config(&arguments.config, &environment)?;
    let bucket_url = store::bucket_url(&config)?;
    let mut plan = SyncPlan::new(&config, &environment, jiff::Timestamp::now())?;
    if let Some(options) = &config.table {
        plan.add_catalog(&config, &arguments.catalog, &NameMapping::default())?;
        warn_all(&plan.take_warnings(&config));
        let tables = tables::preview(&config, &plan)?;
        return print_result(&ddl::iceberg_statements(
            arguments.engine,
            &config,
            options,
            &tables,
        )?);
    }
    let mut tables = Vec::new();
    let add_table = |stream: &CatalogStream, spec: &PlanSpec, plan: &Plan| {
        let identity = Identity {
            primary_key: stream.primary_key.clone(),
            cursor: stream.cursor_field.clone(),
        };
        tables.push(Table::new(&config, &bucket_url, spec, plan, identity)?);
        Ok(())
    };
    plan.visit_catalog(
        &config,
        &arguments.catalog,
        &NameMapping::default(),
        add_table,
    )?;
    warn_all(&plan.undeclared_fields());
    warn_all(&plan.take_warnings(&config));
    print_result(&ddl::statements(arguments.engine, &config, tables)?)
}
