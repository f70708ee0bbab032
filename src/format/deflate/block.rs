//! Writes one block, under codes made for it, or stored if that is shorter.

use super::bits::{BitWriter, Code};
use super::huffman;
use super::matcher::Match;

const END_OF_BLOCK: usize = 256;
const SHORTEST_MATCH: usize = 3;
/// One bit less than the format allows, so that four literals fit between two flushes.
const LONGEST_CODE: u32 = 14;
/// The order in which a block's header gives the lengths of the code for code lengths.
const HEADER_ORDER: [usize; 19] = [
    16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15,
];

/// `text` is all that `matches` cover, and the literals after them. The block is never final.
pub fn write(text: &[u8], matches: &[Match], out: &mut BitWriter) {
    let counts = Counts::of(text, matches);
    let symbols = huffman::codes(&counts.symbols, LONGEST_CODE);
    let distances = huffman::codes(&counts.distances, LONGEST_CODE);
    let header = header(&symbols, &distances);
    let before = out.mark();
    header.into_iter().for_each(|code| out.write(code));
    let lengths: [Code; 256] = std::array::from_fn(|excess| {
        let (symbol, extra) = length_symbol(excess);
        symbols[symbol].then(extra)
    });
    let mut literals: LiteralCodes = [Code::default(); _];
    literals[..END_OF_BLOCK].copy_from_slice(&symbols[..END_OF_BLOCK]);
    out.in_registers(|out| {
        let mut rest = text;
        for found in matches {
            write_literals(rest, found.literals as usize, &literals, out);
            let (symbol, extra) = distance_symbol(found.distance);
            out.add(lengths[excess(found)]);
            out.add(distances[symbol].then(extra));
            out.flush();
            rest = &rest[found.literals as usize + usize::from(found.length)..];
        }
        write_literals(rest, rest.len(), &literals, out);
    });
    out.write(symbols[END_OF_BLOCK]);
    if out.bytes_since(before) > text.len() {
        out.rewind(before);
        for part in text.chunks(u16::MAX.into()) {
            write_stored(part, false, out);
        }
    }
}

/// `bytes` may be at most 65,535.
pub fn write_stored(bytes: &[u8], is_final: bool, out: &mut BitWriter) {
    let length = bytes.len() as u16;
    out.write(Code::new(is_final.into(), 3));
    out.write_bytes([length.to_le_bytes(), (!length).to_le_bytes()].as_flattened());
    out.write_bytes(bytes);
}

/// Writes the first `count` bytes of `text`, four at a time. Most runs are short and of any length,
/// so the bytes past their end get an empty code, which saves a branch on the length.
#[inline(always)]
fn write_literals(mut text: &[u8], mut count: usize, codes: &LiteralCodes, out: &mut BitWriter) {
    /// For each count, what leads each of the four bytes to its half of the codes.
    const HALVES: [[u16; 4]; 5] = [
        [256; 4],
        [0, 256, 256, 256],
        [0, 0, 256, 256],
        [0, 0, 0, 256],
        [0; 4],
    ];
    while let Some((four, rest)) = text.split_first_chunk::<4>() {
        for (byte, half) in four.iter().zip(HALVES[count.min(4)]) {
            out.add(codes[(usize::from(*byte) | usize::from(half)) % 512]);
        }
        out.flush();
        if count <= 4 {
            return;
        }
        (text, count) = (rest, count - 4);
    }
    for &byte in &text[..count] {
        out.write(codes[usize::from(byte)]);
    }
}

/// Each byte's code, and then an empty one for each.
type LiteralCodes = [Code; 512];

struct Counts {
    /// Literals, the block's end, and lengths.
    symbols: [u32; 286],
    distances: [u32; 30],
}

impl Counts {
    /// In a large block, the first of each few groups of matches stands for them all. A long run of
    /// literals may be unlike the rest, so it is always counted.
    fn of(text: &[u8], matches: &[Match]) -> Self {
        const GROUP: usize = 64;
        const LONG_RUN: usize = 64;
        let weight = (matches.len() / 2048).clamp(1, 8);
        // What the sample misses must still have a code.
        let floor = u32::from(weight > 1);
        let (mut symbols, mut distances) = ([floor; 286], [floor; 30]);
        let (mut lengths, mut at) = ([0; 256], 0);
        for (number, group) in matches.chunks(GROUP).enumerate() {
            let weight = if number % weight == 0 {
                weight as u32
            } else {
                0
            };
            for found in group {
                let count = found.literals as usize;
                if count >= LONG_RUN {
                    count_literals(&text[at..][..count], 1, &mut symbols);
                } else if weight > 0 {
                    count_literals(&text[at..][..count], weight, &mut symbols);
                }
                if weight > 0 {
                    lengths[excess(found)] += weight;
                    distances[distance_symbol(found.distance).0] += weight;
                }
                at += count + usize::from(found.length);
            }
        }
        count_literals(&text[at..], 1, &mut symbols);
        for (excess, count) in lengths.into_iter().enumerate() {
            symbols[length_symbol(excess).0] += count;
        }
        symbols[END_OF_BLOCK] = 1;
        Self { symbols, distances }
    }
}

#[inline(always)]
fn count_literals(text: &[u8], weight: u32, counts: &mut [u32; 286]) {
    for &byte in text {
        counts[usize::from(byte)] += weight;
    }
}

/// How much longer a match is than the shortest.
#[inline(always)]
fn excess(found: &Match) -> usize {
    usize::from((usize::from(found.length) - SHORTEST_MATCH) as u8)
}

/// The symbol and the extra bits for a match's length.
fn length_symbol(excess: usize) -> (usize, Code) {
    if excess == 255 {
        return (285, Code::default());
    }
    let width = (excess | 4).ilog2() - 2;
    let extra = Code::new(excess & ((1 << width) - 1), width);
    (257 + 4 * width as usize + (excess >> width), extra)
}

#[inline(always)]
fn distance_symbol(distance: u16) -> (usize, Code) {
    let excess = usize::from(distance - 1);
    let width = (excess | 2).ilog2() - 1;
    let extra = Code::new(excess & ((1 << width) - 1), width);
    (2 * width as usize + (excess >> width), extra)
}

/// What a block starts with: its type, and the length of each code.
fn header(symbols: &[Code; 286], distances: &[Code; 30]) -> Vec<Code> {
    const DYNAMIC: usize = 0b100;
    let lengths: Vec<u32> = symbols
        .iter()
        .chain(distances)
        .map(|code| code.length)
        .collect();
    let mut items = Vec::new();
    for run in lengths
        .chunk_by(|a, b| *a == 0 && *b == 0)
        .flat_map(|run| run.chunks(138))
    {
        match run.len() {
            count @ 11.. => items.push((18, Code::new(count - 11, 7))),
            count @ 3.. => items.push((17, Code::new(count - 3, 3))),
            _ => items.extend(run.iter().map(|&length| (length as usize, Code::default()))),
        }
    }
    let mut counts = [0; HEADER_ORDER.len()];
    for &(symbol, _) in &items {
        counts[symbol] += 1;
    }
    let own = huffman::codes(&counts, 7);
    let mut header = vec![
        Code::new(DYNAMIC, 3),
        Code::new(symbols.len() - 257, 5),
        Code::new(distances.len() - 1, 5),
        Code::new(own.len() - 4, 4),
    ];
    header.extend(HEADER_ORDER.map(|symbol| Code::new(own[symbol].length as usize, 3)));
    header.extend(
        items
            .into_iter()
            .map(|(symbol, extra)| own[symbol].then(extra)),
    );
    header
}
