//! Sends what a command has to say to a platform or to a person.

use std::sync::Arc;

use indicatif::ProgressBar;
use tracing::Level;

use super::console::{Console, Purpose};
use crate::airbyte::Output;
use crate::error::Error;
use crate::pipeline::Acknowledger;

#[derive(Clone)]
pub enum Reporter {
    Airbyte(Arc<Output>),
    Text(Arc<Console>),
}

impl Reporter {
    /// With no `purpose`, stdout carries protocol messages.
    pub fn new(purpose: Option<Purpose>, progress_line: ProgressBar) -> Self {
        match purpose {
            None => Self::Airbyte(Arc::new(Output::new(progress_line))),
            Some(purpose) => Self::Text(Arc::new(Console::new(purpose, progress_line))),
        }
    }

    pub fn log(&self, level: Level, message: &str) {
        match self {
            Self::Airbyte(output) => output.log(level, message),
            Self::Text(console) => console.log(level, message),
        }
    }

    pub fn error(&self, error: &Error) {
        match self {
            Self::Airbyte(output) => output.error(error),
            Self::Text(console) => console.error(error),
        }
    }

    pub fn acknowledger(&self) -> Arc<dyn Acknowledger> {
        match self {
            Self::Airbyte(output) => output.clone(),
            Self::Text(console) => console.clone(),
        }
    }
}
