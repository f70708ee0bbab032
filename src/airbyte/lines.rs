//! Cuts a stream of bytes into chunks of whole lines.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::overflow::Overflow;
use crate::error::{Error, Result};
use crate::pipeline::{Fetched, MEMORY_PER_INPUT_BYTE, Reservation, Share};
use crate::spool::Spool;
use crate::sync::lock;

/// How long a chunk waits to be filled, so that timers and checkpoints see a slow source's lines.
const LINGER: Duration = Duration::from_millis(20);
const SMALLEST_CHUNK: usize = 16 << 10;
const MAX_LINE: usize = 128 << 20;

/// Stdin, or a socket.
pub trait Transport: Send {
    /// Returns how many bytes it has read, which is 0 only at the end, or `None` if none came
    /// within about `timeout`. An error ends the input.
    fn read(&mut self, buffer: &mut [u8], timeout: Duration) -> Result<Option<usize>>;
}

/// The buffers of all lanes.
pub struct BufferPool {
    /// They keep their full length from use to use, so that they are never zeroed again.
    spare: Mutex<Vec<Vec<u8>>>,
    full_size: usize,
    /// Less than the full size while rows come out much larger than their lines.
    next_size: AtomicUsize,
    /// How many lanes wait for memory for a line that is longer than a chunk.
    long_lines_waiting: AtomicUsize,
    overflow: Arc<Overflow>,
    /// With several lanes, each may be in the middle of a long line, so these wait on disk.
    spills_long_lines: bool,
}

impl BufferPool {
    pub fn new(full_size: usize, lanes: usize, overflow: Arc<Overflow>) -> Arc<Self> {
        Arc::new(Self {
            spare: Mutex::default(),
            full_size,
            long_lines_waiting: AtomicUsize::new(0),
            next_size: full_size.into(),
            overflow,
            spills_long_lines: lanes > 1,
        })
    }

    /// Also returns how far to fill it.
    fn take(&self) -> (Vec<u8>, usize) {
        let size = self.next_size.load(Relaxed);
        self.next_size
            .store((size + size / 16).min(self.full_size), Relaxed);
        let spare = lock(&self.spare).pop();
        (spare.unwrap_or_else(|| vec![0; self.full_size]), size)
    }
}

pub struct Chunk {
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    pool: Arc<BufferPool>,
    _memory: Reservation,
}

impl Chunk {
    pub fn lines(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    /// Drops the first `length` bytes, which were as much as one batch could hold.
    pub fn advance(&mut self, length: usize) {
        self.start += length;
        if self.start < self.end {
            let size = (length / 2).max(SMALLEST_CHUNK).min(self.pool.full_size);
            self.pool.next_size.store(size, Relaxed);
        }
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        if self.buffer.len() == self.pool.full_size {
            lock(&self.pool.spare).push(std::mem::take(&mut self.buffer));
        }
    }
}

pub struct LineReader {
    transport: Box<dyn Transport>,
    pool: Arc<BufferPool>,
    /// The start of a line that is longer than the buffer, and goes on in it.
    head: Spool,
    buffer: Vec<u8>,
    /// How far the buffer should be filled, and how far it is.
    size: usize,
    filled: usize,
    /// Where its last whole line ends.
    lines_end: usize,
    /// When to stop waiting for more. It is set once the buffer has a whole line.
    deadline: Option<Instant>,
    has_ended: bool,
    has_long_line_waiting: bool,
}

impl LineReader {
    pub fn new(transport: Box<dyn Transport>, pool: Arc<BufferPool>) -> Self {
        let (buffer, size) = pool.take();
        Self {
            transport,
            pool,
            head: Spool::default(),
            buffer,
            size,
            filled: 0,
            lines_end: 0,
            deadline: None,
            has_ended: false,
            has_long_line_waiting: false,
        }
    }

    /// Keeps the promises of [`crate::pipeline::Lane::fetch`].
    pub fn fetch(&mut self, memory: &Arc<Share>, timeout: Duration) -> Result<Fetched<Chunk>> {
        self.fill(timeout)?;
        // The input's last line needs no line break, so all of it may be in `head`.
        let has_line = self.lines_end > 0 || (self.has_ended && self.head.len() > 0);
        if !has_line {
            return Ok(if self.has_ended {
                Fetched::End
            } else {
                Fetched::Pending
            });
        }
        match self.reserve(memory, timeout) {
            Some(reservation) => Ok(Fetched::Frame(self.cut(reservation)?)),
            None => Ok(Fetched::Pending),
        }
    }

    /// A long line needs much of the share at once, so other lanes must not take each bit that is
    /// freed.
    fn reserve(&mut self, memory: &Arc<Share>, timeout: Duration) -> Option<Reservation> {
        let waiting = &self.pool.long_lines_waiting;
        let is_long = self.head.len() > 0;
        if !is_long && waiting.load(Relaxed) > 0 {
            std::thread::sleep(timeout);
            return None;
        }
        let size = self.head.len() + self.buffer.len();
        let reservation = memory.try_reserve(size * MEMORY_PER_INPUT_BYTE, timeout);
        let is_waiting = is_long && reservation.is_none();
        match (self.has_long_line_waiting, is_waiting) {
            (false, true) => _ = waiting.fetch_add(1, Relaxed),
            (true, false) => _ = waiting.fetch_sub(1, Relaxed),
            _ => {}
        }
        self.has_long_line_waiting = is_waiting;
        reservation
    }

    fn fill(&mut self, timeout: Duration) -> Result<()> {
        let started = Instant::now();
        while !self.has_ended && (self.lines_end == 0 || self.filled < self.size) {
            if self.filled == self.buffer.len() {
                self.move_to_head();
            }
            let wanted = if self.filled < self.size {
                self.size
            } else {
                self.buffer.len()
            };
            let wait = self.deadline.map_or(timeout, |deadline| {
                deadline.saturating_duration_since(Instant::now())
            });
            match self
                .transport
                .read(&mut self.buffer[self.filled..wanted], wait)?
            {
                None => break,
                Some(0) => (self.has_ended, self.lines_end) = (true, self.filled),
                Some(count) => self.find_lines(count)?,
            }
            // A line that trickles in must not keep the lane from being stopped.
            if self.lines_end == 0 && started.elapsed() >= timeout {
                break;
            }
        }
        Ok(())
    }

    /// Empties a buffer that is full and has no line break.
    fn move_to_head(&mut self) {
        self.head.extend_from_slice(&self.buffer);
        self.filled = 0;
        if self.pool.spills_long_lines {
            self.pool.overflow.spill(&mut self.head);
        }
    }

    /// Looks at the `count` bytes that have just been read.
    fn find_lines(&mut self, count: usize) -> Result<()> {
        let fresh = &self.buffer[self.filled..self.filled + count];
        if self.lines_end == 0
            && self.head.len() + self.filled + memchr::memchr(b'\n', fresh).unwrap_or(count)
                > MAX_LINE
        {
            return Err(Error::system(format!(
                "the line is longer than {} MB. Have the source send smaller records, or leave \
                 out the largest field.",
                MAX_LINE >> 20
            )));
        }
        if let Some(newline) = memchr::memrchr(b'\n', fresh) {
            self.lines_end = self.filled + newline + 1;
            self.deadline.get_or_insert_with(|| Instant::now() + LINGER);
        }
        self.filled += count;
        Ok(())
    }

    /// Gives the whole lines away, and starts a new buffer with the rest.
    fn cut(&mut self, reservation: Reservation) -> Result<Chunk> {
        let (mut next, size) = self.pool.take();
        let rest = &self.buffer[self.lines_end..self.filled];
        next[..rest.len()].copy_from_slice(rest);
        (self.size, self.filled, self.deadline) = (size, rest.len(), None);
        let mut chunk = Chunk {
            buffer: std::mem::replace(&mut self.buffer, next),
            start: 0,
            end: std::mem::take(&mut self.lines_end),
            pool: self.pool.clone(),
            _memory: reservation,
        };
        if self.head.len() > 0 {
            let mut lines = std::mem::take(&mut self.head);
            lines.extend_from_slice(chunk.lines());
            chunk.buffer = self.pool.overflow.read_back("A long line", lines)?;
            chunk.end = chunk.buffer.len();
        }
        Ok(chunk)
    }
}
