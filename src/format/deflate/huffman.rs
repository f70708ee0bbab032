//! Huffman codes of a limited length, in deflate's canonical order.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::bits::Code;

/// Gives a code to each symbol that occurs, and to two at least, since readers want a complete code.
pub fn codes<const N: usize>(counts: &[u32; N], longest: u32) -> [Code; N] {
    let mut weights = *counts;
    if weights.iter().filter(|&&weight| weight > 0).count() < 2 {
        weights[0] += 1;
        weights[1] += 1;
    }
    // Raising the rarest symbols flattens the tree, and costs them little.
    let mut floor = 1;
    let lengths = loop {
        let lengths = depths(&weights.map(|weight| if weight > 0 { weight.max(floor) } else { 0 }));
        if lengths.iter().all(|&length| length <= longest) {
            break lengths;
        }
        floor *= 4;
    };
    let mut next = [0u32; 17];
    for &length in lengths.iter().filter(|&&length| length > 0) {
        next[length as usize + 1] += 1;
    }
    for length in 2..next.len() {
        next[length] = (next[length - 1] + next[length]) * 2;
    }
    lengths.map(|length| {
        let bits = next[length as usize]
            .reverse_bits()
            .unbounded_shr(32 - length);
        next[length as usize] += 1;
        Code { bits, length }
    })
}

/// Each symbol's depth in Huffman's tree. One with no weight is not in it.
fn depths<const N: usize>(weights: &[u32; N]) -> [u32; N] {
    let leaves = weights.iter().zip(0..).filter(|(weight, _)| **weight > 0);
    let mut lightest: BinaryHeap<_> = leaves
        .map(|(&weight, node)| Reverse((weight, node)))
        .collect();
    let mut parents: Vec<Option<usize>> = vec![None; N];
    while let (Some(Reverse(first)), Some(Reverse(second))) = (lightest.pop(), lightest.pop()) {
        let joined = parents.len();
        parents[first.1] = Some(joined);
        parents[second.1] = Some(joined);
        parents.push(None);
        lightest.push(Reverse((first.0 + second.0, joined)));
    }
    let mut depths = vec![0; parents.len()];
    for (node, parent) in parents.iter().enumerate().rev() {
        depths[node] = parent.map_or(0, |parent| depths[parent] + 1);
    }
    std::array::from_fn(|symbol| depths[symbol])
}
