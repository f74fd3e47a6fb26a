//! Which segments to rebuild into one. Sizes fall geometrically, so an audience has few segments, and a memory
//! is indexed again only a few times.

use super::format::MAX_MEMORIES;

/// A segment joins the smaller ones once it is at most this many times their size.
const RATIO: usize = 2;
/// Merging fewer segments and fewer memories than these costs more than it saves.
const FEW_SEGMENTS: usize = 12;
const FEW_MEMORIES: usize = 64;

/// A segment's weight is its memories, or its postings if they are many: it bounds the memory for a rebuild.
pub const MAX_WEIGHT: usize = MAX_MEMORIES;

pub fn weight(memories: usize, postings: usize) -> usize {
    memories.max(postings / 32)
}

/// The places of the segments to merge, if any, of at most `limit` in all.
pub fn choose(weights: &[usize], limit: usize) -> Vec<usize> {
    let mut order: Vec<usize> = (0..weights.len()).collect();
    order.sort_unstable_by_key(|at| weights[*at]);
    let (mut smaller, mut chosen) = (0, 0);
    for (before, at) in order.iter().enumerate() {
        if smaller + weights[*at] > limit {
            break;
        }
        if weights[*at] <= RATIO * smaller && (before + 1 >= FEW_SEGMENTS || smaller >= FEW_MEMORIES) {
            chosen = before + 1;
        }
        smaller += weights[*at];
    }
    order.truncate(chosen);
    order
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn single_writes_leave_few_segments_and_little_work() {
        let (mut weights, mut rebuilt, writes) = (Vec::new(), 0, 600_000);
        for _ in 0..writes {
            weights.push(1);
            let chosen = choose(&weights, MAX_WEIGHT);
            let merged: usize = chosen.iter().map(|at| std::mem::take(&mut weights[*at])).sum();
            weights.push(merged);
            weights.retain(|weight| *weight > 0);
            rebuilt += merged;
            assert!(weights.len() <= 24 && merged <= MAX_WEIGHT);
        }
        assert!(rebuilt < 16 * writes, "{}", rebuilt / writes);
    }
}
