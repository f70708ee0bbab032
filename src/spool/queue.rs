//! The spool itself, and its read-only form.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use bytes::{Buf, Bytes};

use super::spill::{PAGE_SIZE, SpillFile, Spilled};

/// Shorter slices are copied, since a list of them would cost more than their bytes.
const MIN_SHARED: usize = 512;
const MIN_SEGMENT: usize = 1024;
const MAX_SPARE: usize = 64 << 10;
const FRAME: usize = 256 << 10;

/// The bytes are those of `spilled`, then `sealed`, then `tail`.
#[derive(Default)]
pub struct Spool {
    spilled: Option<Box<Spilled>>,
    sealed: VecDeque<Bytes>,
    sealed_len: usize,
    tail: Vec<u8>,
}

impl Spool {
    pub fn len(&self) -> usize {
        self.spilled_len() + self.sealed_len + self.tail.len()
    }

    /// How much [`Spool::spill`] would free.
    pub fn memory(&self) -> usize {
        self.sealed_len + self.tail.capacity() + self.sealed.capacity() * size_of::<Bytes>()
    }

    fn spilled_len(&self) -> usize {
        self.spilled.as_ref().map_or(0, |spilled| spilled.len())
    }

    /// Grows by adding segments, so nothing is copied twice and little room is left spare.
    pub fn extend_from_slice(&mut self, bytes: &[u8]) {
        let (fitting, rest) =
            bytes.split_at(bytes.len().min(self.tail.capacity() - self.tail.len()));
        self.tail.extend_from_slice(fitting);
        if !rest.is_empty() {
            self.seal();
            self.tail.reserve_exact(
                rest.len()
                    .max(self.sealed_len.clamp(MIN_SEGMENT, MAX_SPARE)),
            );
            self.tail.extend_from_slice(rest);
        }
    }

    /// Takes `bytes` without copying them, unless they are few.
    pub fn push(&mut self, bytes: Bytes) {
        if bytes.len() < MIN_SHARED {
            return self.extend_from_slice(&bytes);
        }
        self.seal();
        self.push_sealed(bytes);
    }

    fn seal(&mut self) {
        let tail = std::mem::take(&mut self.tail);
        self.push_sealed(tight(tail));
    }

    fn push_sealed(&mut self, bytes: Bytes) {
        if !bytes.is_empty() {
            self.sealed_len += bytes.len();
            self.sealed.push_back(bytes);
        }
    }

    /// Moves all that is in memory to `file`. On an error the spool is as it was.
    pub fn spill(&mut self, file: &Arc<SpillFile>) -> io::Result<()> {
        let segments = self
            .sealed
            .iter()
            .map(|segment| &segment[..])
            .chain([&self.tail[..]]);
        self.spilled
            .get_or_insert_with(|| Box::new(Spilled::new(file)))
            .append(segments)?;
        self.sealed = VecDeque::new();
        self.sealed_len = 0;
        self.tail = Vec::new();
        Ok(())
    }

    /// Moves `other` to the end. What was on disk passes through memory only a little at a time.
    pub fn append(&mut self, mut other: Spool) -> io::Result<()> {
        while let Some(file) = other
            .spilled
            .as_ref()
            .filter(|spilled| spilled.len() > 0)
            .map(|spilled| spilled.file())
        {
            let frame = other.pop_front(other.spilled_len().min(FRAME))?;
            self.push(frame.into());
            // If the spill is full, the bytes stay in memory.
            let _ = self.spill(&file);
        }
        other.take_from_memory(other.len(), |segment| self.push(segment));
        Ok(())
    }

    /// Splits off the first `length` bytes, which must be a multiple of [`PAGE_SIZE`].
    pub fn split_pages(&mut self, length: usize) -> Spool {
        debug_assert!(length.is_multiple_of(PAGE_SIZE));
        let mut front = Spool::default();
        if let Some(spilled) = &mut self.spilled {
            front.spilled = Some(Box::new(spilled.split_to(length)));
        }
        self.take_from_memory(length - front.len(), |segment| front.push_sealed(segment));
        front
    }

    /// Removes and returns the first `length` bytes.
    pub fn pop_front(&mut self, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(length);
        if let Some(spilled) = &mut self.spilled {
            bytes.resize(length.min(spilled.len()), 0);
            spilled.read_at(0, &mut bytes)?;
            spilled.advance(bytes.len());
        }
        self.take_from_memory(length - bytes.len(), |segment| {
            bytes.extend_from_slice(&segment)
        });
        Ok(bytes)
    }

    fn take_from_memory(&mut self, mut length: usize, mut take: impl FnMut(Bytes)) {
        if length > self.sealed_len {
            self.seal();
        }
        while length > 0
            && let Some(first) = self.sealed.front_mut()
        {
            let segment = first.split_to(length.min(first.len()));
            if !first.has_remaining() {
                self.sealed.pop_front();
            }
            length -= segment.len();
            self.sealed_len -= segment.len();
            take(segment);
        }
    }

    /// As [`Spool::pop_front`], but bytes that lie together in memory are not copied.
    pub fn take_front(&mut self, length: usize) -> io::Result<Bytes> {
        let together = self.sealed.front().map_or(self.tail.len(), Bytes::len);
        if self.spilled_len() > 0 || together < length {
            return self.pop_front(length).map(Bytes::from);
        }
        let mut front = Bytes::new();
        self.take_from_memory(length, |segment| front = segment);
        Ok(front)
    }

    /// Returns all the bytes in one buffer.
    pub fn into_bytes(mut self) -> io::Result<Bytes> {
        self.take_front(self.len())
    }

    pub fn freeze(mut self) -> Frozen {
        self.seal();
        let mut end = self.spilled_len();
        let mut segments = Vec::with_capacity(self.sealed.len());
        for segment in self.sealed {
            end += segment.len();
            segments.push((end, segment));
        }
        Frozen {
            spilled: self.spilled,
            segments,
            len: end,
        }
    }
}

/// Converts to `Bytes` with little spare capacity, since the memory budget cannot see that.
pub fn tight(bytes: Vec<u8>) -> Bytes {
    if bytes.capacity() - bytes.len() > bytes.len() / 8 {
        Bytes::copy_from_slice(&bytes)
    } else {
        bytes.into()
    }
}

/// A spool that no longer changes, and can be read any number of times.
pub struct Frozen {
    spilled: Option<Box<Spilled>>,
    /// The segments in memory, each with the offset of its end.
    segments: Vec<(usize, Bytes)>,
    len: usize,
}

impl Frozen {
    pub fn len(&self) -> usize {
        self.len
    }

    /// Copies some of the bytes from `offset` on, and returns how many. It is 0 only at the end.
    pub fn read_at(&self, offset: usize, buffer: &mut [u8]) -> io::Result<usize> {
        if let Some(spilled) = self
            .spilled
            .as_ref()
            .filter(|spilled| offset < spilled.len())
        {
            let count = buffer.len().min(spilled.len() - offset);
            spilled.read_at(offset, &mut buffer[..count])?;
            return Ok(count);
        }
        let frame = self.frame_at(offset)?;
        let count = buffer.len().min(frame.len());
        buffer[..count].copy_from_slice(&frame[..count]);
        Ok(count)
    }

    /// Returns some of the bytes from `offset` on. The result is empty only at the end.
    pub fn frame_at(&self, offset: usize) -> io::Result<Bytes> {
        if let Some(spilled) = self
            .spilled
            .as_ref()
            .filter(|spilled| offset < spilled.len())
        {
            let mut frame = vec![0; FRAME.min(spilled.len() - offset)];
            spilled.read_at(offset, &mut frame)?;
            return Ok(frame.into());
        }
        let Some((end, segment)) = self
            .segments
            .get(self.segments.partition_point(|(end, _)| *end <= offset))
        else {
            return Ok(Bytes::new());
        };
        let start = segment.len() - (end - offset);
        Ok(segment.slice(start..segment.len().min(start + FRAME)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(frozen: &Frozen) -> Vec<u8> {
        let mut bytes = Vec::new();
        while bytes.len() < frozen.len() {
            bytes.extend_from_slice(&frozen.frame_at(bytes.len()).unwrap());
        }
        bytes
    }

    #[test]
    fn bytes_come_out_as_they_went_in_whatever_is_spilled() {
        for seed in 0..60 {
            let mut random = fastrand::Rng::with_seed(seed);
            let file = Arc::new(SpillFile::new(std::env::temp_dir(), random.u64(0..200_000)));
            let mut spools: [(Spool, Vec<u8>); 3] = Default::default();
            for _ in 0..120 {
                let index = random.usize(..3);
                let (spool, model) = &mut spools[index];
                let mut bytes = vec![0; random.usize(..9000)];
                random.fill(&mut bytes);
                match random.u8(..6) {
                    5 => {
                        let mut other = Spool::default();
                        other.extend_from_slice(&bytes);
                        drop(other.spill(&file));
                        other.extend_from_slice(&bytes);
                        spool.append(other).unwrap();
                        model.extend(bytes.repeat(2));
                    }
                    0 => drop(spool.spill(&file)),
                    1 if index == 0 => {
                        let length = random.usize(..=model.len());
                        let front = match random.bool() {
                            true => spool.pop_front(length).unwrap().into(),
                            false => spool.take_front(length).unwrap(),
                        };
                        assert!(front == model.drain(..length).as_slice());
                    }
                    1 => {
                        let length = random.usize(..=model.len() / PAGE_SIZE) * PAGE_SIZE;
                        assert!(
                            read(&spool.split_pages(length).freeze())
                                == model.drain(..length).as_slice()
                        );
                    }
                    kind => {
                        model.extend(&bytes);
                        if kind == 2 {
                            spool.push(bytes.into())
                        } else {
                            spool.extend_from_slice(&bytes)
                        }
                    }
                }
                assert_eq!(spool.len(), model.len());
            }
            for (spool, model) in spools {
                assert!(spool.into_bytes().unwrap() == model);
            }
            assert_eq!(file.used(), 0);
        }
    }
}
