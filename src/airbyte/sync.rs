//! One sync from start to end: the snapshot, the pipeline, and the finish.

use std::sync::Arc;

use indexmap::IndexSet;
use tracing::{info, warn};

use super::completion::Completion;
use super::file_list::FileLists;
use super::finish::Finish;
use super::frame::{LineFrame, LineLane};
use super::lines::{BufferPool, LineReader, Transport};
use super::manifest::Manifests;
use super::overflow::Overflow;
use super::overwrite::{Snapshot, Survey};
use super::plan::SyncPlan;
use super::socket_acknowledgements::Acknowledgements;
use super::socket_states::SocketStates;
use super::sockets::Socket;
use super::source::AirbyteSource;
use super::states::{States, StdinStates};
use super::stdio::Stdin;
use super::tables;
use super::written::Written;
use crate::config::Environment;
use crate::error::{Error, Result};
use crate::pipeline::{self, Acknowledger, Lane, Pipeline, Summary};
use crate::telemetry::counted;

/// The way by which the input comes.
pub enum Channel {
    Stdin(Box<dyn Transport>),
    /// Each with its path.
    Sockets(Vec<(String, Box<dyn Transport>)>),
}

impl Channel {
    pub fn new(environment: &Environment) -> Result<Self> {
        let Some(settings) = &environment.sockets else {
            return Ok(Self::Stdin(Box::new(Stdin::new())));
        };
        let sockets = Socket::all(settings)?;
        info!(
            "Reading from {}, not from stdin.",
            counted(sockets.len() as u64, "socket")
        );
        let named = |socket: Socket| (socket.path.clone(), Box::new(socket) as _);
        Ok(Self::Sockets(sockets.into_iter().map(named).collect()))
    }

    fn into_source(
        self,
        plan: &Arc<SyncPlan>,
        pipeline: &mut Pipeline,
        acknowledger: Arc<dyn Acknowledger>,
        lists: &FileLists,
    ) -> AirbyteSource {
        let overflow = lists.overflow.clone();
        let (paths, transports): (Vec<_>, Vec<_>);
        let states: Box<dyn States> = match self {
            Self::Stdin(stdin) => {
                (paths, transports) = (Vec::new(), vec![stdin]);
                Box::new(StdinStates::default())
            }
            Self::Sockets(sockets) => {
                (paths, transports) = sockets.into_iter().unzip();
                let state_memory = pipeline.budget.held / 16;
                pipeline.budget.set_aside(state_memory);
                let acknowledgements =
                    Acknowledgements::new(plan.clone(), state_memory, overflow.clone());
                Box::new(SocketStates::new(plan.clone(), acknowledgements))
            }
        };
        let frame_size = pipeline.budget.frame_size_for(transports.len());
        let pool = BufferPool::new(frame_size, transports.len(), overflow);
        let lane = |transport| -> Box<dyn Lane<LineFrame>> {
            let reader = LineReader::new(transport, pool.clone());
            Box::new(LineLane {
                reader,
                plan: plan.clone(),
                has_partitions: !paths.is_empty(),
            })
        };
        let lanes = transports.into_iter().map(lane).collect();
        AirbyteSource::new(
            plan.clone(),
            lanes,
            paths,
            states,
            acknowledger,
            Written::new(lists.clone()),
        )
    }
}

/// Runs a sync to its end, on the calling thread.
pub fn run_sync(
    plan: Arc<SyncPlan>,
    mut pipeline: Pipeline,
    channel: Channel,
    acknowledger: Arc<dyn Acknowledger>,
) -> Result<Summary> {
    let lists = FileLists::new(Overflow::new(pipeline.spill.clone()));
    let outcome = if plan.writes_tables {
        let source = channel.into_source(&plan, &mut pipeline, acknowledger, &lists);
        write_and_finish(&plan, &pipeline, source, None)
    } else {
        sync_files(&plan, &mut pipeline, channel, acknowledger, &lists)
    };
    pipeline.bucket.log_troubles();
    outcome
}

/// Notes what the bucket holds before any input is read, since only that may be deleted.
fn sync_files(
    plan: &Arc<SyncPlan>,
    pipeline: &mut Pipeline,
    channel: Channel,
    acknowledger: Arc<dyn Acknowledger>,
    lists: &FileLists,
) -> Result<Summary> {
    let bucket = &pipeline.bucket.clone();
    let manifests = Manifests {
        plan,
        bucket,
        overflow: &lists.overflow,
    };
    let snapshot = pipeline.block_on(async {
        manifests.check_versions().await?;
        Snapshot::take(plan, bucket).await
    })?;
    pipeline.budget.set_aside(snapshot.memory());
    let source = channel.into_source(plan, pipeline, acknowledger, lists);
    let survey = Survey {
        plan,
        bucket,
        snapshot: &snapshot,
        lists,
    };
    write_and_finish(plan, pipeline, source, Some(&Finish { survey, manifests }))
}

/// `finish` is `None` for tables, which end themselves.
fn write_and_finish(
    plan: &SyncPlan,
    pipeline: &Pipeline,
    mut source: AirbyteSource,
    finish: Option<&Finish>,
) -> Result<Summary> {
    // This also fails if stdout was closed, which is how the platform cancels a sync.
    let (summary, stored) = pipeline::run(pipeline, &mut source);
    source.log.summarise();
    let (completion, written) = (source.completion, &mut source.written);
    if stored.is_ok() {
        warn_of_doubts(plan, &completion);
    }
    let finished = pipeline.block_on(async {
        let plans = plan.streams.iter().map(|stream| &stream.plan);
        Ok(match (finish, &stored) {
            (Some(finish), Ok(())) => finish.run(&completion, written).await,
            (Some(finish), Err(_)) => finish.after_failure(written).await,
            (None, Ok(())) => tables::finish_all(plans, &completion).await,
            (None, Err(_)) => Vec::new(),
        })
    });
    summary.log(&pipeline.bucket);
    let later = finished.unwrap_or_else(|stopped| vec![stopped]);
    first_of(
        stored
            .err()
            .into_iter()
            .chain(completion.failure)
            .chain(later),
    )?;
    Ok(summary)
}

fn warn_of_doubts(plan: &SyncPlan, completion: &Completion) {
    for warning in &completion.warnings {
        warn!("{warning}");
    }
    if plan.writes_manifests && completion.failure.is_none() && !completion.doubtful.is_empty() {
        warn!(
            "The source did not show that it finished {}, so the manifest says failed, and \
             latest.json stays as it was.",
            completion.doubtful
        );
    }
}

/// A sync ends with one error, so the others are logged. Streams may fail alike.
fn first_of(mut errors: impl Iterator<Item = Error>) -> Result<()> {
    let Some(first) = errors.next() else {
        return Ok(());
    };
    let others: IndexSet<String> = errors.map(|error| error.message).collect();
    for other in others.iter().filter(|other| **other != first.message) {
        warn!("{other}");
    }
    Err(first)
}
