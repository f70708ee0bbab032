//! One history: what happens to the consumers, and what must be true at the end.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::brokers::Group;
use super::reader::RandomReader;
use super::world::{Bug, Link, PARTITIONS, World};
use crate::config::Retries;
use crate::kafka::{CommitSettings, Committed, Partition, Protocol, hold};
use crate::store::Bucket;
use crate::testing::figures::Figures;

const STEPS: usize = 30;
const RETRIES: Retries = Retries {
    max: None,
    is_endless: true,
    backoff: Duration::from_millis(20),
    timeout: Duration::from_secs(3600),
};

struct Tenure {
    id: usize,
    stop: CancellationToken,
    task: JoinHandle<()>,
}

struct Director {
    world: Arc<Mutex<World>>,
    /// By partition. Those that have lost a partition, and do not know yet, run on beside these.
    owners: Vec<Tenure>,
}

pub async fn run(seed: u64, bug: Option<Bug>) -> (Figures, Result<(), String>) {
    let mut director = Director {
        world: Arc::new(Mutex::new(World::new(seed, bug))),
        owners: Vec::new(),
    };
    director.owners = (0..PARTITIONS)
        .map(|number| director.start(number))
        .collect();
    let (can_expire, can_reset) = (seed.is_multiple_of(8), seed % 2 == 1);
    for _ in 0..STEPS {
        let (wait, event, number) = {
            let mut world = director.world();
            (
                world.up_to(1000),
                world.random.u8(..16),
                world.random.usize(..PARTITIONS),
            )
        };
        director.produce();
        sleep(wait).await;
        match event {
            0..3 => director.crash(number),
            3..6 => director.pause(number),
            6..8 => director.hand_over(number).await,
            8 => director.outage(),
            9 => director.delete_group(number),
            10 | 11 if can_reset => director.reset(number),
            10 if can_expire => director.expire_uploads(),
            _ => {}
        }
    }
    let verdict = director.settle().await;
    let figures = std::mem::take(&mut director.world().figures);
    (figures, verdict)
}

impl Director {
    fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap()
    }

    /// Gives the partition to a new consumer.
    fn start(&self, number: usize) -> Tenure {
        let mut world = self.world();
        let id = world.paused_until.len();
        world.paused_until.push(Instant::now());
        world.logs[number].owner = Some(id);
        let link = Link {
            world: self.world.clone(),
            tenure: id,
        };
        let bucket = Arc::new(Bucket::new(Arc::new(link.clone()), RETRIES));
        let brokers = Arc::new(Group {
            link: link.clone(),
            just_committed: Mutex::default(),
        });
        let protocol = Protocol {
            bucket: bucket.clone(),
            brokers,
            settings: CommitSettings::default(),
            tables: None,
            topic_checks: Default::default(),
        };
        let (reader, stop) = (RandomReader { link, bucket }, CancellationToken::new());
        let own_stop = stop.clone();
        let task = tokio::spawn(async move {
            let outcome = hold(
                &protocol,
                &Partition::new("t", number as i32),
                &reader,
                &own_stop,
            )
            .await;
            reader
                .link
                .lock()
                .errors
                .extend(outcome.err().map(|error| error.message));
        });
        Tenure { id, stop, task }
    }

    fn replace(&mut self, number: usize) -> Tenure {
        let next = self.start(number);
        std::mem::replace(&mut self.owners[number], next)
    }

    fn produce(&self) {
        let World { logs, random, .. } = &mut *self.world();
        for log in logs {
            let end = log.end + random.i64(0..4);
            log.records
                .extend((log.end..end).filter(|_| random.u8(..5) > 0));
            log.end = end;
        }
    }

    fn crash(&mut self, number: usize) {
        self.world().figures.note("crashes");
        self.replace(number).task.abort();
    }

    /// The consumer is thrown out of the group, wakes later, and runs on for a while.
    fn pause(&mut self, number: usize) {
        let zombie = self.replace(number);
        let mut world = self.world();
        world.figures.note("pauses");
        let (pause, ignorance) = (world.up_to(4000), world.up_to(4000));
        world.paused_until[zombie.id] = Instant::now() + pause;
        tokio::spawn(async move {
            sleep(pause + ignorance).await;
            zombie.task.abort();
        });
    }

    async fn hand_over(&mut self, number: usize) {
        self.world().figures.note("hand-overs");
        self.owners[number].stop.cancel();
        let _ = timeout(Duration::from_secs(3), &mut self.owners[number].task).await;
        self.replace(number).task.abort();
    }

    fn outage(&self) {
        let mut world = self.world();
        world.figures.note("outages");
        world.outage_until = Instant::now() + world.up_to(3000);
    }

    /// A group can be changed only while it is empty, so its member has been thrown out.
    fn delete_group(&mut self, number: usize) {
        if self.world().logs[number].reset.is_none() {
            self.pause(number);
            self.world().logs[number].committed = None;
            self.world().figures.note("groups deleted");
        }
    }

    fn reset(&mut self, number: usize) {
        if self.world().logs[number].reset.is_none() {
            self.pause(number);
            let World { logs, random, .. } = &mut *self.world();
            let log = &mut logs[number];
            let offset = random.i64(0..=log.next);
            log.reset = Some(offset..log.next);
            log.committed = Some(Committed {
                offset,
                metadata: String::new(),
            });
        }
    }

    fn expire_uploads(&self) {
        let mut world = self.world();
        world.has_expired_uploads = true;
        world.uploads.clear();
    }

    /// With the faults over, the consumers that hold the partitions must finish by themselves.
    async fn settle(&self) -> Result<(), String> {
        self.world().fault_rate = 0.0;
        self.produce();
        // By then every zombie has ended, and every late request has landed.
        sleep(Duration::from_secs(10)).await;
        for _ in 0..120 {
            if self.is_caught_up() {
                break;
            }
            sleep(Duration::from_secs(1)).await;
        }
        let is_caught_up = self.is_caught_up();
        let mut world = self.world();
        let has_stopped = !world.errors.is_empty();
        world
            .figures
            .add("stops for an expired upload", has_stopped);
        for (number, log) in world.logs.iter().enumerate() {
            for offset in &log.records {
                let expected = 1 + usize::from(
                    log.replayed
                        .as_ref()
                        .is_some_and(|replayed| replayed.contains(offset)),
                );
                let count = log.stored.get(offset).copied().unwrap_or(0);
                if count > expected || (count < expected && !has_stopped) {
                    return Err(format!(
                        "offset {offset} of partition {number} is stored {count} times, and not \
                         {expected}"
                    ));
                }
            }
            if log.replayed.is_none() && log.reset.as_ref().is_some_and(|reset| !reset.is_empty()) {
                return Err(format!("the reset of partition {number} was not honoured"));
            }
        }
        let is_expected =
            |error: &&String| world.has_expired_uploads && error.contains("may be missing");
        match world.errors.iter().find(|error| !is_expected(error)) {
            Some(error) => Err(format!("a consumer stopped: {error}")),
            None if !is_caught_up && !has_stopped => {
                Err("the group's offsets never reached the end".to_owned())
            }
            None if !has_stopped && !world.untagged.is_empty() => {
                Err(format!("these have no tags: {:?}", world.untagged))
            }
            None => Ok(()),
        }
    }

    fn is_caught_up(&self) -> bool {
        let world = self.world();
        world.logs.iter().all(|log| {
            log.committed
                .as_ref()
                .is_some_and(|at| at.offset == log.end && !at.metadata.is_empty())
        })
    }
}
