//! Writes a body into a file and makes it durable, keeping the disk busy meanwhile.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use crate::store::payload::Body;

/// The disk is given each stretch of this size while the next is copied.
const STRETCH: u64 = 2 << 20;

pub fn write(file: &File, offset: u64, body: &Body) -> io::Result<()> {
    if body.size() < STRETCH {
        body.for_each_frame(&mut |at, frame| file.write_all_at(frame, offset + at))?;
        return file.sync_data();
    }
    // The kernel lets one thread write to a file at a time, and the others spin. Here they sleep.
    file.lock()?;
    let mut started = offset;
    body.for_each_frame(&mut |at, frame| {
        file.write_all_at(frame, offset + at)?;
        let end = offset + at + frame.len() as u64;
        if end - started >= STRETCH {
            evict(file, std::mem::replace(&mut started, end)..end);
        }
        Ok(())
    })?;
    file.unlock()?;
    file.sync_data()?;
    evict(file, offset..offset + body.size());
    Ok(())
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
