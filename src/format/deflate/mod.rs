//! Deflate (RFC 1951) at the fastest level, for blocks of rows that join in one gzip member.
//!
//! libdeflate cannot leave a stream open for the next block, and ISA-L needs an assembler to build.
//! `docs/performance.md` compares them with this and with zlib-rs, which does the other levels.

mod bits;
mod block;
mod huffman;
mod matcher;

use bits::BitWriter;
use matcher::Matcher;

/// How much input shares one pair of Huffman codes.
const BLOCK: usize = 256 << 10;

/// Keeps its tables from stream to stream.
#[derive(Default)]
pub struct FastDeflate {
    matcher: Matcher,
    room: Vec<u8>,
}

impl FastDeflate {
    /// Appends whole bytes of raw deflate data. Unless `last` is set, more can follow.
    pub fn compress(&mut self, input: &[u8], last: bool, out: &mut Vec<u8>) {
        // No byte takes more than two, and the rest is for a block's header.
        if self.room.is_empty() {
            self.room = vec![0; 2 * BLOCK + 1024];
        }
        let mut bits = BitWriter::new(&mut self.room);
        self.matcher.reset();
        for start in (0..input.len()).step_by(BLOCK) {
            let end = input.len().min(start + BLOCK);
            let found = self.matcher.find(&input[..end], start);
            block::write(&input[start..end], found, &mut bits);
            bits.drain_to(out);
        }
        // An empty stored block ends on a whole byte.
        block::write_stored(&[], last, &mut bits);
        bits.drain_to(out);
    }
}
