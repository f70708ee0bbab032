//! Huffman codes of a limited length, in deflate's canonical order.

use super::bits::Code;

/// Gives a code to each symbol that occurs, and to two at least, since readers want a complete
/// code.
pub fn codes<const N: usize>(counts: &[u32; N], longest: u32) -> [Code; N] {
    let mut weights = *counts;
    if weights.iter().filter(|&&weight| weight > 0).count() < 2 {
        weights[0] += 1;
        weights[1] += 1;
    }
    // Raising the rarest symbols flattens the tree, and costs them little.
    let mut floor = (weights.iter().sum::<u32>() >> (longest - 1)).max(1);
    let lengths = loop {
        let lengths = depths(&weights.map(|weight| if weight > 0 { weight.max(floor) } else { 0 }));
        if lengths.iter().all(|&length| length <= longest) {
            break lengths;
        }
        floor *= 2;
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
    let mut leaves: Vec<usize> = (0..N).filter(|&symbol| weights[symbol] > 0).collect();
    leaves.sort_by_key(|&symbol| weights[symbol]);
    // The leaves come first, then the joined nodes. Both lists rise, so the lightest heads one.
    let mut nodes: Vec<u32> = leaves.iter().map(|&symbol| weights[symbol]).collect();
    let mut parents = vec![0; 2 * leaves.len() - 1];
    let (mut next_leaf, mut next_joined) = (0, leaves.len());
    while nodes.len() < parents.len() {
        let mut weight = 0;
        for _ in 0..2 {
            let is_leaf = next_leaf < leaves.len()
                && nodes
                    .get(next_joined)
                    .is_none_or(|&joined| nodes[next_leaf] <= joined);
            let lightest = if is_leaf {
                &mut next_leaf
            } else {
                &mut next_joined
            };
            weight += nodes[*lightest];
            parents[*lightest] = nodes.len();
            *lightest += 1;
        }
        nodes.push(weight);
    }
    let mut node_depths = vec![0; nodes.len()];
    for node in (0..nodes.len() - 1).rev() {
        node_depths[node] = node_depths[parents[node]] + 1;
    }
    let mut depths = [0; N];
    for (symbol, depth) in leaves.into_iter().zip(node_depths) {
        depths[symbol] = depth;
    }
    depths
}
