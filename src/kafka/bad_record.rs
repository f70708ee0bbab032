//! Why a message cannot be stored.

use crate::error::Error;

/// Where in Connect's work a record failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    KeyConverter,
    ValueConverter,
    Transformation,
    Put,
}

#[derive(Debug)]
pub struct BadRecord {
    pub stage: Stage,
    /// It follows the record's place, and ends a sentence.
    pub reason: String,
}

pub enum RecordError {
    Bad(BadRecord),
    /// The consumer cannot go on, whatever it tolerates.
    Fatal(Error),
}

impl Stage {
    /// As a dead letter's header has it.
    pub fn name(self) -> &'static str {
        match self {
            Self::KeyConverter => "KEY_CONVERTER",
            Self::ValueConverter => "VALUE_CONVERTER",
            Self::Transformation => "TRANSFORMATION",
            Self::Put => "TASK_PUT",
        }
    }

    #[cold]
    pub fn failure(self, mut reason: String) -> RecordError {
        if !reason.ends_with('.') {
            reason.push('.');
        }
        RecordError::Bad(BadRecord {
            stage: self,
            reason,
        })
    }
}

impl From<Error> for RecordError {
    fn from(error: Error) -> Self {
        Self::Fatal(error)
    }
}
