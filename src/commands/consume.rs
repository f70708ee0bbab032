//! `consume`: stores Kafka's topics until it is stopped.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::runtime::Runtime;
use tracing::info;

use super::arguments::ConsumeArguments;
use super::setup::{adopt_config, config_file, with_runtime};
use super::signals::Signals;
use super::tables;
use crate::config::{Environment, Retries};
use crate::error::{Error, Result};
use crate::kafka::{self, ConsumeConfig, Consumer, Options, SettingsFile, Shutdown, Topics};
use crate::pipeline::{Budget, Pipeline};
use crate::spool::SpillFile;
use crate::store::{self, Bucket};
use crate::telemetry::Progress;

/// After a signal, how long the store may go without ending a request. Kubernetes kills after 30
/// seconds.
const PATIENCE: Duration = Duration::from_secs(20);
/// How long the aborting of uploads may then take.
const LAST_DELAY: Duration = Duration::from_secs(5);

pub fn run(arguments: &ConsumeArguments) -> Result<()> {
    let environment = Environment::detect();
    let settings = SettingsFile::read(&config_file(&arguments.config))?;
    let config = load(settings, arguments.worker.as_deref(), &environment)?;
    let topics = Arc::new(Topics::new(config.clone())?);
    let options = Options {
        until_end: arguments.until_end,
        listener: arguments.listen.as_deref().map(kafka::bind).transpose()?,
    };
    with_runtime(&environment, |runtime| {
        let (signals, shutdown) = (Signals::watch(runtime)?, Arc::new(Shutdown::default()));
        let bucket = Arc::new(runtime.block_on(connect(&config, &environment))?);
        runtime.spawn(stop_on_signal(signals, shutdown.clone(), bucket.clone()));
        let preparing = async {
            let consumer =
                Consumer::prepare(config.clone(), options, bucket.clone(), shutdown.clone());
            tokio::try_join!(
                consumer,
                tables::connect(&config.output, &environment, &bucket, &shutdown.abandon)
            )
        };
        let Some(prepared) = runtime.block_on(shutdown.drain.run_until_cancelled(preparing)) else {
            return shutdown.outcome();
        };
        let (consumer, tables) = prepared?;
        let _closer = tables::Closer(runtime, tables.clone());
        let pipeline = pipeline(
            &config,
            &environment,
            &topics,
            bucket.clone(),
            runtime,
            &shutdown,
        );
        let summary = consumer.run(topics, &pipeline, tables)?;
        bucket.log_troubles();
        info!("{summary}");
        shutdown.outcome()
    })
}

pub fn load(
    settings: SettingsFile,
    worker: Option<&Path>,
    environment: &Environment,
) -> Result<Arc<ConsumeConfig>> {
    let worker = worker.map(SettingsFile::worker).transpose()?;
    let config = ConsumeConfig::parse(settings, worker.unwrap_or_default(), environment)?;
    adopt_config(&config.output);
    Ok(Arc::new(config))
}

async fn connect(config: &ConsumeConfig, environment: &Environment) -> Result<Bucket> {
    let output = &config.output;
    let retries = Retries {
        is_endless: true,
        ..output.retries
    };
    let bucket = Bucket::new(store::connect(output, environment).await?, retries);
    info!(
        "The group {} reads from {}, and writes {} to {}{}.",
        config.commits.group,
        config.client.brokers,
        output.describe_output(&config.files.values.extension),
        bucket.url(output.bucket_path.trim_matches('/')),
        output.access.endpoint.describe()
    );
    Ok(bucket)
}

fn pipeline(
    config: &ConsumeConfig,
    environment: &Environment,
    topics: &Topics,
    bucket: Arc<Bucket>,
    runtime: &Runtime,
    shutdown: &Shutdown,
) -> Pipeline {
    let budget = Budget::new(
        &config.output,
        environment,
        &topics.plans,
        Consumer::own_memory(config) + config.output.table_memory(),
    );
    Pipeline {
        run_id: uuid::Uuid::new_v4().simple().to_string(),
        plans: topics.plans.clone(),
        spill: Arc::new(SpillFile::new(
            environment.temp_folder.clone(),
            budget.spill,
        )),
        budget,
        bucket,
        progress: Arc::new(Progress::silent()),
        clock: Arc::new(jiff::Timestamp::now),
        runtime: runtime.handle().clone(),
        stop: shutdown.abandon.clone(),
    }
}

/// The first signal drains the consumer. A second one, or a store that is down, abandons that.
async fn stop_on_signal(mut signals: Signals, shutdown: Arc<Shutdown>, bucket: Arc<Bucket>) {
    signals.next().await;
    info!("Stopping. What has been read is stored first.");
    shutdown.drain.cancel();
    let reason = tokio::select! {
        () = signals.next() => "A second signal stopped the consumer",
        () = stall(&bucket) => "The store or the brokers did not answer, so the consumer stopped",
    };
    let error = Error::transient(format!(
        "{reason} before its last records were stored. Nothing is lost: they are read again."
    ));
    shutdown.fail(error.clone());
    shutdown.abandon.cancel();
    tokio::time::sleep(LAST_DELAY).await;
    tracing::error!("{error}");
    std::process::exit(1);
}

async fn stall(bucket: &Bucket) {
    let mut last = (bucket.requests_ended(), Instant::now());
    while last.1.elapsed() < PATIENCE {
        tokio::time::sleep(Duration::from_millis(200)).await;
        if bucket.requests_ended() != last.0 {
            last = (bucket.requests_ended(), Instant::now());
        }
    }
}
