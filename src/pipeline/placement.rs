//! Moves a run's rows into open files, and closes the files that it fills.

use super::batch::{Batch, Run};
use super::context::Pipeline;
use super::delivery::Delivery;
use super::file_map::Destination;
use super::ids::{FileId, Ordinal, PlanId, SplitId};
use super::open_files::{NewFile, OpenFiles};
use super::writing::{self, Fullness, Rows};
use crate::error::Result;
use crate::layout::FileStart;

/// Rows on their way into one file, and into its companions.
pub struct RunRows<'a> {
    plan: PlanId,
    pub rows: Rows<'a>,
    companions: Vec<(PlanId, Rows<'a>)>,
}

impl<'a> RunRows<'a> {
    /// `count` rows from the start of `run`, which may reach into the runs after it.
    pub fn new<C>(batch: &'a Batch<C>, run: &Run, count: usize, ordinal: Ordinal) -> Self {
        let places = run.rows.start..run.rows.start + count;
        let buffer = &batch.buffers[run.buffer];
        let rows = Rows {
            rows: &batch.rows[places.clone()],
            bytes: &buffer[run.start..],
            buffer,
            in_stripe: run.is_stripe.then_some(0),
            offsets: batch.offsets.get(places).unwrap_or_default(),
            identities: &batch.identities[run.identities.clone()],
            ordinal,
        };
        let companions = run
            .companions
            .iter()
            .zip(&batch.companions)
            .map(|(start, list)| {
                let own = Rows {
                    rows: &list.rows[start.row..start.row + count],
                    bytes: &list.bytes[start.byte..],
                    in_stripe: None,
                    ..rows
                };
                (start.plan, own)
            });
        Self {
            plan: run.plan,
            companions: companions.collect(),
            rows,
        }
    }

    fn take_front(&mut self, count: usize) -> Self {
        let front = |(plan, rows): &mut (PlanId, Rows<'a>)| (*plan, rows.take_front(count));
        Self {
            plan: self.plan,
            rows: self.rows.take_front(count),
            companions: self.companions.iter_mut().map(front).collect(),
        }
    }
}

/// The folder of one split that a run's rows go to.
pub struct Placement<'a> {
    pub pipeline: &'a Pipeline,
    pub files: &'a mut OpenFiles,
    pub delivery: &'a mut Delivery,
    pub split: Option<SplitId>,
    /// The number that the split's keys show.
    pub number: i32,
    pub partition: &'a str,
}

impl<'a> Placement<'a> {
    pub fn append(&mut self, mut run: RunRows) -> Result<()> {
        while !run.rows.rows.is_empty() {
            if !run.companions.is_empty() {
                self.close_incomplete(&run)?;
            }
            let before = run.rows.rows.len();
            let (id, fullness) = self.append_some(run.plan, &mut run.rows)?;
            for (plan, rows) in &mut run.companions {
                let mut rows = rows.take_front(before - run.rows.rows.len());
                while !rows.rows.is_empty() {
                    if let (id, Fullness::Full) = self.append_some(*plan, &mut rows)? {
                        self.close(id)?;
                    }
                }
            }
            match fullness {
                Fullness::HasRoom => {}
                Fullness::NearlyFull => self.files.mark_nearly_full(id),
                Fullness::Full => self.close(id)?,
            }
        }
        Ok(())
    }

    /// As [`Placement::append`], under the plan's joint rotation. `project` makes the records of
    /// some offsets into a batch of another plan's rows, if it can.
    pub fn append_jointly<C>(
        &mut self,
        mut run: RunRows,
        mut times: &[Option<i64>],
        mut project: impl FnMut(&[i64], PlanId) -> Option<Batch<C>>,
    ) -> Result<()> {
        let plan = self.pipeline.plans.get(run.plan);
        let (Some(split), Some(rule)) = (self.split, plan.settings.joint_rotation) else {
            return self.append(run);
        };
        while let Some(joint_count) = self
            .delivery
            .splits
            .joint_count(split)
            .filter(|_| !times.is_empty())
        {
            let preferred = plan
                .lineage
                .and_then(|lineage| joint_count.preferred(self.partition, lineage));
            if plan.lineage.is_some() && preferred.is_none() {
                joint_count.note_plan(self.partition, run.plan, &plan);
            }
            let count = joint_count.admit(&rule, self.partition, times);
            let is_due = count == 0 || joint_count.room(&rule) == 0;
            let admitted = run.take_front(count);
            times = &times[count..];
            let projected = preferred
                .filter(|_| count > 0)
                .and_then(|onto| project(admitted.rows.offsets, onto));
            match projected
                .as_ref()
                .and_then(|batch| Some((batch, batch.first_run()?)))
            {
                Some((batch, first)) => {
                    self.append(RunRows::new(batch, first, count, admitted.rows.ordinal))?
                }
                None => self.append(admitted)?,
            }
            if is_due {
                let open = self.delivery.splits.start_cut(split);
                open.into_iter().try_for_each(|id| self.close(id))?;
            }
        }
        Ok(())
    }

    #[inline]
    fn append_some(&mut self, plan_id: PlanId, rows: &mut Rows) -> Result<(FileId, Fullness)> {
        let file = self.files.get_or_open(self.destination(plan_id), || {
            let plan = self.pipeline.plans.get(plan_id);
            NewFile {
                start: FileStart {
                    partition: self.number,
                    offset: rows.offsets.first().copied().unwrap_or(0),
                },
                hold: self.delivery.checkpoints.hold(plan.stream, rows.ordinal),
                plan,
                now: (self.pipeline.clock)(),
            }
        });
        if let Some(new) = file.split.filter(|_| file.rows == 0) {
            self.delivery.splits.on_opened(new, file.deadline);
        }
        let fullness = writing::append(file, rows, self.pipeline.budget.max_block, self.delivery)?;
        Ok((file.id, fullness))
    }

    fn destination(&self, plan: PlanId) -> Destination<'a> {
        Destination {
            plan,
            split: self.split,
            partition: self.partition,
        }
    }

    /// A file and its companions have the same records. So if one has closed, the others must.
    fn close_incomplete(&mut self, run: &RunRows) -> Result<()> {
        let plans = run
            .companions
            .iter()
            .map(|(plan, _)| *plan)
            .chain([run.plan]);
        let open: Vec<FileId> = plans
            .filter_map(|plan| self.files.find(self.destination(plan)))
            .collect();
        if open.len() <= run.companions.len() {
            open.into_iter().try_for_each(|id| self.close(id))?;
        }
        Ok(())
    }

    fn close(&mut self, id: FileId) -> Result<()> {
        match self.files.remove(id) {
            Some(file) => writing::close(file, self.delivery),
            None => Ok(()),
        }
    }
}
