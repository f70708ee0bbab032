//! Cuts the input into chunks of whole lines.

use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::budget::{Budget, Gate, LEASE_PER_INPUT_BYTE, Lease};
use super::seam::Input;
use crate::error::{Error, Result};
use crate::sync::lock;

/// How long a chunk waits to be filled, so that timers and checkpoints see a slow source's lines.
const PATIENCE: Duration = Duration::from_millis(20);
const SMALLEST_CHUNK: usize = 16 << 10;

pub struct Chunk {
    /// Keeps its full length from use to use, so that it is never zeroed again.
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    shared: Arc<Shared>,
    _lease: Lease,
}

struct Shared {
    spare_buffers: Mutex<Vec<Vec<u8>>>,
    full_size: usize,
    /// Less than the full size while rows come out much larger than their lines.
    next_size: AtomicUsize,
}

impl Chunk {
    pub fn lines(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    /// Drops the first `length` bytes, which were as much as one batch could hold.
    pub fn advance(&mut self, length: usize) {
        self.start += length;
        if self.start < self.end {
            self.shared.next_size.store(
                (length / 2).max(SMALLEST_CHUNK).min(self.shared.full_size),
                Relaxed,
            );
        }
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        if self.buffer.len() == self.shared.full_size {
            lock(&self.shared.spare_buffers).push(std::mem::take(&mut self.buffer));
        }
    }
}

pub struct Reader {
    input: Box<dyn Input>,
    gate: Arc<Gate>,
    shared: Arc<Shared>,
    max_line: usize,
    /// The start of a line that the last chunk did not finish.
    carry: Vec<u8>,
    has_ended: bool,
}

impl Reader {
    pub fn new(input: Box<dyn Input>, gate: Arc<Gate>, budget: &Budget) -> Self {
        let shared = Shared {
            spare_buffers: Mutex::default(),
            full_size: budget.chunk_size,
            next_size: budget.chunk_size.into(),
        };
        Self {
            input,
            gate,
            shared: Arc::new(shared),
            max_line: budget.max_line,
            carry: Vec::new(),
            has_ended: false,
        }
    }

    /// Waits for room in the budget. An error is about the line after the last chunk.
    pub fn next_chunk(&mut self) -> Result<Option<Chunk>> {
        let (full_size, size) = (self.shared.full_size, self.shared.next_size.load(Relaxed));
        self.shared
            .next_size
            .store((size + size / 16).min(full_size), Relaxed);
        let mut buffer = lock(&self.shared.spare_buffers)
            .pop()
            .unwrap_or_else(|| vec![0; full_size]);
        let mut filled = self.carry.len();
        buffer.resize(full_size.max(filled), 0);
        buffer[..filled].copy_from_slice(&self.carry);
        let (mut end, mut deadline) = (0, None::<Instant>);
        while !self.has_ended {
            if deadline.is_some_and(|deadline| {
                filled >= size
                    || !self
                        .input
                        .is_ready(deadline.saturating_duration_since(Instant::now()))
            }) {
                break;
            }
            let wanted = if filled < size { size } else { filled + size };
            if wanted > buffer.len() {
                buffer.resize(wanted, 0);
            }
            let count = self.read(&mut buffer[filled..wanted])?;
            let fresh = &buffer[filled..filled + count];
            if end == 0 && filled + memchr::memchr(b'\n', fresh).unwrap_or(count) > self.max_line {
                return Err(Error::system(format!(
                    "the line is longer than {} MB. Have the source send smaller records, or leave out the largest field.",
                    self.max_line >> 20
                )));
            }
            if let Some(newline) = memchr::memrchr(b'\n', fresh) {
                end = filled + newline + 1;
                deadline.get_or_insert_with(|| Instant::now() + PATIENCE);
            }
            filled += count;
        }
        if self.has_ended {
            end = filled;
        }
        self.carry = buffer[end..filled].to_vec();
        let lease = |buffer: &Vec<u8>| self.gate.lease(buffer.len() * LEASE_PER_INPUT_BYTE);
        Ok((end > 0).then(|| Chunk {
            _lease: lease(&buffer),
            buffer,
            start: 0,
            end,
            shared: self.shared.clone(),
        }))
    }

    fn read(&mut self, buffer: &mut [u8]) -> Result<usize> {
        loop {
            match self.input.read(buffer) {
                Ok(count) => {
                    self.has_ended = count == 0;
                    return Ok(count);
                }
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    _ = self.input.is_ready(Duration::from_secs(1))
                }
                Err(error) => return Err(unreadable(&error)),
            }
        }
    }
}

fn unreadable(error: &io::Error) -> Error {
    Error::system(format!(
        "the input could not be read: {error}. Check what feeds the connector's stdin."
    ))
}
