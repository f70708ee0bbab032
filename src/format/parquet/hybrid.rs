//! Parquet's mix of runs and bit-packing, for levels and dictionary indices.

use crate::value::wire::push_varint;

pub fn bit_width(max: u32) -> u8 {
    (u32::BITS - max.leading_zeros()) as u8
}

/// Works in groups of eight, the unit of bit-packing. Two equal groups or more make a run.
pub fn encode<T: Copy + Into<u32> + PartialEq>(values: &[T], width: u8, out: &mut Vec<u8>) {
    const MIN_RUN: usize = 16;
    let (mut packed_from, mut at) = (0, 0);
    while let Some(&first) = values.get(at) {
        let mut run = 8 * values[at..]
            .as_chunks::<8>()
            .0
            .iter()
            .take_while(|group| **group == [first; 8])
            .count();
        let tail = &values[at + run..];
        if tail.len() < 8 && tail.iter().all(|&value| value == first) {
            run += tail.len();
        }
        if run < MIN_RUN {
            at += 8;
            continue;
        }
        push_packed(&values[packed_from..at], width, out);
        push_run(first.into(), run, width, out);
        at += run;
        packed_from = at;
    }
    push_packed(&values[packed_from..], width, out);
}

pub fn push_run(value: u32, length: usize, width: u8, out: &mut Vec<u8>) {
    push_varint((length as u64) << 1, out);
    out.extend_from_slice(&value.to_le_bytes()[..usize::from(width.div_ceil(8))]);
}

fn push_packed<T: Copy + Into<u32>>(values: &[T], width: u8, out: &mut Vec<u8>) {
    // Other writers stop at 63 groups, so readers may be untested on more.
    for stretch in values.chunks(63 * 8) {
        push_varint((stretch.len().div_ceil(8) as u64) << 1 | 1, out);
        pack_bits(stretch, width, out);
    }
}

/// Packs from the lowest bit up, and pads to a whole group of eight values.
pub fn pack_bits<T: Copy + Into<u32>>(values: &[T], width: u8, out: &mut Vec<u8>) {
    let end = out.len() + values.len().div_ceil(8) * usize::from(width);
    let (mut pending, mut bits, mut values) = (0u64, 0, values);
    // Most levels are one bit wide, and eight of them make a byte with nothing left over.
    if width == 1 {
        let (groups, rest) = values.as_chunks::<8>();
        out.extend(groups.iter().map(|group| {
            (0..8).fold(0, |byte, place| byte | (group[place].into() as u8) << place)
        }));
        values = rest;
    }
    for &value in values {
        pending |= u64::from(value.into()) << bits;
        bits += width;
        if bits >= 32 {
            out.extend_from_slice(&(pending as u32).to_le_bytes());
            pending >>= 32;
            bits -= 32;
        }
    }
    out.extend_from_slice(&(pending as u32).to_le_bytes());
    out.resize(end, 0);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packs_the_example_of_the_specification_and_makes_runs() {
        let mut out = Vec::new();
        let values: Vec<u8> = (0..8).chain([5; 19]).collect();
        encode(&values, 3, &mut out);
        assert_eq!(out, [3, 0b1000_1000, 0b1100_0110, 0b1111_1010, 19 << 1, 5]);
    }
}
