//! Judges the end of input: which streams have finished, and whether the sync has failed.

use super::generations::Replaces;
use super::messages::Status;
use crate::error::Error;
use crate::telemetry::Examples;

/// What the input said of one stream.
#[derive(Debug, Clone, Copy, Default)]
pub struct StreamProgress {
    pub records: u64,
    pub has_own_state: bool,
    pub status: Status,
}

/// What is known of the input as a whole.
#[derive(Debug, Clone, Copy, Default)]
pub struct InputProgress {
    /// Whether any line was a message of a known type, and whether any was something else.
    pub has_message: bool,
    pub has_other_text: bool,
    /// The source's command whose answer the input held.
    pub other_command: Option<&'static str>,
    pub has_record: bool,
    pub has_status: bool,
    pub has_state: bool,
    pub covers_every_record: bool,
    pub source_failed: bool,
    pub on_platform: bool,
    pub assume_complete: bool,
    pub writes_tables: bool,
}

#[derive(Default)]
pub struct Completion {
    /// The streams whose old data may go, in order.
    pub replaced: Vec<usize>,
    /// The streams that were appended to, and of which no record is known to be missing, in order.
    appended: Vec<usize>,
    /// The streams that may lack records, though that does not fail the sync.
    pub doubtful: Examples,
    pub failure: Option<Error>,
    pub warnings: Vec<String>,
}

#[derive(Debug, PartialEq, Eq)]
enum Verdict {
    Finished,
    /// The caller sends no statuses, and the input does not show that the source finished.
    Doubtful,
    Unfinished,
    Incomplete,
}

fn judge(progress: StreamProgress, replaces: Replaces, input: InputProgress) -> Verdict {
    match progress.status {
        Status::Incomplete => Verdict::Incomplete,
        Status::Complete => Verdict::Finished,
        // Only a catalog without real generations comes from a caller that sends no statuses.
        _ if replaces != Replaces::EarlierRuns => Verdict::Unfinished,
        _ if input.assume_complete && !input.source_failed => Verdict::Finished,
        _ if input.has_status => Verdict::Unfinished,
        _ if input.source_failed => Verdict::Doubtful,
        _ if (progress.records > 0 || progress.has_own_state) && input.covers_every_record => {
            Verdict::Finished
        }
        _ if progress.records > 0 && !input.has_state && !input.on_platform => Verdict::Finished,
        _ => Verdict::Doubtful,
    }
}

/// Input that is not from a source's `read` must not pass for a sync with no records, which may
/// delete old data.
fn wrong_input(input: InputProgress) -> Option<Error> {
    const EXAMPLE: &str = r#"{"type":"RECORD","record":{"stream":"users","emitted_at":1700000000000,"data":{"id":1}}}"#;
    if input.has_other_text && !input.has_message {
        return Some(Error::system(format!(
            "The input has lines, but not one Airbyte message, so nothing was written or deleted. \
             Pipe in the output of a source's read, or wrap each record like this: {EXAMPLE}"
        )));
    }
    let command = input
        .other_command
        .filter(|_| !input.has_record && !input.has_state && !input.has_status)?;
    Some(Error::system(format!(
        "The input is the output of a source's {command}, so nothing was written or deleted. Pipe \
         in the output of its read."
    )))
}

impl Completion {
    pub fn failed(failure: Error) -> Self {
        Self {
            failure: Some(failure),
            ..Self::default()
        }
    }

    /// Whether the stream's files are all that its source meant to send.
    pub fn is_whole(&self, stream: usize) -> bool {
        let is_appended = self.failure.is_none() && self.appended.binary_search(&stream).is_ok();
        is_appended || self.replaced.binary_search(&stream).is_ok()
    }

    pub fn judge<'a>(
        streams: impl Iterator<Item = (&'a str, Replaces, StreamProgress)>,
        input: InputProgress,
        source_error: Option<&str>,
    ) -> Self {
        if let Some(failure) = wrong_input(input).filter(|_| source_error.is_none()) {
            return Self::failed(failure);
        }
        let (mut completion, mut problems) = (Self::default(), Examples::default());
        problems.extend(source_error.map(|message| format!("the source failed with {message}")));
        let fate = match input.writes_tables {
            true => "and the new rows were dropped",
            false => "beside the new",
        };
        for (index, (name, replaces, progress)) in streams.enumerate() {
            match judge(progress, replaces, input) {
                Verdict::Incomplete => {
                    problems.push(format!("the source marked stream {name} INCOMPLETE"))
                }
                // A source that sends statuses has stopped early if this one is missing.
                Verdict::Unfinished if !replaces.is_any() && input.has_status => {
                    completion.doubtful.push(name.to_owned())
                }
                _ if !replaces.is_any() => completion.appended.push(index),
                Verdict::Finished => completion.replaced.push(index),
                Verdict::Unfinished => {
                    problems.push(format!("the input ended before stream {name} was COMPLETE"))
                }
                Verdict::Doubtful if input.source_failed => completion.warnings.push(format!(
                    "The old data of stream {name} was kept {fate}, since the source \
                     reported an error. Not even assume_complete overrules that; fix the source, \
                     and run the sync again."
                )),
                Verdict::Doubtful => {
                    completion.doubtful.push(name.to_owned());
                    completion.warnings.push(format!(
                        "The old data of stream {name} was kept {fate}, since nothing in \
                         the input shows that the source finished it. To have the end of input \
                         count as success, set assume_complete."
                    ))
                }
            }
        }
        completion.failure = (!problems.is_empty()).then(|| {
            Error::transient(format!(
                "The sync did not finish: {problems}. No old data of an unfinished stream was \
                 deleted. Look for the cause in the source's log, and run the sync again."
            ))
        });
        completion
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn without_statuses_only_a_covered_stream_has_finished() {
        let progress = StreamProgress {
            records: 1,
            ..StreamProgress::default()
        };
        let covered = InputProgress {
            has_state: true,
            covers_every_record: true,
            on_platform: true,
            ..InputProgress::default()
        };
        let verdict = |progress, input| judge(progress, Replaces::EarlierRuns, input);
        assert_eq!(verdict(progress, covered), Verdict::Finished);
        assert_eq!(
            verdict(StreamProgress::default(), covered),
            Verdict::Doubtful
        );
        assert_eq!(
            verdict(
                progress,
                InputProgress {
                    covers_every_record: false,
                    ..covered
                }
            ),
            Verdict::Doubtful
        );
        assert_eq!(
            verdict(
                progress,
                InputProgress {
                    source_failed: true,
                    ..covered
                }
            ),
            Verdict::Doubtful
        );
        assert_eq!(
            verdict(
                progress,
                InputProgress {
                    has_status: true,
                    ..covered
                }
            ),
            Verdict::Unfinished
        );
        assert_eq!(
            verdict(progress, InputProgress::default()),
            Verdict::Finished
        );
        assert_eq!(
            verdict(
                progress,
                InputProgress {
                    on_platform: true,
                    ..InputProgress::default()
                }
            ),
            Verdict::Doubtful
        );
    }

    #[test]
    fn assume_complete_overrules_neither_generations_nor_incomplete() {
        let input = InputProgress {
            assume_complete: true,
            ..InputProgress::default()
        };
        assert_eq!(
            judge(StreamProgress::default(), Replaces::EarlierRuns, input),
            Verdict::Finished
        );
        assert_eq!(
            judge(
                StreamProgress::default(),
                Replaces::EarlierRuns,
                InputProgress {
                    source_failed: true,
                    ..input
                }
            ),
            Verdict::Doubtful
        );
        assert_eq!(
            judge(
                StreamProgress::default(),
                Replaces::OtherGenerations(2),
                input
            ),
            Verdict::Unfinished
        );
        assert_eq!(
            judge(
                StreamProgress {
                    status: Status::Incomplete,
                    ..StreamProgress::default()
                },
                Replaces::EarlierRuns,
                input
            ),
            Verdict::Incomplete
        );
    }
}
