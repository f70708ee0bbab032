//! Writes bodies into files so that the disk works while the next bytes are made.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Mutex;

use crate::store::payload::Body;
use crate::sync::lock;

/// The disk is given each stretch of this size while the next is copied.
const STRETCH: u64 = 4 << 20;
/// So much of a file's start stays in the page cache, since small files are often read again soon.
const KEPT_IN_CACHE: u64 = 16 << 20;

#[derive(Default)]
pub struct FileWriter {
    /// The kernel lets one thread write to a file at a time, and the others spin. Here they sleep.
    turn: Mutex<()>,
}

impl FileWriter {
    /// The bytes are durable only once the file is synced.
    pub fn write(&self, file: &File, offset: u64, body: &Body) -> io::Result<()> {
        let _turn = (body.size() >= STRETCH).then(|| lock(&self.turn));
        let mut started = offset;
        body.for_each_frame(&mut |at, frame| {
            file.write_all_at(frame, offset + at)?;
            let end = offset + at + frame.len() as u64;
            if end - started >= STRETCH {
                evict(file, std::mem::replace(&mut started, end)..end);
            }
            Ok(())
        })?;
        // The pages that this frees serve the next part, which is cheaper than fresh ones.
        if offset > KEPT_IN_CACHE {
            evict(file, KEPT_IN_CACHE..offset);
        }
        Ok(())
    }
}

/// Starts writing the range to the disk, and frees the cached pages that are there already.
#[cfg(target_os = "linux")]
fn evict(file: &File, range: Range<u64>) {
    let length = std::num::NonZero::new(range.end - range.start);
    // It is only advice, and the sync reports any failure to write.
    let _ = rustix::fs::fadvise(file, range.start, length, rustix::fs::Advice::DontNeed);
}

#[cfg(not(target_os = "linux"))]
fn evict(_: &File, _: Range<u64>) {}
