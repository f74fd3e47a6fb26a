//! The newest memories that meet some conditions, for reading without a query.

use super::Part;
use crate::Id;
use crate::filter::Condition;
use crate::segment::{Result, Segment, Store};

/// The ids of the last `count` before an id, newest last.
pub fn newest(
    store: &mut dyn Store,
    mut segments: Vec<Segment>,
    conditions: &[Condition],
    before: Id,
    count: usize,
) -> Result<Vec<Id>> {
    let keep_newest = |ids: &mut Vec<Id>| {
        ids.sort_unstable();
        ids.dedup();
        ids.drain(..ids.len().saturating_sub(count));
        if ids.len() == count { ids[0] } else { Id::default() }
    };
    segments.retain(|segment| segment.head.oldest <= before.micros());
    segments.sort_by_key(|segment| segment.head.newest);
    let (mut ids, mut floor) = (Vec::new(), Id::default());
    while let Some(segment) = segments.pop_if(|segment| segment.head.newest >= floor.micros()) {
        let part = Part::new(store, segment, 0, conditions)?;
        let segment = &part.segment;
        let per_block = segment.head.per_block();
        let ordinals = |block: usize| block * per_block..segment.memories().min((block + 1) * per_block);
        let blocks = (0..segment.memories().div_ceil(per_block))
            .rev()
            .filter(|block| part.count_allowed(ordinals(*block)) > 0);
        segment.entry_blocks(store, blocks, |_, block| {
            for (ordinal, entry) in (block.first..).zip(block.entries) {
                if part.allows(ordinal) && (floor..before).contains(&{ entry.id }) {
                    ids.push(entry.id);
                }
            }
            if ids.len() >= 2 * count {
                floor = keep_newest(&mut ids);
            }
        })?;
        floor = keep_newest(&mut ids);
    }
    Ok(ids)
}
