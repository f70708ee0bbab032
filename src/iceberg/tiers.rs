//! Chooses which of many small things to merge, so that the work stays in proportion to what is
//! added.

/// How many of `sizes`, which rise, to merge into one; 0 if none.
///
/// The largest of them is at most twice the rest. So whatever is rewritten ends up in something
/// half as large again, which can happen only a few dozen times. And each of those that are left is
/// three times the one before, so they are few.
pub fn worth_merging(sizes: impl IntoIterator<Item = u64>) -> usize {
    let (mut count, mut smaller) = (0, 0u64);
    for (place, size) in sizes.into_iter().enumerate() {
        if place > 0 && size <= smaller.saturating_mul(2) {
            count = place + 1;
        }
        smaller = smaller.saturating_add(size);
    }
    count
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_year_of_small_additions_leaves_few_and_rewrites_each_only_a_few_times() {
        let (mut sizes, mut rewritten, mut most) = (Vec::<u64>::new(), 0, 0);
        let additions = 365 * 288;
        for _ in 0..additions {
            sizes.insert(0, 1);
            if sizes.len() >= 10 {
                let merged: u64 = sizes.drain(..worth_merging(sizes.clone())).sum();
                rewritten += merged;
                sizes.extend(Some(merged).filter(|size| *size > 0));
                sizes.sort_unstable();
            }
            most = most.max(sizes.len());
        }
        assert!(
            most <= 12 && rewritten <= 15 * additions,
            "{most} at most, {rewritten} rewritten"
        );
    }
}
