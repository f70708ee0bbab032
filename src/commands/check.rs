use std::path::Path;

use tracing::{info, warn};

use super::arguments::CheckArguments;
use super::probe::probe;
use super::reporter::Reporter;
use super::setup::{load_config, warn_all, with_runtime};
use crate::airbyte::{NameMapping, SyncPlan};
use crate::config::{Config, Endpoint, Environment, Retries};
use crate::error::Result;
use crate::store::{self, Bucket};

/// Someone is waiting for the answer.
const MAX_RETRIES: u32 = 2;

/// A platform reads a failure from the answer, and a person's script from the exit code.
pub fn run(arguments: &CheckArguments, reporter: &Reporter) -> Result<()> {
    let outcome = check(&arguments.config, arguments.catalog.as_deref());
    match reporter {
        Reporter::Airbyte(output) => output.connection_status(&outcome),
        Reporter::Text(console) => {
            outcome?;
            console.conclude("The check succeeded.");
        }
    }
    Ok(())
}

fn check(config: &Path, catalog: Option<&Path>) -> Result<()> {
    let environment = Environment::detect();
    let config = load_config(config, &environment)?;
    let mut plan = SyncPlan::new(&config, &environment, jiff::Timestamp::now())?;
    if let Some(catalog) = catalog {
        plan.add_catalog(&config, catalog, &NameMapping::default())?;
    }
    warn_all(&plan.undeclared_fields());
    warn_all(&plan.take_warnings(&config));
    warn_of_risks(&config, &plan)?;
    with_runtime(&environment, |runtime| {
        let retries = Retries {
            max: Some(config.retries.max.unwrap_or(MAX_RETRIES).min(MAX_RETRIES)),
            ..config.retries
        };
        let bucket = Bucket::new(
            runtime.block_on(store::connect(&config, &environment))?,
            retries,
        );
        let first = plan.first();
        let url = bucket.url(&first.layout.sample_key(plan.started_at));
        info!(
            "A file of the stream {} would get a key like {url}",
            first.name
        );
        runtime.block_on(probe(&plan, config.format.content_type(), &bucket))
    })
}

fn warn_of_risks(config: &Config, plan: &SyncPlan) -> Result<()> {
    if matches!(&config.access.endpoint, Endpoint::Custom(url) if url.starts_with("http://")) {
        warn!(
            "s3_endpoint starts with http://, so records travel unencrypted. Use https:// outside \
             a trusted network."
        );
    }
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
