//! The plans that one batch has used, so that most records need no lock.

use std::sync::Arc;

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::ids::PlanId;
use super::one_pass_backoff::Backoff;
use super::plan::Plan;
use super::plans::Plans;
use crate::error::Result;
use crate::format::RowEncoder;

pub struct LoadedPlans<'a> {
    pub registry: &'a Plans,
    by_id: IndexMap<PlanId, LoadedPlan, RandomState>,
    /// The place of the last one that was asked for, which is mostly the next too.
    latest: usize,
    memory: usize,
    memory_limit: usize,
}

pub struct LoadedPlan {
    pub plan: Arc<Plan>,
    pub encoder: Arc<dyn RowEncoder>,
    pub reads_data: bool,
    /// How many columns a record's own fields have, if the plan takes stripes.
    pub stripe_columns: Option<usize>,
    pub backoff: Backoff,
}

impl<'a> LoadedPlans<'a> {
    /// Holding a resolved schema keeps it in memory even if the registry drops it. So the `workers`
    /// together hold at most a quarter of the registry's share.
    pub fn new(registry: &'a Plans, workers: usize) -> Self {
        Self {
            registry,
            by_id: IndexMap::default(),
            latest: 0,
            memory: 0,
            memory_limit: registry.memory_limit() / 4 / workers,
        }
    }

    #[inline]
    pub fn get(&mut self, id: PlanId) -> Result<&mut LoadedPlan> {
        let latest = self.by_id.get_index(self.latest);
        if latest.is_none_or(|(latest, _)| *latest != id) {
            self.latest = self.load(id)?;
        }
        Ok(&mut self.by_id[self.latest])
    }

    /// Returns the plan's place.
    #[inline(never)]
    fn load(&mut self, id: PlanId) -> Result<usize> {
        if let Some(place) = self.by_id.get_index_of(&id) {
            return Ok(place);
        }
        if self.memory > self.memory_limit {
            self.by_id.clear();
            self.memory = 0;
        }
        let plan = self.registry.get(id);
        self.memory += plan.sizes.encoder_memory;
        let encoder = self.registry.load(id)?;
        let loaded = LoadedPlan {
            reads_data: plan.reads_data(),
            stripe_columns: encoder
                .row_type()
                .filter(|_| encoder.takes_stripes() && plan.suits_stripes())
                .map(|fields| fields.columns),
            plan,
            encoder,
            backoff: Backoff::default(),
        };
        Ok(self.by_id.insert_full(id, loaded).0)
    }
}
