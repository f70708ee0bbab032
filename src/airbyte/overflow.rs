//! The disk, for bytes that must be kept whether or not there is room for them: lists of files, and
//! input that has been read from a socket and cannot go to the pipeline yet.
//!
//! Pausing a socket instead could deadlock: the source may be blocked on that socket while the
//! connector waits for its bytes on another.

use std::io;
use std::sync::{Arc, Once};

use tracing::warn;

use crate::error::{Error, Result};
use crate::spool::{SpillFile, Spool};

pub struct Overflow {
    file: Arc<SpillFile>,
    warning: Once,
}

impl Overflow {
    pub fn new(file: Arc<SpillFile>) -> Arc<Self> {
        Arc::new(Self {
            file,
            warning: Once::new(),
        })
    }

    /// If the disk has no room, the bytes stay in memory, with a warning.
    pub fn spill(&self, bytes: &mut Spool) {
        if let Err(error) = bytes.spill(&self.file) {
            let folder = self.file.folder().display();
            self.warning.call_once(|| {
                warn!(
                    "The sync may pass its memory limit, because long lines, waiting STATEs or \
                     lists of files could not be spilled to the temp folder {folder}: {error}. \
                     Give that folder more room."
                )
            });
        }
    }

    /// `what` names the bytes in an error.
    pub fn read_back(&self, what: &str, mut bytes: Spool) -> Result<Vec<u8>> {
        bytes
            .pop_front(bytes.len())
            .map_err(|error| self.read_error(what, error))
    }

    pub fn read_error(&self, what: &str, error: io::Error) -> Error {
        self.file.read_error(what, error)
    }
}
