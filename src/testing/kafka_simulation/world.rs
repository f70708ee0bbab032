//! The bucket, the log and the group, and the network between them and a consumer.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};

use crate::kafka::Committed;
use crate::store::{ObjectMetadata, Versioned};
use crate::testing::figures::Figures;

pub const PARTITIONS: usize = 2;

/// A way to break the protocol. Each is put in at the protocol's border, by a store, a group or a
/// reader that makes the real code act as the broken code would.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Bug {
    /// The state is written without `If-Match`.
    NoCondition,
    /// Files are completed before the state names them.
    PublishFirst,
    /// Recovery ignores the listed files.
    NoRollForward,
    /// An intent with no reply is taken to have failed.
    AbortOnTimeout,
    /// The group's offset always decides where to resume.
    TrustGroup,
    /// Reading starts before the marked offset is acknowledged.
    SkipMark,
    /// A missing upload is taken for a completed one.
    IgnoreLostUpload,
}

#[derive(Default)]
pub struct Log {
    /// The offsets that hold a record. The others are gaps.
    pub records: BTreeSet<i64>,
    pub end: i64,
    pub committed: Option<Committed>,
    /// The tenure whose offset commits the group takes.
    pub owner: Option<usize>,
    /// Where an operator has reset the offset to, and the state's offset at that time.
    pub reset: Option<Range<i64>>,
    /// The offsets that the reset has had stored again.
    pub replayed: Option<Range<i64>>,
    /// The offset in the state.
    pub next: i64,
    /// How often each offset is in the bucket.
    pub stored: BTreeMap<i64, usize>,
}

pub struct OpenUpload {
    pub creator: usize,
    /// The partition, and then the offsets.
    pub body: Vec<i64>,
}

pub struct World {
    pub random: fastrand::Rng,
    pub bug: Option<Bug>,
    pub fault_rate: f64,
    pub outage_until: Instant,
    /// By tenure.
    pub paused_until: Vec<Instant>,
    pub logs: [Log; PARTITIONS],
    pub states: BTreeMap<String, Versioned>,
    pub uploads: BTreeMap<String, OpenUpload>,
    pub objects: BTreeMap<String, ObjectMetadata>,
    /// The objects that have no tags yet, each with the tenure that completed it.
    pub untagged: BTreeMap<String, usize>,
    pub has_expired_uploads: bool,
    /// Why consumers have stopped with an error.
    pub errors: Vec<String>,
    pub figures: Figures,
}

/// One tenure's way to the world.
#[derive(Clone)]
pub struct Link {
    pub world: Arc<Mutex<World>>,
    pub tenure: usize,
}

impl World {
    pub fn new(seed: u64, bug: Option<Bug>) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        Self {
            fault_rate: [0.0, 0.02, 0.1, 0.25][random.usize(..4)],
            random,
            bug,
            outage_until: Instant::now(),
            paused_until: Vec::new(),
            logs: Default::default(),
            states: BTreeMap::new(),
            uploads: BTreeMap::new(),
            objects: BTreeMap::new(),
            untagged: BTreeMap::new(),
            has_expired_uploads: false,
            errors: Vec::new(),
            figures: Figures::default(),
        }
    }

    pub fn up_to(&mut self, millis: u64) -> Duration {
        Duration::from_millis(self.random.u64(..=millis))
    }

    fn is_faulty(&mut self, figure: &'static str) -> bool {
        let is_faulty = self.random.f64() < self.fault_rate / 2.0;
        self.figures.add(figure, is_faulty);
        is_faulty
    }
}

impl Link {
    pub fn lock(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap()
    }

    pub fn has(&self, bug: Bug) -> bool {
        self.lock().bug == Some(bug)
    }

    /// A paused process does nothing.
    pub async fn awake(&self) {
        loop {
            let until = self.lock().paused_until[self.tenure];
            if until <= Instant::now() {
                return;
            }
            sleep_until(until).await;
        }
    }

    /// Returns `None` if there is no reply. The request lands even if the caller has crashed by
    /// then.
    pub async fn request<T: Send + 'static>(
        &self,
        serve: impl FnOnce(&mut World) -> T + Send + 'static,
    ) -> Option<T> {
        self.awake().await;
        let (there, back, is_lost, is_late, is_reply_lost) = {
            let mut world = self.lock();
            let is_lost = world.outage_until > Instant::now() || world.is_faulty("requests failed");
            let is_late = !is_lost && world.is_faulty("requests that landed late");
            let there = world.up_to(if is_late { 5000 } else { 40 });
            (
                there,
                world.up_to(40),
                is_lost,
                is_late,
                world.is_faulty("replies lost"),
            )
        };
        let world = self.world.clone();
        let serving = tokio::spawn(async move {
            sleep(there).await;
            (!is_lost).then(|| serve(&mut world.lock().unwrap()))
        });
        let reply = if is_late {
            None
        } else {
            serving.await.unwrap()
        };
        sleep(back).await;
        self.awake().await;
        reply.filter(|_| !is_reply_lost)
    }
}
