//! A Bloom filter of the new keys, which spares the join nearly all of the table's other rows.

const BITS_PER_KEY: u64 = 16;

/// Each key's bits are in one word, so a test touches memory once.
pub struct Filter(Vec<u64>);

impl Filter {
    /// It takes at most `memory`. With more keys than suit that, it only lets more through.
    pub fn new(keys: u64, memory: usize) -> Self {
        let wanted = (keys * BITS_PER_KEY / 64) as usize;
        Self(vec![0; wanted.min(memory / size_of::<u64>()).max(1)])
    }

    pub fn insert(&mut self, hash: u128) {
        let (word, bits) = self.place(hash);
        self.0[word] |= bits;
    }

    #[inline]
    pub fn may_contain(&self, hash: u128) -> bool {
        let (word, bits) = self.place(hash);
        self.0[word] & bits == bits
    }

    #[inline]
    fn place(&self, hash: u128) -> (usize, u64) {
        let word = (u128::from(hash as u64) * self.0.len() as u128) >> 64;
        let bits = (0..5).fold(0, |bits, part| bits | 1 << (hash >> (64 + 6 * part) & 63));
        (word as usize, bits)
    }
}
