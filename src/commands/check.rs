use std::path::Path;

use super::{load_config, with_runtime};
use crate::config::{Config, Endpoint, Environment, Retries};
use crate::engine::{self, Level, Plan, Reporter};
use crate::failure::Result;
use crate::protocol::Output;
use crate::store::{self, Bucket};

/// Someone is waiting for the answer.
const MAX_RETRIES: u32 = 2;

pub fn run(config: &Path, output: &Output) -> Result<()> {
    let environment = Environment::detect();
    environment.require_stdin()?;
    let config = load_config(config, &environment, output)?;
    let plan = Plan::new(&config, &environment, jiff::Timestamp::now())?;
    output.warn_all(&engine::advise(&config, &plan));
    warn_of_risks(&config, &plan, output);
    with_runtime(&environment, |runtime| {
        let retries = Retries { max: config.retries.max.min(MAX_RETRIES), ..config.retries };
        let bucket = Bucket::new(runtime.block_on(store::connect(&config, &environment))?, retries);
        runtime.block_on(engine::probe(&plan, &bucket, output))
    })
}

fn warn_of_risks(config: &Config, plan: &Plan, output: &Output) {
    if matches!(&config.access.endpoint, Endpoint::Custom(url) if url.starts_with("http://")) {
        output.log(
            Level::Warning,
            "s3_endpoint starts with http://, so records travel unencrypted. Use https:// outside a trusted network.",
        );
    }
    let reasons: Vec<&str> =
        config.moved_keys.iter().map(String::as_str).chain(plan.moved_keys.iter().copied()).collect();
    if !reasons.is_empty() {
        let message = format!(
            "This config gives other keys than it does in Airbyte's S3 connector: {}. If that connector wrote here before, check what reads the files.",
            reasons.join("; ")
        );
        output.log(Level::Warning, &message);
    }
}
