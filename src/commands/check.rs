//! `check`: validates a config, and tries it against the store.

use std::path::Path;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::arguments::CheckArguments;
use super::probe::probe;
use super::reporter::Reporter;
use super::setup::{config_file, parse_config, warn_all, with_runtime};
use super::tables;
use crate::airbyte::{NameMapping, SyncPlan};
use crate::config::{CatalogSettings, Config, Endpoint, Environment, Retries};
use crate::error::Result;
#[cfg(feature = "kafka")]
use crate::kafka::{self, ConsumeConfig, SettingsFile, Topics};
use crate::store::{self, Bucket};

/// A check retries less than a sync, since a person is waiting for its answer.
const MAX_RETRIES: u32 = 2;

/// A platform reads a failure from the answer, and a person's script from the exit code.
pub fn run(arguments: &CheckArguments, reporter: &Reporter) -> Result<()> {
    let outcome = check(arguments);
    match reporter {
        Reporter::Airbyte(output) => output.connection_status(&outcome),
        Reporter::Text(console) => {
            outcome?;
            console.conclude("The check succeeded.");
        }
    }
    Ok(())
}

fn check(arguments: &CheckArguments) -> Result<()> {
    let (environment, file) = (Environment::detect(), config_file(&arguments.config));
    // It is read once, since it may be a pipe.
    let text = file.read_text()?;
    #[cfg(feature = "kafka")]
    if arguments.catalog.is_none() {
        let worker = arguments.worker.as_deref();
        match SettingsFile::parse(&file, &text) {
            Ok(settings) if worker.is_some() || settings.is_for_kafka() => {
                let config = super::consume::load(settings, worker, &environment)?;
                return check_consumer(&config, &environment);
            }
            Err(error) if worker.is_some() => return Err(error),
            _ => {}
        }
    }
    let config = parse_config(&file.parse_text(&text)?, &environment)?;
    check_sync(&config, arguments.catalog.as_deref(), &environment)
}

#[cfg(feature = "kafka")]
fn check_consumer(config: &Arc<ConsumeConfig>, environment: &Environment) -> Result<()> {
    let topics = Topics::new(config.clone())?;
    warn_of_plain_http(&config.output);
    with_runtime(environment, |runtime| {
        runtime.block_on(async {
            let bucket = Arc::new(connect(&config.output, environment).await?);
            let outcome = kafka::check(config, &topics, &bucket).await;
            bucket.log_troubles();
            outcome?;
            if config.output.table.is_some() {
                let plan = SyncPlan::new(&config.output, environment, jiff::Timestamp::now())?;
                check_tables(&config.output, environment, &plan, &bucket).await?;
            }
            Ok(())
        })
    })
}

async fn connect(config: &Config, environment: &Environment) -> Result<Bucket> {
    let retries = Retries {
        max: Some(config.retries.max.unwrap_or(MAX_RETRIES).min(MAX_RETRIES)),
        ..config.retries
    };
    Ok(Bucket::new(
        store::connect(config, environment).await?,
        retries,
    ))
}

fn check_sync(config: &Config, catalog: Option<&Path>, environment: &Environment) -> Result<()> {
    let mut plan = SyncPlan::new(config, environment, jiff::Timestamp::now())?;
    if let Some(catalog) = catalog {
        plan.add_catalog(config, catalog, &NameMapping::default())?;
    }
    warn_all(&plan.undeclared_fields());
    warn_all(&plan.take_warnings(config));
    warn_of_plain_http(config);
    if config.table.is_none() {
        warn_of_moved_keys(config, &plan)?;
    }
    with_runtime(environment, |runtime| {
        let bucket = Arc::new(runtime.block_on(connect(config, environment))?);
        if config.table.is_some() {
            return runtime.block_on(check_tables(config, environment, &plan, &bucket));
        }
        let first = plan.first();
        let url = bucket.url(&first.layout.sample_key(plan.started_at));
        info!(
            "A file of the stream {} would get a key like {url}",
            first.name
        );
        runtime.block_on(probe(&plan, config.format.content_type(), &bucket))
    })
}

async fn check_tables(
    config: &Config,
    environment: &Environment,
    plan: &SyncPlan,
    bucket: &Arc<Bucket>,
) -> Result<()> {
    if let Some(first) = tables::preview(config, plan)?.first() {
        info!(
            "The stream {} would get the table {}.{}, at {}",
            first.stream, first.namespace, first.name, first.location
        );
    }
    let is_rest = config
        .table
        .as_ref()
        .is_some_and(|table| matches!(table.catalog, CatalogSettings::Rest(_)));
    match probe(plan, config.format.content_type(), bucket).await {
        Err(error)
            if is_rest && config.access.keys.is_none() && config.access.role_arn.is_none() =>
        {
            warn!(
                "A sync will work only if the catalog hands out credentials for its tables. {error}"
            );
        }
        outcome => outcome?,
    }
    tables::connect(config, environment, bucket, &CancellationToken::new())
        .await
        .map(drop)
}

fn warn_of_plain_http(config: &Config) {
    if matches!(&config.access.endpoint, Endpoint::Custom(url) if url.starts_with("http://")) {
        warn!(
            "s3_endpoint starts with http://, so records travel unencrypted. Use https:// outside \
             a trusted network."
        );
    }
}

fn warn_of_moved_keys(config: &Config, plan: &SyncPlan) -> Result<()> {
    let reasons: Vec<&str> = config
        .moved_keys
        .iter()
        .map(String::as_str)
        .chain(plan.moved_keys(config)?)
        .collect();
    if !reasons.is_empty() {
        warn!(
            "This config gives other keys than it does in Airbyte's S3 connector: {}. If that \
             connector wrote here before, check what reads the files.",
            reasons.join("; ")
        );
    }
    Ok(())
}
