use std::path::Path;

use tracing::{info, warn};

use super::{load_catalog, load_config, warn_all, with_runtime};
use crate::config::{Config, Endpoint, Environment, Retries};
use crate::error::Result;
use crate::pipeline::{self, Plan};
use crate::store::{self, Bucket};

/// Someone is waiting for the answer.
const MAX_RETRIES: u32 = 2;

pub fn run(config: &Path, catalog: Option<&Path>) -> Result<()> {
    let environment = Environment::detect();
    environment.require_stdin()?;
    let config = load_config(config, &environment)?;
    let mut plan = Plan::new(&config, &environment, jiff::Timestamp::now())?;
    if let Some(catalog) = catalog {
        load_catalog(catalog, &config, &mut plan)?;
    }
    warn_all(&pipeline::advise(&config, &plan));
    warn_all(pipeline::advise_on_fields(&plan));
    warn_of_risks(&config, &plan);
    with_runtime(&environment, |runtime| {
        let retries = Retries {
            max: Some(config.retries.max.unwrap_or(MAX_RETRIES).min(MAX_RETRIES)),
            ..config.retries
        };
        let bucket = Bucket::new(
            runtime.block_on(store::connect(&config, &environment))?,
            retries,
        );
        if let Some((stream, key)) = plan.sample_key() {
            info!(
                "A file of the stream {stream} would get a key like {}",
                bucket.url(&key)
            );
        }
        runtime.block_on(pipeline::probe(&plan, &bucket))
    })
}

fn warn_of_risks(config: &Config, plan: &Plan) {
    if matches!(&config.access.endpoint, Endpoint::Custom(url) if url.starts_with("http://")) {
        warn!(
            "s3_endpoint starts with http://, so records travel unencrypted. Use https:// outside a trusted network."
        );
    }
    let reasons: Vec<&str> = config
        .moved_keys
        .iter()
        .map(String::as_str)
        .chain(plan.moved_keys.iter().copied())
        .collect();
    if !reasons.is_empty() {
        warn!(
            "This config gives other keys than it does in Airbyte's S3 connector: {}. If that connector wrote here before, check what reads the files.",
            reasons.join("; ")
        );
    }
}
