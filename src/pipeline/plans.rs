//! The registry of plans. A source may add one at any time, such as when it meets a new schema.
//!
//! The resolved schemas of all plans can be larger than the memory limit, so the registry keeps
//! only some of them. The others are resolved again when their stream next has a record or a block.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use tracing::warn;

use super::ids::PlanId;
use super::memory::{Reservation, Share};
use super::plan::Plan;
use crate::error::Result;
use crate::format::RowEncoder;
use crate::sync::lock;

/// The resolved schemas' share of the memory limit.
const SHARE_PERCENT: u64 = 20;
/// Past this much time spent on resolving schemas again, the user should know.
const SLOW: Duration = Duration::from_secs(10);

pub struct Plans {
    state: Mutex<State>,
    memory: Arc<Share>,
    /// The time spent on resolving schemas again. Its lock lets one thread do that at a time, since
    /// resolving takes memory too.
    reloading: Mutex<Duration>,
}

#[derive(Default)]
struct State {
    plans: BTreeMap<PlanId, Arc<Plan>>,
    next_id: PlanId,
    loaded: IndexMap<PlanId, (Arc<dyn RowEncoder>, Reservation), foldhash::fast::RandomState>,
}

impl Plans {
    pub fn new(memory_limit: u64) -> Self {
        Self {
            state: Mutex::default(),
            memory: Share::new((memory_limit / 100 * SHARE_PERCENT) as usize),
            reloading: Mutex::default(),
        }
    }

    /// Keeps the plan's resolved schema too, if there is room for it.
    pub fn register(&self, plan: Arc<Plan>, loaded: Arc<dyn RowEncoder>) -> PlanId {
        let mut state = lock(&self.state);
        let id = state.next_id;
        state.next_id += 1;
        self.insert(&mut state, id, plan, loaded);
        id
    }

    /// Call it only before the plan has a record.
    pub fn replace(&self, id: PlanId, plan: Arc<Plan>, loaded: Arc<dyn RowEncoder>) {
        let mut state = lock(&self.state);
        state.loaded.swap_remove(&id);
        self.insert(&mut state, id, plan, loaded);
    }

    fn insert(&self, state: &mut State, id: PlanId, plan: Arc<Plan>, loaded: Arc<dyn RowEncoder>) {
        if let Some(reservation) = self
            .memory
            .try_reserve(plan.sizes.encoder_memory, Duration::ZERO)
        {
            state.loaded.insert(id, (loaded, reservation));
        }
        state.plans.insert(id, plan);
    }

    /// Forgets the plans that nobody else holds. A source that calls this must hold each plan for
    /// as long as a frame of its records lives.
    pub fn drop_unused(&self) {
        let State { plans, loaded, .. } = &mut *lock(&self.state);
        plans.retain(|_, plan| Arc::strong_count(plan) > 1);
        loaded.retain(|id, _| plans.contains_key(id));
    }

    pub fn get(&self, id: PlanId) -> Arc<Plan> {
        lock(&self.state).plans[&id].clone()
    }

    pub(super) fn all(&self) -> Vec<Arc<Plan>> {
        lock(&self.state).plans.values().cloned().collect()
    }

    pub(super) fn memory_limit(&self) -> usize {
        self.memory.limit()
    }

    pub(super) fn most_worker_memory(&self) -> usize {
        let state = lock(&self.state);
        state
            .plans
            .values()
            .map(|plan| plan.sizes.worker_memory)
            .max()
            .unwrap_or(0)
    }

    /// What schemas that are resolved later may add to the process. They lie in the heaps of other
    /// threads, which cannot use the room of the schemas that they replace.
    pub(super) fn reload_reserve(&self) -> usize {
        let state = lock(&self.state);
        if state.loaded.len() == state.plans.len() {
            return 0;
        }
        let largest = state
            .plans
            .values()
            .map(|plan| plan.sizes.encoder_memory)
            .max();
        self.memory.limit() + 2 * largest.unwrap_or(0)
    }

    /// The plan's resolved schema. It stays in memory for as long as the caller holds it.
    pub fn load(&self, id: PlanId) -> Result<Arc<dyn RowEncoder>> {
        if let Some(loaded) = self.loaded(id) {
            return Ok(loaded);
        }
        let mut time_spent = lock(&self.reloading);
        if let Some(loaded) = self.loaded(id) {
            return Ok(loaded);
        }
        let started = Instant::now();
        let plan = self.get(id);
        let reservation = self.make_room(plan.sizes.encoder_memory);
        let loaded = plan.encoder.load()?;
        lock(&self.state)
            .loaded
            .insert(id, (loaded.clone(), reservation));

        let was_slow = *time_spent >= SLOW;
        *time_spent += started.elapsed();
        if !was_slow && *time_spent >= SLOW {
            warn!(
                "The run is slow because the schemas of its busy streams do not fit in memory \
                 together, and are read again and again. Raise memory_limit_mb."
            );
        }
        Ok(loaded)
    }

    fn loaded(&self, id: PlanId) -> Option<Arc<dyn RowEncoder>> {
        lock(&self.state)
            .loaded
            .get(&id)
            .map(|(loaded, _)| loaded.clone())
    }

    /// Drops schemas at random. With streams that take turns, the least recently used one would be
    /// the next to be needed.
    fn make_room(&self, bytes: usize) -> Reservation {
        let mut state = lock(&self.state);
        while !self.memory.has_room_for(bytes) && !state.loaded.is_empty() {
            let place = fastrand::usize(..state.loaded.len());
            state.loaded.swap_remove_index(place);
        }
        self.memory.reserve(bytes)
    }
}
