//! Writes bodies into files so that the disk works while the next bytes are made.

use std::collections::HashMap;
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
/// Each takes a descriptor. The parts of any further upload are synced as they are written.
const MOST_UNSYNCED: usize = 32;

#[derive(Default)]
pub struct FileWriter {
    /// Large bodies are mostly parts of one file, which the kernel lets one thread write to at a
    /// time while the others spin. Here they sleep, whatever their file.
    turn: Mutex<()>,
    /// The uploads that await their sync. The kernel may forget that a write to the disk has failed
    /// unless the file stays open.
    unsynced: Mutex<HashMap<String, File>>,
}

impl FileWriter {
    /// The bytes are durable only after [`FileWriter::flush`].
    pub fn write(&self, id: &str, file: File, offset: u64, body: &Body) -> io::Result<()> {
        self.copy(&file, offset, body)?;
        let mut unsynced = lock(&self.unsynced);
        if unsynced.len() < MOST_UNSYNCED || unsynced.contains_key(id) {
            // A descriptor that was opened earlier is told of every failure since.
            unsynced.entry(id.to_owned()).or_insert(file);
            return Ok(());
        }
        drop(unsynced);
        file.sync_data()
    }

    /// Call it once no part of the upload is being written.
    pub fn flush(&self, id: &str) -> io::Result<()> {
        let file = lock(&self.unsynced).remove(id);
        file.map_or(Ok(()), |file| file.sync_data())
    }

    pub fn forget(&self, id: &str) {
        lock(&self.unsynced).remove(id);
    }

    fn copy(&self, file: &File, offset: u64, body: &Body) -> io::Result<()> {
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
        let end = offset + body.size();
        if started > offset && started < end {
            evict(file, started..end);
        }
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

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use bytes::Bytes;

    use super::*;

    #[test]
    fn a_limited_number_of_uploads_stay_open_until_they_are_flushed_or_forgotten() {
        let (folder, writer) = (tempfile::tempdir().unwrap(), FileWriter::default());
        let ids: Vec<_> = (0..MOST_UNSYNCED + 5).map(|id| id.to_string()).collect();
        let body: Body = Arc::new(Bytes::from("ab"));
        for offset in [0, 2] {
            for id in &ids {
                let mut options = File::options();
                let file = options.write(true).create(true).truncate(false);
                let file = file.open(folder.path().join(id)).unwrap();
                writer.write(id, file, offset, &body).unwrap();
            }
            assert_eq!(lock(&writer.unsynced).len(), MOST_UNSYNCED);
        }
        writer.forget(&ids[0]);
        for id in &ids[1..] {
            writer.flush(id).unwrap();
            assert_eq!(std::fs::read(folder.path().join(id)).unwrap(), b"abab");
        }
        assert!(lock(&writer.unsynced).is_empty());
    }
}
