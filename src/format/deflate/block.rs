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
    let size = header.iter().map(|code| code.length).sum::<u32>()
        + coded_size(&counts.symbols, &symbols)
        + coded_size(&counts.distances, &distances)
        + counts.extra_bits;
    if size as usize >= 8 * text.len() {
        for part in text.chunks(u16::MAX.into()) {
            write_stored(part, false, out);
        }
        return;
    }
    header.into_iter().for_each(|code| out.write(code));
    let lengths: [Code; 256] = std::array::from_fn(|excess| {
        let (symbol, extra) = length_symbol(excess);
        symbols[symbol].then(extra)
    });
    out.in_registers(|out| {
        let mut rest = text;
        for found in matches {
            write_literals(rest, found.literals as usize, &symbols, out);
            let (symbol, extra) = distance_symbol(found.distance);
            out.add(lengths[excess(found)]);
            out.add(distances[symbol].then(extra));
            out.flush();
            rest = &rest[found.literals as usize + usize::from(found.length)..];
        }
        write_literals(rest, rest.len(), &symbols, out);
    });
    out.write(symbols[END_OF_BLOCK]);
}

/// `bytes` may be at most 65,535.
pub fn write_stored(bytes: &[u8], is_final: bool, out: &mut BitWriter) {
    let length = bytes.len() as u16;
    out.write(Code::new(is_final.into(), 3));
    out.write_bytes([length.to_le_bytes(), (!length).to_le_bytes()].as_flattened());
    out.write_bytes(bytes);
}

#[inline(always)]
fn write_literals(text: &[u8], count: usize, codes: &[Code; 286], out: &mut BitWriter) {
    in_fours(text, count, |four| {
        for (byte, is_wanted) in four {
            let (code, mask) = (
                codes[usize::from(byte)],
                u32::from(is_wanted).wrapping_neg(),
            );
            out.add(Code {
                bits: code.bits & mask,
                length: code.length & mask,
            });
        }
        out.flush();
    });
}

/// Gives the first `count` bytes of `text` in fours, each byte with whether it is one of those.
/// Most runs of literals are short and of any length, so this saves a branch on the length.
#[inline(always)]
fn in_fours(mut text: &[u8], mut count: usize, mut take: impl FnMut([(u8, bool); 4])) {
    loop {
        let four = match text.first_chunk() {
            Some(&four) => four,
            None => [0, 1, 2, 3].map(|place| text.get(place).copied().unwrap_or(0)),
        };
        take(std::array::from_fn(|place| (four[place], place < count)));
        if count <= 4 {
            return;
        }
        (text, count) = (&text[4..], count - 4);
    }
}

struct Counts {
    /// Literals, the block's end, and lengths.
    symbols: [u32; 286],
    distances: [u32; 30],
    extra_bits: u32,
}

impl Counts {
    fn of(text: &[u8], matches: &[Match]) -> Self {
        let (mut symbols, mut distances, mut extra_bits) = ([0; 286], [0; 30], 0);
        let (mut lengths, mut rest) = ([0; 256], text);
        for found in matches {
            count_literals(rest, found.literals as usize, &mut symbols);
            let (symbol, extra) = distance_symbol(found.distance);
            lengths[excess(found)] += 1;
            distances[symbol] += 1;
            extra_bits += extra.length;
            rest = &rest[found.literals as usize + usize::from(found.length)..];
        }
        count_literals(rest, rest.len(), &mut symbols);
        for (excess, count) in lengths.into_iter().enumerate() {
            let (symbol, extra) = length_symbol(excess);
            symbols[symbol] += count;
            extra_bits += count * extra.length;
        }
        symbols[END_OF_BLOCK] = 1;
        Self {
            symbols,
            distances,
            extra_bits,
        }
    }
}

#[inline(always)]
fn count_literals(text: &[u8], count: usize, counts: &mut [u32; 286]) {
    in_fours(text, count, |four| {
        for (byte, is_wanted) in four {
            counts[usize::from(byte)] += u32::from(is_wanted);
        }
    });
}

fn coded_size(counts: &[u32], codes: &[Code]) -> u32 {
    let sizes = counts.iter().zip(codes);
    sizes.map(|(count, code)| count * code.length).sum()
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
