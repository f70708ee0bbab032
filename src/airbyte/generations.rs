//! What a stream's generation ids say about its old data.

use crate::error::{Error, Result};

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
                    "The catalog's minimum_generation_id {minimum} is above its generation_id \
                     {generation}, which would delete the new data. Set it to {generation} to \
                     overwrite, or to 0 to append."
                )));
            }
        })
    }

    pub fn is_any(self) -> bool {
        self != Replaces::Nothing
    }

    pub fn includes(self, generation: i64) -> bool {
        match self {
            Replaces::Nothing => false,
            Replaces::EarlierRuns => true,
            Replaces::OtherGenerations(current) => generation != current,
            Replaces::GenerationsBelow(minimum) => generation < minimum,
        }
    }
}
