//! Scanning clusters from the nearest outward, until further ones stop paying.
//!
//! Each round scans half as much again as all before it. The scan ends when a round adds next to nothing to the
//! best estimates. Vectors without structure keep adding, so they are scanned to the end, and need no setting.

use super::page::{Key, Page};
use super::scan::{Scanner, UNKNOWN, by_keyword};
use crate::segment::{Result, Store};
use crate::vector::{dot, dot_bytes};
use std::ops::Range;

/// The first round scans this many memories, or this share of them if that is more.
pub const FIRST_ROUND: usize = 6000;
const FIRST_SHARE: usize = 40;
/// The best estimates that are watched: so many for each memory that is wanted, and at least so many. Among more
/// memories the best lie closer together, so a tenth of the square root of their number if that is more.
const WATCHED_PER_WANTED: usize = 4;
const FEWEST_WATCHED: usize = 64;
/// A round is the last if it brings no more than one of them for so many that are wanted.
const NEXT_TO_NOTHING: usize = 25;
/// A larger round costs more, so it must bring more: up to one in so many of those watched, by the end of a large
/// audience. Among vectors without structure, every round brings one in three.
const LAST_ROUND_YIELD: usize = 5;
/// The rounds of a smaller audience are cheap, and held to less in proportion.
const LARGE_AUDIENCE: usize = 400_000;

struct Cluster {
    scanner: usize,
    ordinals: Range<usize>,
    closeness: f32,
}

pub fn clusters(store: &mut dyn Store, scanners: &[Scanner], page: &mut Page) -> Result<()> {
    let mut clusters = nearest_first(store, scanners)?;
    let (mut rest, mut scanned) = (clusters.as_mut_slice(), 0);
    let total: usize =
        scanners.iter().map(|one| one.part.count_allowed(0..one.part.segment.head.vectors as usize)).sum();
    let watched = (WATCHED_PER_WANTED * page.depth).max(FEWEST_WATCHED).max(total.isqrt() / 10);
    while !rest.is_empty() {
        store.check_interrupts();
        let goal = (scanned + scanned / 2).max(FIRST_ROUND).max(total / FIRST_SHARE);
        let mut count = 0;
        while count < rest.len() && scanned < goal {
            scanned += scanners[rest[count].scanner].part.count_allowed(rest[count].ordinals.clone());
            count += 1;
        }
        let round;
        (round, rest) = rest.split_at_mut(count);
        page.round += 1;
        // The nearest clusters raise the floor fastest, and the sort is stable.
        round.sort_by_key(|cluster| cluster.scanner);
        for run in round.chunk_by(|a, b| a.scanner == b.scanner) {
            scanners[run[0].scanner].scan(store, run.iter().map(|cluster| cluster.ordinals.clone()), page)?;
        }
        page.prune();
        let best = watched.min(page.candidates.len());
        if best < page.candidates.len() {
            page.candidates.select_nth_unstable_by(best, |a, b| b.estimate.total_cmp(&a.estimate));
        }
        let added = page.candidates[..best].iter().filter(|candidate| candidate.round == page.round).count();
        let least_yield = best * scanned / (total.max(LARGE_AUDIENCE) * LAST_ROUND_YIELD);
        let too_few = least_yield.max(page.depth / NEXT_TO_NOTHING);
        if page.round > 1 && page.floor > Key::LOWEST && added <= too_few {
            break;
        }
    }

    // Words can put a memory on top although its vector is far away.
    let mut by_words = Page::new(2 * page.depth);
    for cluster in rest {
        let scanner = &scanners[cluster.scanner];
        by_keyword(scanner.part, scanner.fusion, cluster.ordinals.clone(), &mut by_words);
    }
    by_words.prune();
    by_words.candidates.iter().for_each(|found| page.offer(found.bound.place(), 0.0, UNKNOWN, None));
    Ok(())
}

fn nearest_first(store: &mut dyn Store, scanners: &[Scanner]) -> Result<Vec<Cluster>> {
    let mut clusters = Vec::new();
    for (at, scanner) in scanners.iter().enumerate() {
        let segment = &scanner.part.segment;
        let base = dot(&scanner.fusion.direction, &segment.mean);
        segment.centroids(store, |centroid, values| {
            let closeness = base + centroid.scale * dot_bytes(&scanner.fusion.rotated, values);
            clusters.push(Cluster {
                scanner: at,
                ordinals: centroid.start as usize..centroid.end as usize,
                closeness,
            });
        })?;
    }
    clusters.sort_unstable_by(|a, b| b.closeness.total_cmp(&a.closeness));
    Ok(clusters)
}
