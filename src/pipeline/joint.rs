//! Confluent's rotation, under which a split's files count together and close together.

use std::sync::Arc;

use foldhash::HashMap;

use super::ids::PlanId;
use super::plan::{Lineage, Plan};
use crate::config::JointRotation;

/// What a split's files have taken since its last cut.
#[derive(Default)]
pub struct JointCount {
    rows: u64,
    /// The rows from before the latest new schema. Confluent's sink would have closed their files.
    uncounted: u64,
    /// What `first` was before any new schema.
    earliest: Option<(i64, String)>,
    /// The time and the folder of the first record that had a time.
    first: Option<(i64, String)>,
    /// The plans with a lineage that each folder has had, the latest last.
    plans: HashMap<String, Vec<(PlanId, Arc<Plan>)>>,
}

impl JointCount {
    /// The plan of another version in the folder, under which rows of `lineage` are to be stored.
    pub fn preferred(&self, folder: &str, lineage: Lineage) -> Option<PlanId> {
        let rank = lineage.rank?;
        let ranked = self.plans.get(folder)?.iter().filter_map(|(id, plan)| {
            let other = plan
                .lineage
                .filter(|other| other.family == lineage.family)?;
            Some((other.rank.filter(|&other| other > rank)?, *id))
        });
        ranked.max().map(|(_, id)| id)
    }

    /// A new schema starts the count and the interval again, unless other folders have files that
    /// would then grow past them. One that returns undoes that, so that schemas which take turns
    /// share one count.
    pub fn note_plan(&mut self, folder: &str, id: PlanId, plan: &Arc<Plan>) {
        let is_only_folder = self.plans.len() == 1;
        let Some(plans) = self.plans.get_mut(folder) else {
            self.plans
                .insert(folder.to_owned(), vec![(id, plan.clone())]);
            return;
        };
        match plans.iter().position(|(known, _)| *known == id) {
            Some(place) if place + 1 == plans.len() => {}
            Some(_) => {
                self.uncounted = 0;
                self.first = self.earliest.take().or(self.first.take());
            }
            None => {
                plans.push((id, plan.clone()));
                if is_only_folder {
                    self.uncounted = self.rows;
                    self.earliest = self.earliest.take().or(self.first.clone());
                    self.first = None;
                }
            }
        }
    }

    /// Counts as many of the next rows as come before a cut, and returns how many that is.
    pub fn admit(&mut self, rule: &JointRotation, folder: &str, times: &[Option<i64>]) -> usize {
        let mut count = times.len().min(self.room(rule));
        if let (Some(interval), Some(&Some(time))) = (rule.interval_ms, times.first()) {
            let (start, first_folder) = self.first.get_or_insert_with(|| (time, folder.to_owned()));
            if rule.follows_folder && first_folder != folder {
                return 0;
            }
            let is_late = |time: &Option<i64>| {
                time.is_some_and(|time| time.saturating_sub(*start) >= interval)
            };
            count = times[..count].iter().position(is_late).unwrap_or(count);
        }
        self.rows += count as u64;
        count
    }

    pub fn room(&self, rule: &JointRotation) -> usize {
        let most = rule.max_rows.unwrap_or(u64::MAX);
        most.saturating_sub(self.rows - self.uncounted) as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RULE: JointRotation = JointRotation {
        max_rows: Some(5),
        interval_ms: Some(10),
        follows_folder: true,
    };

    #[test]
    fn the_count_spans_folders() {
        let (mut joint_count, rule) = (
            JointCount::default(),
            JointRotation {
                interval_ms: None,
                ..RULE
            },
        );
        assert_eq!(joint_count.admit(&rule, "a", &[None; 3]), 3);
        assert_eq!(joint_count.admit(&rule, "b", &[None; 3]), 2);
        assert_eq!(joint_count.room(&rule), 0);
    }

    #[test]
    fn a_late_time_or_another_folder_waits_for_a_cut_and_an_early_time_does_not() {
        let mut joint_count = JointCount::default();
        assert_eq!(
            joint_count.admit(&RULE, "a", &[Some(100), Some(0), Some(109), Some(110)]),
            3
        );
        assert_eq!(joint_count.admit(&RULE, "a", &[Some(110)]), 0);
        assert_eq!(joint_count.admit(&RULE, "b", &[Some(101)]), 0);
        assert_eq!(
            joint_count.admit(
                &JointRotation {
                    follows_folder: false,
                    ..RULE
                },
                "b",
                &[Some(101)]
            ),
            1
        );
    }
}
