//! All that lies outside the connector during one attempt, behind one lock, so that a check sees
//! one moment.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use bytes::Bytes;
use fastrand::Rng;
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

use super::contents::Row;
use super::scenario::Scenario;
use super::script::Script;
use crate::store::{ObjectMetadata, StoreErrorKind};
use crate::testing::figures::Figures;

/// When something was written.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Era {
    pub attempt: usize,
    pub generation: i64,
}

#[derive(Default)]
pub struct Object {
    pub metadata: ObjectMetadata,
    /// Known from its rows, not from its metadata. `None` is a foreign object.
    pub stream: Option<usize>,
    pub era: Era,
    pub rows: Vec<Row>,
    /// The row whose transferred file this is.
    pub file_of: Option<Row>,
    pub size: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mishap {
    /// Nothing that the connector does has any effect any more.
    Crash,
    Stop,
    /// Every request fails from now on.
    Outage(StoreErrorKind),
}

#[derive(Debug, Clone, Copy)]
pub struct Fuse {
    pub mishap: Mishap,
    /// Reads, echoes, requests and replies that are still to pass.
    pub moments: usize,
    pub lit_by: Trigger,
}

/// Few moments fall inside a multipart upload or the sweep, so some fuses wait for those.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Trigger {
    Start,
    Upload,
    Delete,
}

pub struct World {
    pub scenario: Arc<Scenario>,
    pub script: Script,
    pub attempt: usize,
    pub random: Rng,
    pub now_millis: i64,
    pub objects: BTreeMap<String, Object>,
    /// The parts of each open upload, with their offsets.
    pub uploads: BTreeMap<String, BTreeMap<u32, (u64, Bytes)>>,
    /// The ids of the echoed STATEs.
    pub echoed: Vec<usize>,
    /// Holds the files that the source stages.
    pub staging: Option<TempDir>,
    /// The transferred files that this attempt has replaced with a newer copy.
    pub replaced: Vec<(Row, Era)>,
    pub has_rivals: bool,
    pub has_lost_upload_to_rival: bool,
    pub has_deleted: bool,
    pub fuse: Option<Fuse>,
    pub mishap: Option<Mishap>,
    pub stop: CancellationToken,
    pub figures: Figures,
    pub violations: Vec<String>,
}

#[derive(Clone)]
pub struct Shared(pub Arc<Mutex<World>>);

impl Shared {
    pub fn lock(&self) -> MutexGuard<'_, World> {
        self.0.lock().unwrap()
    }

    /// Locks the world at a moment at which a mishap may strike.
    pub fn moment(&self) -> MutexGuard<'_, World> {
        let mut world = self.lock();
        world.burn_fuse();
        world
    }
}

impl World {
    fn burn_fuse(&mut self) {
        let Some(fuse) = &mut self.fuse else { return };
        match fuse.lit_by {
            Trigger::Upload if self.uploads.is_empty() => return,
            Trigger::Delete if !self.has_deleted => return,
            _ => {}
        }
        if fuse.moments > 0 {
            fuse.moments -= 1;
            return;
        }
        let mishap = fuse.mishap;
        (self.fuse, self.mishap) = (None, Some(mishap));
        self.figures.add("mishaps while deleting", self.has_deleted);
        self.figures.note(match mishap {
            Mishap::Crash => "crashes",
            Mishap::Stop => "stops",
            Mishap::Outage(_) => "outages",
        });
        if mishap == Mishap::Stop {
            self.stop.cancel();
        }
    }

    pub fn is_dead(&self) -> bool {
        self.mishap == Some(Mishap::Crash)
    }
}
