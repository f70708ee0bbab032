//! Request bodies that can be read again for a checksum or a retry, without being held in memory.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytes::Bytes;

const FRAME: u64 = 256 << 10;

pub type Body = Arc<dyn Payload>;

pub trait Payload: Send + Sync {
    fn size(&self) -> u64;

    /// At least one byte from `offset` on, which is less than the size. It may read a disk.
    fn frame_at(&self, offset: u64) -> io::Result<Bytes>;

    /// Gives `take` every frame with its offset.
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
