//! Logs what is odd about the input, without a line for each time that it happens.

use std::fmt::{self, Display};

use tracing::{info, warn};

use crate::telemetry::counted;

/// A source that prints noise prints a lot of it.
const STRAYS_NAMED: u64 = 5;

/// A place in the input, as users count.
#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub number: u64,
    pub socket: Option<&'a str>,
}

impl Display for Line<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "line {}", self.number)?;
        self.socket
            .map_or(Ok(()), |socket| write!(out, " on {socket}"))
    }
}

#[derive(Default)]
pub struct InputLog {
    strays: u64,
    unknown_types: u64,
    has_invalid_utf8: bool,
    has_unknown_state: bool,
}

impl InputLog {
    pub fn stray(&mut self, line: Line) {
        self.strays += 1;
        if self.strays <= STRAYS_NAMED {
            warn!("Skipped {line} of the input: it is a stray print, not a message.");
        }
    }

    pub fn unknown_type(&mut self) {
        self.unknown_types += 1;
    }

    pub fn invalid_utf8(&mut self, line: Line) {
        if !self.has_invalid_utf8 {
            self.has_invalid_utf8 = true;
            warn!(
                "The input is not valid UTF-8, first at {line}. Each bad sequence is stored as \
                 U+FFFD."
            );
        }
    }

    pub fn unknown_state(&mut self, line: Line) {
        if !self.has_unknown_state {
            self.has_unknown_state = true;
            warn!(
                "The input has a STATE of a stream that is not in the catalog, first at {line}. \
                 It is echoed once all earlier records are stored. Check that the source has the \
                 same catalog."
            );
        }
    }

    pub fn summarise(&self) {
        if self.strays > STRAYS_NAMED {
            warn!("Skipped {} stray prints in all.", self.strays);
        }
        if self.unknown_types > 0 {
            info!(
                "Skipped {} of a type that this connector does not know.",
                counted(self.unknown_types, "message")
            );
        }
    }
}
