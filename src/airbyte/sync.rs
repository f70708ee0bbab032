//! One sync from start to end: the snapshot, the pipeline, and the sweep.

use std::sync::Arc;

use tracing::{info, warn};

use super::frame::{LineFrame, LineLane};
use super::lines::{BufferPool, LineReader, Transport};
use super::overflow::Overflow;
use super::overwrite::{Snapshot, Sweep};
use super::plan::SyncPlan;
use super::socket_echoes::Echoes;
use super::socket_states::SocketStates;
use super::sockets::Socket;
use super::source::AirbyteSource;
use super::states::{States, StdinStates};
use super::stdio::Stdin;
use crate::config::Environment;
use crate::error::{Error, Result};
use crate::pipeline::{self, Acknowledger, Lane, Pipeline};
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
    ) -> AirbyteSource {
        let overflow = Overflow::new(pipeline.spill.clone());
        let ((paths, transports), states): ((Vec<_>, Vec<_>), Box<dyn States>) = match self {
            Self::Stdin(stdin) => ((Vec::new(), vec![stdin]), Box::new(StdinStates::default())),
            Self::Sockets(sockets) => {
                let state_memory = pipeline.budget.held / 16;
                pipeline.budget.set_aside(state_memory);
                let echoes = Echoes::new(plan.clone(), state_memory, overflow.clone());
                let states = SocketStates::new(plan.clone(), echoes);
                (sockets.into_iter().unzip(), Box::new(states))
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
        AirbyteSource::new(plan.clone(), lanes, paths, states, acknowledger)
    }
}

/// Runs a sync to its end, on the calling thread.
pub fn run_sync(
    plan: SyncPlan,
    mut pipeline: Pipeline,
    channel: Channel,
    acknowledger: Arc<dyn Acknowledger>,
) -> Result<()> {
    let plan = Arc::new(plan);
    let outcome = pipeline
        .block_on(Snapshot::take(&plan, &pipeline.bucket))
        .and_then(|snapshot| {
            pipeline.budget.set_aside(snapshot.memory());
            let source = channel.into_source(&plan, &mut pipeline, acknowledger);
            write_and_sweep(&plan, &pipeline, &snapshot, source)
        });
    pipeline.bucket.log_troubles();
    outcome
}

fn write_and_sweep(
    plan: &SyncPlan,
    pipeline: &Pipeline,
    snapshot: &Snapshot,
    mut source: AirbyteSource,
) -> Result<()> {
    // This also fails if stdout was closed, which is how the platform cancels a sync.
    let written = pipeline::run(pipeline, &mut source);
    source.log.summarise();
    let completion = source.completion;
    if let Err(error) = written {
        return first_of([error].into_iter().chain(completion.failure));
    }
    for warning in &completion.warnings {
        warn!("{warning}");
    }
    let sweep = Sweep {
        plan,
        bucket: &pipeline.bucket,
        snapshot,
        written: &source.written,
    };
    let swept = pipeline.block_on(async { Ok(sweep.run(&completion.replaced).await) });
    first_of(
        completion
            .failure
            .into_iter()
            .chain(swept.unwrap_or_else(|error| vec![error])),
    )
}

/// A sync ends with one error, so the others are logged.
fn first_of(mut errors: impl Iterator<Item = Error>) -> Result<()> {
    let first = errors.next();
    for other in errors {
        warn!("{other}");
    }
    first.map_or(Ok(()), Err)
}
