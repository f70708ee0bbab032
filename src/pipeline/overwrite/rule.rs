//! Which objects an overwrite may delete. No I/O.

use crate::error::{Error, Result};
use crate::layout::Fit;
use crate::pipeline::Plan;
use crate::store::ObjectMetadata;

/// A stream's ids in the catalog; 0 where absent.
#[derive(Debug, Clone, Copy)]
pub struct Generations {
    pub generation: i64,
    pub minimum: i64,
    pub sync_id: i64,
}

/// What a stream's new data replaces.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Replaces {
    Nothing,
    /// The catalog's generations mean nothing, so all that was there before is old.
    EarlierRuns,
    OtherGenerations(i64),
    GenerationsBelow(i64),
}

impl Replaces {
    pub fn decide(ids: Generations, is_overwrite: bool, on_platform: bool) -> Result<Self> {
        let Generations {
            generation,
            minimum,
            sync_id,
        } = ids;
        // PyAirbyte sends these on every run, in every mode.
        let are_constant = !on_platform && (generation, minimum, sync_id) == (1, 1, 1);
        Ok(match minimum {
            _ if generation == 0 || are_constant => {
                if is_overwrite {
                    Replaces::EarlierRuns
                } else {
                    Replaces::Nothing
                }
            }
            0 => Replaces::Nothing,
            _ if minimum == generation => Replaces::OtherGenerations(generation),
            _ if minimum < generation => Replaces::GenerationsBelow(minimum),
            _ => {
                return Err(Error::config(format!(
                    "The catalog's minimum_generation_id {minimum} is above its generation_id {generation}, \
                     which would delete the new data. Set it to {generation} to overwrite, or to 0 to append."
                )));
            }
        })
    }

    pub fn is_any(self) -> bool {
        self != Replaces::Nothing
    }

    fn includes(self, generation: i64) -> bool {
        match self {
            Replaces::Nothing => false,
            Replaces::EarlierRuns => true,
            Replaces::OtherGenerations(current) => generation != current,
            Replaces::GenerationsBelow(minimum) => generation < minimum,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Old,
    /// The stream's own, from the generation being written.
    Current,
    Keep,
}

/// Judges an object that existed at the start of the run.
pub fn judge(plan: &Plan, stream: usize, key: &str, label: &ObjectMetadata) -> Verdict {
    let own = &plan.streams[stream];
    // Cleaned names are often shared, so there only the label can show whose an object is.
    let fit = own.layout.fit(key).max(if label.stream.is_some() {
        own.layout.cleaned_fit(key)
    } else {
        Fit::None
    });
    let needed = match label.generation {
        _ if label.is_transferred => Fit::Folder,
        Some(_) => Fit::OtherExtension,
        None => Fit::Exact,
    };
    let fits_another = || {
        plan.streams
            .iter()
            .enumerate()
            .any(|(index, other)| index != stream && other.layout.fit(key) >= needed)
    };
    let is_own = fit >= needed
        && label.stream.as_ref().map_or_else(
            || !label.is_transferred && !fits_another(),
            |hash| *hash == own.hash,
        );
    let is_of_this_run = label
        .file_id
        .as_ref()
        .is_some_and(|id| id.starts_with(&plan.run_id));
    let generation = label.generation.unwrap_or(0);
    match is_own {
        true if !is_of_this_run && own.replaces.includes(generation) => Verdict::Old,
        true if generation == own.generation => Verdict::Current,
        _ => Verdict::Keep,
    }
}
