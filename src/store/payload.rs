//! Request bodies that can be read again for a checksum or a retry, without being held in memory.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytes::Bytes;

use crate::spool::Frozen;

const FRAME: u64 = 256 << 10;

pub type Body = Arc<dyn Payload>;

/// Bytes that never change, so that a checksum and every retry see the same ones.
pub trait Payload: Send + Sync {
    /// The length in bytes. It is the same on every call, and takes no I/O.
    fn size(&self) -> u64;

    /// Returns at least one byte from `offset` on. `offset` must be less than the size.
    ///
    /// Reads may come in any order and from several threads. They consume nothing, so a cancelled
    /// request leaves the payload whole. A read may block on a disk, and cannot be interrupted.
    fn frame_at(&self, offset: u64) -> io::Result<Bytes>;

    /// Calls `take` with every frame and its offset, in order and without gaps.
    ///
    /// It blocks until the end or the first error, so an error from `take` is the way to cancel it.
    fn for_each_frame(&self, take: &mut dyn FnMut(u64, &[u8]) -> io::Result<()>) -> io::Result<()> {
        let mut offset = 0;
        while offset < self.size() {
            let frame = self.frame_at(offset)?;
            take(offset, &frame)?;
            offset += frame.len() as u64;
        }
        Ok(())
    }
}

impl Payload for Bytes {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn frame_at(&self, offset: u64) -> io::Result<Bytes> {
        Ok(self.slice(offset as usize..))
    }
}

impl Payload for Frozen {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn frame_at(&self, offset: u64) -> io::Result<Bytes> {
        Frozen::frame_at(self, offset as usize)
    }
}

/// A range of a file, which must not change while it is being sent.
pub struct FileRange {
    pub file: Arc<File>,
    pub start: u64,
    pub size: u64,
}

impl Payload for FileRange {
    fn size(&self) -> u64 {
        self.size
    }

    fn frame_at(&self, offset: u64) -> io::Result<Bytes> {
        let mut frame = vec![0; FRAME.min(self.size - offset) as usize];
        self.file.read_exact_at(&mut frame, self.start + offset)?;
        Ok(frame.into())
    }
}
