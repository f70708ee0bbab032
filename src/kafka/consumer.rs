//! One consumer from start to end.

use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::assignment::Assignment;
use super::check::{Connection, probe_store, subscribed_partitions};
use super::client::prefetch_memory;
use super::dead_letters::LetterProducer;
use super::lane::{Active, MessageLane};
use super::metrics::Metrics;
use super::protocol::Protocol;
use super::readings::Readings;
use super::schemas::Schemas;
use super::server::Routes;
use super::settings::{ConsumeConfig, Delivery, OnBadRecord};
use super::shutdown::Shutdown;
use super::source::KafkaSource;
use super::subscription::subscribe;
use super::tables::TopicTables;
use super::topics::Topics;
use super::until_end::Ends;
use crate::error::{Error, Result};
use crate::pipeline::{self, Pipeline, Tables};
use crate::store::Bucket;

/// How long the brokers have for their first answer.
const FIRST_ANSWER_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Options {
    pub until_end: bool,
    pub listener: Option<TcpListener>,
}

/// A consumer that has tried the store and the brokers, and is not in its group yet.
pub struct Consumer {
    config: Arc<ConsumeConfig>,
    connection: Connection,
    producer: Option<Arc<LetterProducer>>,
    ends: Option<Ends>,
    metrics: Arc<Metrics>,
    shutdown: Arc<Shutdown>,
}

impl Consumer {
    /// What a consumer takes of the memory limit, beside the pipeline.
    pub fn own_memory(config: &ConsumeConfig) -> usize {
        prefetch_memory(config.output.memory_limit)
    }

    pub async fn prepare(
        config: Arc<ConsumeConfig>,
        options: Options,
        bucket: Arc<Bucket>,
        shutdown: Arc<Shutdown>,
    ) -> Result<Self> {
        let (metrics, is_watched) = (Arc::new(Metrics::default()), options.listener.is_some());
        if let Some(listener) = options.listener {
            let routes = Routes {
                name: config.name.clone(),
                metrics: metrics.clone(),
                bucket: bucket.clone(),
                memory_limit: config.output.memory_limit,
                shutdown: shutdown.clone(),
            };
            tokio::spawn(routes.serve(listener));
        }
        let ((), connection) = tokio::try_join!(
            probe_store(&config, &bucket),
            Connection::open(&config, FIRST_ANSWER_TIMEOUT)
        )?;
        let cluster = connection.cluster.clone();
        cluster
            .refuse_foreign_members(&config.commits.group)
            .await?;
        let partitions = subscribed_partitions(&cluster, &config, !options.until_end).await?;
        let ends = match options.until_end {
            true => Some(Ends::find(&cluster, &partitions).await?),
            false => None,
        };
        let mut producer = None;
        if let OnBadRecord::Produce(topic) = &config.values.on_bad_record {
            let starting = LetterProducer::start(
                connection.factory.clone(),
                topic,
                config.clone(),
                shutdown.clone(),
            );
            producer = Some(Arc::new(starting.await?));
        }
        if is_watched {
            tokio::spawn(metrics.clone().watch_ends(cluster));
        }
        Ok(Self {
            config,
            connection,
            producer,
            ends,
            metrics,
            shutdown,
        })
    }

    /// Joins the group, and runs on the calling thread until the shutdown. Returns a sentence on
    /// what was stored; a failure is in the shutdown.
    pub fn run(
        self,
        topics: Arc<Topics>,
        pipeline: &Pipeline,
        tables: Option<Arc<dyn Tables>>,
    ) -> Result<String> {
        let Self {
            config,
            connection,
            producer,
            ends,
            metrics,
            shutdown,
        } = self;
        let Connection {
            member,
            fetcher,
            cluster,
            ..
        } = connection;
        let tables =
            tables.map(|tables| TopicTables::new(tables, config.clone(), pipeline.runtime.clone()));
        let tables = tables.map(|tables| topics.tables.get_or_init(|| Arc::new(tables)).clone());
        let protocol = Arc::new(Protocol {
            tables: tables.clone().map(|tables| tables as _),
            bucket: pipeline.bucket.clone(),
            brokers: cluster.clone(),
            settings: config.commits.clone(),
            topic_checks: Default::default(),
        });
        let (order_sender, orders) = crossbeam_channel::unbounded();
        let stages_files = config.commits.delivery == Delivery::ExactlyOnce && tables.is_none();
        let has_end = ends.is_some();
        let readings = Arc::new(Readings::new(
            topics,
            order_sender,
            metrics.clone(),
            ends.as_ref().map(|ends| ends.offsets.clone()),
            stages_files,
        ));
        if let Some(ends) = ends {
            let (cluster, protocol, drain) =
                (cluster.clone(), protocol.clone(), shutdown.drain.clone());
            shutdown.supervise(&pipeline.runtime, async move {
                ends.wait(&cluster, &protocol).await?;
                drain.cancel();
                Ok(())
            });
        }
        let finished = CancellationToken::new();
        let lane = MessageLane {
            fetcher,
            orders,
            finished: finished.clone(),
            frame_size: pipeline.budget.frame_size_for(1),
            keeps_whole_messages: config.values.needs_whole_messages(),
            producer,
            schemas: Schemas::new(config.clone())?,
            held: None,
            active: Active::default(),
            failure: None,
        };
        let assignment = Assignment {
            member,
            protocol,
            readings: readings.clone(),
            metrics: metrics.clone(),
            shutdown: shutdown.clone(),
            runtime: pipeline.runtime.clone(),
            hand_over_time: config.client.max_poll_interval / 2,
            tenures: Default::default(),
        };
        let mut source =
            KafkaSource::new(lane, readings.clone(), metrics.clone(), shutdown.clone());
        shutdown.supervise(&pipeline.runtime, subscribe(member, cluster, config));
        pipeline.runtime.spawn(metrics.clone().log_progress());
        std::thread::scope(|scope| {
            let group = std::thread::Builder::new()
                .name("group".to_owned())
                .spawn_scoped(scope, || {
                    assignment.follow();
                    finished.cancel();
                    member.leave();
                });
            group.map_err(|error| {
                Error::system(format!(
                    "The connector could not start its threads: {error}."
                ))
            })?;
            // A pipeline that was abandoned has nothing to add to the reason.
            if let (_, Err(error)) = pipeline::run(pipeline, &mut source)
                && !shutdown.abandon.is_cancelled()
            {
                shutdown.fail(error);
            }
            readings.close();
            Result::<()>::Ok(())
        })?;
        // A consumer that a signal has stopped must not keep its successor waiting.
        if let Some(tables) = tables.filter(|_| has_end && shutdown.outcome().is_ok()) {
            pipeline.runtime.block_on(tables.finish());
        }
        Ok(metrics.summary())
    }
}
