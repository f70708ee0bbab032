//! Decides where a partition is read from. Nothing here does I/O.

use std::ops::Range;

use super::mark::GroupOffset;
use super::state::State;
use crate::error::{Error, Result};
use crate::kafka::settings::{CommitSettings, Delivery, FirstOffset};

/// What recovery has found.
pub struct Findings<'a> {
    pub state: Option<&'a State>,
    /// The address of this consumer's state, whether it exists or not.
    pub address: String,
    /// Why a file that the state lists could not be completed.
    pub missing_file: Option<String>,
    pub group: GroupOffset,
    pub topic_id: Option<&'a str>,
    /// The offsets that the log has.
    pub log: Range<i64>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Start {
    pub offset: i64,
    pub warnings: Vec<String>,
}

impl Findings<'_> {
    pub fn start(&self, settings: &CommitSettings) -> Result<Start> {
        let mut warnings = Vec::new();
        self.check_files(settings, &mut warnings)?;
        let mut offset = self.wanted_offset(settings, &mut warnings)?;
        let Range { start, end } = self.log;
        if offset < start {
            let lost = format!(
                "The offsets {offset} to {} were deleted from Kafka before they were stored",
                start - 1
            );
            if !settings.skip_lost_offsets {
                return Err(Error::config(format!(
                    "{lost}. To go on without them, set skip_lost_offsets to true. To keep it \
                     from happening again, raise the topic's retention."
                )));
            }
            warnings.push(format!(
                "{lost}. They are skipped, as skip_lost_offsets says."
            ));
            offset = start;
        }
        if offset > end {
            return Err(Error::config(format!(
                "The next offset is {offset}, but the log ends at {end}. Kafka has lost records, \
                 or the topic was recreated. Choose where to go on with {}.",
                reset_command(settings, "--to-earliest or --to-offset N")
            )));
        }
        Ok(Start { offset, warnings })
    }

    fn check_files(&self, settings: &CommitSettings, warnings: &mut Vec<String>) -> Result<()> {
        let (Some(state), Some(problem)) = (self.state, &self.missing_file) else {
            return Ok(());
        };
        let State { from, next, .. } = state;
        let lost = format!(
            "Records of the offsets {from} to {} may be missing. {problem}",
            next - 1
        );
        if matches!(self.group, GroupOffset::Unmarked(_)) {
            warnings.push(lost);
            return Ok(());
        }
        Err(Error::config(format!(
            "{lost} To store that range again, which repeats the rows of its other files, run {}. \
             To go on without it, reset to {next}.",
            reset_command(settings, &format!("--to-offset {from}"))
        )))
    }

    fn wanted_offset(&self, settings: &CommitSettings, warnings: &mut Vec<String>) -> Result<i64> {
        let is_recreated = self.state.is_some_and(|state| {
            let ids = state.topic_id.as_deref().zip(self.topic_id);
            ids.is_some_and(|(before, now)| before != now)
        });
        match (&self.group, self.state) {
            (&GroupOffset::Unmarked(offset), state) => {
                if let Some(State { next, .. }) = state.filter(|state| state.next != offset) {
                    warnings.push(format!(
                        "The group's offset was reset from {next} to {offset}, so reading goes on \
                         there."
                    ));
                }
                Ok(offset)
            }
            (&GroupOffset::Marked { offset, .. }, _)
                if settings.delivery == Delivery::AtLeastOnce =>
            {
                Ok(offset)
            }
            (GroupOffset::Marked { address, .. }, _) if *address != self.address => {
                Err(Error::config(format!(
                    "The group {} keeps its state at {address}, but this config would keep it at \
                     {}. Restore s3_bucket_name and s3_bucket_path, or use another group.id. To \
                     move, stop the old consumers cleanly, and run {}.",
                    settings.group,
                    self.address,
                    reset_command(settings, "--to-current")
                )))
            }
            (GroupOffset::Marked { address, .. }, None) => Err(Error::config(format!(
                "The state {address} is gone. Check that the config names the same store as \
                 before, and that no lifecycle rule covers _ds3, or that no one has dropped the \
                 table. To go on from the group's offset, run {}.",
                reset_command(settings, "--to-current")
            ))),
            (_, Some(_)) if is_recreated => {
                warnings.push("The topic was recreated, so it is read from its start.".to_owned());
                Ok(0)
            }
            (group, Some(&State { next, .. })) => {
                if let &GroupOffset::Marked { offset, .. } = group
                    && offset > next
                {
                    warnings.push(format!(
                        "The state is at offset {next}, behind the group's {offset}, as it would \
                         be in a restored bucket. Reading goes on from the state."
                    ));
                }
                Ok(next)
            }
            (GroupOffset::Absent, None) => match settings.first_offset {
                FirstOffset::Earliest => Ok(self.log.start),
                FirstOffset::Latest => Ok(self.log.end),
                FirstOffset::None => Err(Error::config(format!(
                    "The group has no offset, and auto.offset.reset is none. Set one with {}.",
                    reset_command(settings, "--to-earliest")
                ))),
            },
        }
    }
}

fn reset_command(settings: &CommitSettings, target: &str) -> String {
    let group = &settings.group;
    format!("kafka-consumer-groups --group {group} --reset-offsets --execute {target}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn marked(offset: i64, address: &str) -> GroupOffset {
        GroupOffset::Marked {
            offset,
            address: address.to_owned(),
        }
    }

    #[test]
    fn each_state_and_group_offset_gives_an_offset_or_a_reason_to_stop() {
        use GroupOffset::{Absent, Unmarked};
        let at = |next, id: &str| {
            Some(State {
                topic_id: Some(id.to_owned()),
                next,
                ..State::default()
            })
        };
        for (state, group, log, expected, said) in [
            (None, Absent, 3..9, Some(3), ""),
            (None, Unmarked(5), 0..9, Some(5), ""),
            (at(6, "a"), Absent, 0..9, Some(6), ""),
            (at(6, "a"), marked(2, "here"), 0..9, Some(6), ""),
            (at(6, "a"), Unmarked(6), 0..9, Some(6), ""),
            (at(6, "a"), Unmarked(1), 0..9, Some(1), "reset from 6 to 1"),
            (
                at(6, "a"),
                marked(8, "here"),
                0..9,
                Some(6),
                "restored bucket",
            ),
            (at(6, "old"), Absent, 0..9, Some(0), "recreated"),
            (
                at(6, "old"),
                marked(6, "here"),
                2..3,
                None,
                "0 to 1 were deleted",
            ),
            (at(6, "a"), marked(6, "there"), 0..9, None, "--to-current"),
            (None, marked(6, "here"), 0..9, None, "is gone"),
            (at(2, "a"), Absent, 5..9, None, "2 to 4 were deleted"),
            (at(12, "a"), Absent, 0..9, None, "the log ends at 9"),
        ] {
            let findings = Findings {
                state: state.as_ref(),
                address: "here".to_owned(),
                missing_file: None,
                group,
                topic_id: Some("a"),
                log,
            };
            let (offset, text) = match findings.start(&CommitSettings::default()) {
                Ok(start) => (Some(start.offset), start.warnings.concat()),
                Err(error) => (None, error.message),
            };
            assert_eq!(offset, expected, "{text}");
            assert!(
                text.contains(said) && text.is_empty() == said.is_empty(),
                "{text}"
            );
        }
    }
}
