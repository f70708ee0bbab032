use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing::info;

use super::setup::{load_config, warn_all, with_runtime};
use crate::airbyte::{Channel, NameMapping, Output, SyncPlan, run_sync};
use crate::config::Environment;
use crate::error::{Error, Result};
use crate::pipeline::{Budget, Pipeline};
use crate::spool::SpillFile;
use crate::store::{self, Bucket};

/// After a signal, the pipeline's time for aborting uploads and a little more.
const LAST_DELAY: Duration = Duration::from_secs(25);

pub fn run(config: &Path, catalog: &Path, output: &Arc<Output>) -> Result<()> {
    let environment = Environment::detect();
    let channel = Channel::new(&environment)?;
    let config = load_config(config, &environment)?;
    let mut plan = SyncPlan::new(&config, &environment, jiff::Timestamp::now())?;
    plan.add_catalog(&config, catalog, &NameMapping::load(&environment)?)?;
    warn_all(&plan.take_warnings(&config));
    with_runtime(&environment, |runtime| {
        let stop = stop_on_signal(runtime)?;
        let bucket = Bucket::new(
            runtime.block_on(store::connect(&config, &environment))?,
            config.retries,
        );
        info!(
            "Writing {} files to {}{}.",
            config.format.extension(),
            bucket.url(config.bucket_path.trim_matches('/')),
            config.access.endpoint.describe()
        );
        let budget = Budget::new(&config, &environment, &plan.plans);
        let spill = SpillFile::new(environment.temp_folder.clone(), budget.spill);
        let pipeline = Pipeline {
            run_id: plan.run_id.clone(),
            plans: plan.plans.clone(),
            budget,
            bucket: Arc::new(bucket),
            spill: Arc::new(spill),
            progress: Arc::new(output.progress()),
            clock: Arc::new(jiff::Timestamp::now),
            runtime: runtime.handle().clone(),
            stop,
        };
        run_sync(plan, pipeline, channel, output.clone())
    })
}

fn stop_on_signal(runtime: &Runtime) -> Result<CancellationToken> {
    let (stop, _inside) = (CancellationToken::new(), runtime.enter());
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let mut signals = signal(kind).map_err(|error| {
            Error::system(format!(
                "The connector could not watch for signals: {error}."
            ))
        })?;
        let stop = stop.clone();
        runtime.spawn(async move {
            signals.recv().await;
            stop.cancel();
            // A stdout that nobody reads would hold the sync for ever.
            tokio::task::spawn_blocking(|| {
                std::thread::sleep(LAST_DELAY);
                std::process::exit(1);
            });
        });
    }
    Ok(stop)
}
