//! One unnamed temp file, cut into pages that spools take and give back.
//!
//! However many files are open, the spill needs one descriptor, and it vanishes with the process.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use super::pages::PageAllocator;
use crate::error::Error;
use crate::sync::lock;

pub const PAGE_SIZE: usize = 8192;
/// Segments are joined up to this size, to save system calls.
const WRITE_SIZE: usize = 256 << 10;
/// The file shrinks by at least 1 MB at a time, so that freeing a page seldom costs a system call.
const MIN_TRUNCATED_PAGES: u32 = 128;

pub struct SpillFile {
    folder: PathBuf,
    limit: u64,
    /// The file is created on first use, since most runs never spill.
    file: OnceLock<File>,
    pages: Mutex<Pages>,
}

#[derive(Default)]
struct Pages {
    allocator: PageAllocator,
    /// How many pages the file may span.
    in_file: u32,
}

impl SpillFile {
    pub fn new(folder: PathBuf, limit: u64) -> Self {
        Self {
            folder,
            limit,
            file: OnceLock::new(),
            pages: Mutex::default(),
        }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The error for `what`, which may have been spilled and could not be read back.
    pub fn read_error(&self, what: &str, error: io::Error) -> Error {
        let folder = self.folder.display();
        let message = format!(
            "{what} could not be processed: {error}. Check the disk that holds the temp folder \
             {folder}."
        );
        Error::system(message).caused_by(error)
    }

    #[cfg(test)]
    pub fn used(&self) -> usize {
        lock(&self.pages).allocator.used() * PAGE_SIZE
    }

    fn file(&self) -> io::Result<&File> {
        if let Some(file) = self.file.get() {
            return Ok(file);
        }
        let file = tempfile::tempfile_in(&self.folder)?;
        Ok(self.file.get_or_init(|| file))
    }

    fn take_page(&self) -> io::Result<u32> {
        let mut pages = lock(&self.pages);
        let page = pages.allocator.allocate(self.limit / PAGE_SIZE as u64);
        pages.in_file = pages.in_file.max(pages.allocator.end());
        page.ok_or_else(|| {
            let megabytes = self.limit >> 20;
            io::Error::other(format!("the spill has reached its limit of {megabytes} MB"))
        })
    }

    /// Frees `released`, and returns the unused end of the file to the disk.
    fn give_back(&self, released: impl Iterator<Item = u32>) {
        let mut pages = lock(&self.pages);
        pages.allocator.release(released);
        let end = pages.allocator.end();
        if pages.in_file - end < MIN_TRUNCATED_PAGES {
            return;
        }
        pages.in_file = end;
        if let Some(file) = self.file.get() {
            // The lock is held, so nothing can be written past `end` meanwhile. If this fails, the
            // file only stays larger than it needs to be.
            let _ = file.set_len(u64::from(end) * PAGE_SIZE as u64);
        }
    }
}

/// The part of one spool that is on disk.
pub(super) struct Spilled {
    file: Arc<SpillFile>,
    pages: VecDeque<u32>,
    /// How much of the first page has been consumed.
    skip: usize,
    len: usize,
}

impl Spilled {
    pub fn new(file: &Arc<SpillFile>) -> Self {
        Self {
            file: file.clone(),
            pages: VecDeque::new(),
            skip: 0,
            len: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn file(&self) -> Arc<SpillFile> {
        self.file.clone()
    }

    /// Appends all of `segments`, or on an error none.
    pub fn append<'a>(
        &mut self,
        segments: impl Iterator<Item = &'a [u8]> + Clone,
    ) -> io::Result<()> {
        let (len, pages) = (self.len, self.pages.len());
        let outcome = self.write_joined(segments);
        if outcome.is_err() {
            self.len = len;
            self.file.give_back(self.pages.drain(pages..));
        }
        outcome
    }

    fn write_joined<'a>(
        &mut self,
        segments: impl Iterator<Item = &'a [u8]> + Clone,
    ) -> io::Result<()> {
        let length: usize = segments.clone().map(<[u8]>::len).sum();
        let mut joined = Vec::with_capacity(length.min(WRITE_SIZE));
        for segment in segments {
            if joined.len() + segment.len() > WRITE_SIZE {
                self.write(&joined)?;
                joined.clear();
            }
            if segment.len() > WRITE_SIZE {
                self.write(segment)?
            } else {
                joined.extend_from_slice(segment)
            }
        }
        self.write(&joined)
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        while self.pages.len() * PAGE_SIZE < self.skip + self.len + bytes.len() {
            self.pages.push_back(self.file.take_page()?);
        }
        self.for_each_run(self.len, bytes.len(), |file, position, range| {
            file.write_all_at(&bytes[range], position)
        })?;
        self.len += bytes.len();
        Ok(())
    }

    pub fn read_at(&self, offset: usize, buffer: &mut [u8]) -> io::Result<()> {
        self.for_each_run(offset, buffer.len(), |file, position, range| {
            file.read_exact_at(&mut buffer[range], position)
        })
    }

    /// Calls `transfer` for each stretch of neighbouring pages, with its position in the file.
    fn for_each_run(
        &self,
        offset: usize,
        length: usize,
        mut transfer: impl FnMut(&File, u64, Range<usize>) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut done = 0;
        while done < length {
            let at = self.skip + offset + done;
            let (index, within) = (at / PAGE_SIZE, at % PAGE_SIZE);
            let first = self.pages[index];
            let wanted = (within + length - done).div_ceil(PAGE_SIZE);
            let neighbours = self
                .pages
                .range(index..)
                .zip(first..)
                .take(wanted)
                .take_while(|(page, next)| *page == next)
                .count();
            let end = length.min(done + neighbours * PAGE_SIZE - within);
            transfer(
                self.file.file()?,
                u64::from(first) * PAGE_SIZE as u64 + within as u64,
                done..end,
            )?;
            done = end;
        }
        Ok(())
    }

    pub fn advance(&mut self, length: usize) {
        self.len -= length;
        self.skip += length;
        self.file
            .give_back(self.pages.drain(..self.skip / PAGE_SIZE));
        self.skip %= PAGE_SIZE;
    }

    /// Splits off up to `length` bytes, a whole number of pages.
    pub fn split_to(&mut self, length: usize) -> Self {
        let mut front = Self::new(&self.file);
        if length >= self.len {
            return std::mem::replace(self, front);
        }
        front.pages = self.pages.drain(..length / PAGE_SIZE).collect();
        front.len = length;
        self.len -= length;
        front
    }
}

impl Drop for Spilled {
    fn drop(&mut self) {
        self.file.give_back(self.pages.drain(..));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MB: usize = 1 << 20;

    fn spill(file: &Arc<SpillFile>, byte: u8, length: usize) -> Spilled {
        let mut spilled = Spilled::new(file);
        spilled
            .append([&vec![byte; length][..]].into_iter())
            .unwrap();
        spilled
    }

    #[test]
    fn the_file_shrinks_when_its_end_is_freed_and_keeps_what_is_in_use() {
        let file = Arc::new(SpillFile::new(std::env::temp_dir(), u64::MAX));
        let size = || file.file().unwrap().metadata().unwrap().len() as usize;
        let [first, second, third] = [1, 2, 3].map(|byte| spill(&file, byte, 2 * MB));
        drop(first);
        drop(second);
        assert_eq!(size(), 6 * MB);

        // New bytes go to the lowest pages, so they do not hold the end of the file.
        let kept = spill(&file, 4, MB);
        drop(third);
        assert_eq!(size(), MB);
        let mut bytes = vec![0; MB];
        kept.read_at(0, &mut bytes).unwrap();
        assert!(bytes.iter().all(|&byte| byte == 4));

        drop(kept);
        assert_eq!(size(), 0);
    }
}
