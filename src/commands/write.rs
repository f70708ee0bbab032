//! `write`: stores a source's messages, from stdin or from sockets.

use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::time::{Duration, Instant};

use indicatif::{HumanBytes, ProgressBar};
use tokio::runtime::Runtime;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::arguments::WriteArguments;
use super::reporter::Reporter;
use super::setup::{load_config, warn_all, with_runtime};
use super::signals::Signals;
use super::tables;
use crate::airbyte::{Channel, NameMapping, StateFile, SyncPlan, run_sync};
use crate::config::{CatalogSettings, Config, Environment};
use crate::error::Result;
use crate::pipeline::{self, Acknowledger, Budget, Pipeline, Summary};
use crate::spool::SpillFile;
use crate::store::{self, Bucket};
use crate::telemetry::Progress;

/// After a signal, the pipeline's time for aborting uploads and a little more.
const LAST_DELAY: Duration = Duration::from_secs(25);

pub fn run(
    arguments: &WriteArguments,
    reporter: &Reporter,
    progress_line: &ProgressBar,
) -> Result<()> {
    let (environment, started) = (Environment::detect(), Instant::now());
    let channel = Channel::new(&environment)?;
    let config = load_config(&arguments.config, &environment)?;
    let mut plan = plan_sync(arguments, &config, &environment)?;
    with_runtime(&environment, |runtime| {
        let stop = stop_on_signal(runtime)?;
        let bucket = Arc::new(runtime.block_on(connect(arguments, &config, &environment))?);
        let connecting = tables::connect(&config, &environment, &bucket, &stop);
        let tables = runtime
            .block_on(stop.run_until_cancelled(connecting))
            .ok_or_else(pipeline::stopped)??;
        let _closer = tables::Closer(runtime, tables.clone());
        if let Some(tables) = &tables {
            runtime.block_on(plan.bind_tables(&**tables, &config))?;
        }
        let plan = Arc::new(plan);
        let state_file = open_state_file(arguments, &plan, reporter)?;
        let acknowledger: Arc<dyn Acknowledger> = match &state_file {
            Some(file) => file.clone(),
            None => reporter.acknowledger(),
        };
        let progress = Progress::new(progress_line.clone());
        let pipeline = pipeline(
            &config,
            &environment,
            &plan,
            &bucket,
            progress,
            runtime,
            stop,
        );
        let summary = run_sync(plan, pipeline, channel, acknowledger)?;
        if let Some(file) = state_file.as_ref().filter(|_| !arguments.dry_run) {
            file.finish()?;
        }
        if let Reporter::Text(console) = reporter {
            if state_file.is_none() && console.has_dropped_state() {
                info!(
                    "The source's state was not kept. To resume from it, pass --save-state FILE."
                );
            }
            console.conclude(&conclusion(&summary, &bucket, started));
        }
        Ok(())
    })
}

fn plan_sync(
    arguments: &WriteArguments,
    config: &Config,
    environment: &Environment,
) -> Result<SyncPlan> {
    let mut plan = SyncPlan::new(config, environment, jiff::Timestamp::now())?;
    plan.is_dry_run = arguments.dry_run;
    plan.add_catalog(config, &arguments.catalog, &NameMapping::load(environment)?)?;
    warn_all(&plan.take_warnings(config));
    // One stream's mistake must not leave the others' tables changed.
    tables::preview(config, &plan)?;
    if environment.sockets.is_none() && io::stdin().is_terminal() {
        warn!("Waiting for Airbyte messages on stdin. Pipe in a source's read, or press Ctrl-C.");
    }
    Ok(plan)
}

async fn connect(
    arguments: &WriteArguments,
    config: &Config,
    environment: &Environment,
) -> Result<Bucket> {
    let (store, action) = if arguments.dry_run {
        (
            store::connect_for_dry_run(config).await?,
            "This dry run changes nothing. It would write",
        )
    } else {
        (store::connect(config, environment).await?, "Writing")
    };
    let bucket = Bucket::new(store, config.retries);
    let proviso = match config.table.as_ref().map(|options| &options.catalog) {
        Some(CatalogSettings::Rest(_)) => ", or where their catalog keeps them",
        _ => "",
    };
    info!(
        "{action} {} to {}{}{proviso}.",
        config.describe_output(&config.format.extension()),
        bucket.url(config.bucket_path.trim_matches('/')),
        config.access.endpoint.describe()
    );
    Ok(bucket)
}

fn open_state_file(
    arguments: &WriteArguments,
    plan: &Arc<SyncPlan>,
    reporter: &Reporter,
) -> Result<Option<Arc<StateFile>>> {
    let Some(path) = &arguments.save_state else {
        return Ok(None);
    };
    let file = StateFile::open(path, plan.clone(), reporter.acknowledger())?;
    Ok(Some(Arc::new(file)))
}

fn pipeline(
    config: &Config,
    environment: &Environment,
    plan: &SyncPlan,
    bucket: &Arc<Bucket>,
    progress: Progress,
    runtime: &Runtime,
    stop: CancellationToken,
) -> Pipeline {
    let budget = Budget::new(config, environment, &plan.plans, config.table_memory());
    let spill = SpillFile::new(environment.temp_folder.clone(), budget.spill);
    Pipeline {
        run_id: plan.run_id.clone(),
        plans: plan.plans.clone(),
        budget,
        bucket: bucket.clone(),
        spill: Arc::new(spill),
        progress: Arc::new(progress),
        clock: Arc::new(jiff::Timestamp::now),
        runtime: runtime.handle().clone(),
        stop,
    }
}

fn conclusion(summary: &Summary, bucket: &Bucket, started: Instant) -> String {
    let (ending, verb) = if bucket.is_dry_run() {
        ("Dry run done", "Would store")
    } else {
        ("Done", "Stored")
    };
    let (total, seconds) = (summary.total(), started.elapsed().as_secs_f64());
    let files = match summary.folder_url(bucket) {
        Some(folder) => format!(
            "{} ({}) under {folder}",
            total.describe(),
            HumanBytes(total.bytes),
        ),
        None => "no file, since no record came.".to_owned(),
    };
    format!("{ending} in {seconds:.1} s. {verb} {files}")
}

fn stop_on_signal(runtime: &Runtime) -> Result<CancellationToken> {
    let (stop, mut signals) = (CancellationToken::new(), Signals::watch(runtime)?);
    let stopping = stop.clone();
    runtime.spawn(async move {
        signals.next().await;
        stopping.cancel();
        // A stdout that nobody reads would hold the sync for ever.
        tokio::task::spawn_blocking(|| {
            std::thread::sleep(LAST_DELAY);
            std::process::exit(1);
        });
    });
    Ok(stop)
}
