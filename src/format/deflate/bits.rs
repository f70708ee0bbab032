//! Writes bits from the lowest up, as deflate orders them.

pub struct BitWriter<'a> {
    /// It must have eight bytes to spare.
    room: &'a mut [u8],
    filled: usize,
    pending: u64,
    count: u32,
}

/// A place to return to.
#[derive(Clone, Copy)]
pub struct Mark(usize, u64, u32);

/// Some bits, and how many they are.
#[derive(Debug, Clone, Copy, Default)]
pub struct Code {
    pub bits: u32,
    pub length: u32,
}

impl Code {
    pub fn new(bits: usize, length: u32) -> Self {
        let bits = bits as u32;
        Self { bits, length }
    }

    #[inline(always)]
    pub fn then(self, next: Code) -> Self {
        Self {
            bits: self.bits | next.bits << self.length,
            length: self.length + next.length,
        }
    }
}

impl<'a> BitWriter<'a> {
    pub fn new(room: &'a mut [u8]) -> Self {
        Self {
            room,
            filled: 0,
            pending: 0,
            count: 0,
        }
    }

    /// At most 56 bits may be added between two calls of [`BitWriter::flush`].
    #[inline(always)]
    pub fn add(&mut self, code: Code) {
        self.pending |= u64::from(code.bits) << self.count;
        self.count += code.length;
    }

    /// Writes the whole bytes. It always stores eight, which saves a branch.
    #[inline(always)]
    pub fn flush(&mut self) {
        self.room[self.filled..self.filled + 8].copy_from_slice(&self.pending.to_le_bytes());
        self.filled += self.count as usize / 8;
        self.pending >>= self.count & 56;
        self.count %= 8;
    }

    pub fn write(&mut self, code: Code) {
        self.add(code);
        self.flush();
    }

    /// Pads to a whole byte first.
    pub fn write_bytes(&mut self, bytes: &[u8]) {
        self.write(Code::new(0, (8 - self.count) % 8));
        self.room[self.filled..][..bytes.len()].copy_from_slice(bytes);
        self.filled += bytes.len();
    }

    pub fn mark(&self) -> Mark {
        Mark(self.filled, self.pending, self.count)
    }

    pub fn bytes_since(&self, mark: Mark) -> usize {
        self.filled - mark.0
    }

    pub fn rewind(&mut self, Mark(filled, pending, count): Mark) {
        (self.filled, self.pending, self.count) = (filled, pending, count);
    }

    /// Lends the writer by value, so that a hot loop keeps it in registers.
    #[inline(always)]
    pub fn in_registers(&mut self, work: impl FnOnce(&mut BitWriter)) {
        let mut own = BitWriter {
            room: &mut *self.room,
            ..*self
        };
        work(&mut own);
        let end = own.mark();
        self.rewind(end);
    }

    /// Moves the whole bytes to `out`, and keeps the bits after them.
    pub fn drain_to(&mut self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.room[..self.filled]);
        self.filled = 0;
    }
}
