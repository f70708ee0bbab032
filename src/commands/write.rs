use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::{load_config, with_runtime};
use crate::config::{Config, Environment, read_json_file};
use crate::engine::{self, Budget, Engine, Plan};
use crate::failure::{Failure, Result};
use crate::protocol::{Output, Stdin, Streams, read_catalog};
use crate::store::{self, Bucket};

/// After a signal, the engine's time for aborting uploads and a little more.
const LAST_DELAY: Duration = Duration::from_secs(25);

pub fn run(config: &Path, catalog: &Path, output: &Arc<Output>) -> Result<()> {
    let environment = Environment::detect();
    environment.require_stdin()?;
    let config = load_config(config, &environment, output)?;
    let (plan, streams) = plan_streams(&config, &environment, catalog, output)?;
    with_runtime(&environment, |runtime| {
        let engine = Engine {
            stop: stop_on_signal(runtime)?,
            bucket: Bucket::new(runtime.block_on(store::connect(&config, &environment))?, config.retries),
            budget: Budget::new(&config, &environment, &plan),
            plan,
            decoder: Box::new(streams),
            reporter: output.clone(),
            clock: Box::new(jiff::Timestamp::now),
            runtime: runtime.handle().clone(),
        };
        engine.run(Box::new(Stdin::new()))
    })
}

fn plan_streams(
    config: &Config,
    environment: &Environment,
    catalog: &Path,
    output: &Output,
) -> Result<(Plan, Streams)> {
    let mut plan = Plan::new(config, environment, jiff::Timestamp::now())?;
    let (streams, warnings) = read_json_file("catalog", catalog, |json| {
        read_catalog(json, |spec| plan.add_stream(config, spec))
            .map_err(|failure| failure.at(format!("In the catalog file {}", catalog.display())))
    })?;
    output.warn_all(&warnings);
    output.warn_all(&engine::advise(config, &plan));
    Ok((plan, streams))
}

fn stop_on_signal(runtime: &Runtime) -> Result<CancellationToken> {
    let (stop, _inside) = (CancellationToken::new(), runtime.enter());
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let mut signals = signal(kind)
            .map_err(|error| Failure::system(format!("The connector could not watch for signals: {error}.")))?;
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
