//! One pass over the audience, which bounds each memory's score.

use super::Part;
use super::fusion::Fusion;
use super::page::Page;
use super::probe;
use super::scores::reaching;
use crate::bits::ones;
use crate::segment::{EntryBlock, Result, Store};
use crate::vector::code::{Estimates, Estimator, group_bytes};
use crate::vector::kernel::GROUP;
use crate::vector::rotation::Rotation;
use crate::vector::vectorised;
use std::ops::Range;

/// An error this large stands for a score that is not known yet.
pub const UNKNOWN: f32 = 1e30;

/// How many standard deviations the bound allows. Few vectors are cheap to rescore, so they get a wider one; but not
/// in hybrid recall, which takes far more candidates than it shows.
fn deviations(vectors: u32, is_hybrid: bool) -> f32 {
    if vectors <= 256 && !is_hybrid { 3.2 } else { 2.3 }
}

pub fn pass(store: &mut dyn Store, parts: &[Part], fusion: &Fusion, depth: usize) -> Result<Page> {
    let mut page = Page::new(depth);
    let deviations = deviations(parts.iter().map(|part| part.segment.head.vectors).sum(), fusion.is_hybrid());
    let mut clustered = Vec::new();
    // Newest first: among equal scores those win, so the older ones fall below the floor at once.
    for part in parts.iter().rev() {
        store.check_interrupts();
        let head = part.segment.head;
        let vectors = if fusion.vector.is_some() { head.vectors as usize } else { 0 };
        by_keyword(part, fusion, vectors..part.segment.memories(), &mut page);
        if vectors == 0 {
            continue;
        }
        // It has no codes, or those from before the tenant's dimensions changed.
        if Some(part.segment.mean.len()) != fusion.vector.map(<[f32]>::len) {
            part.segment.entries(store, 0..vectors, |ordinal, entry| {
                if part.allows(ordinal) {
                    page.offer(part.place(ordinal), 0.0, UNKNOWN, Some(entry));
                }
            })?;
            continue;
        }
        let centre = Rotation::of(part.segment.mean.len()).apply(&part.segment.mean);
        let scanner =
            Scanner { part, fusion, estimator: Estimator::new(&fusion.rotated, &centre, deviations) };
        if head.clusters == 0 || part.count_allowed(0..vectors) <= probe::FIRST_ROUND {
            scanner.scan(store, std::iter::once(0..vectors), &mut page)?;
        } else {
            clustered.push(scanner);
        }
    }
    if !clustered.is_empty() {
        probe::clusters(store, &clustered, &mut page)?;
    }
    page.prune();
    Ok(page)
}

/// The lanes of the group at `first` that lie in the range and are allowed.
#[inline(always)]
fn lanes(part: &Part, first: usize, range: &Range<usize>) -> u16 {
    let below = |ordinal: usize| ((1u32 << ordinal.saturating_sub(first).min(GROUP)) - 1) as u16;
    below(range.end)
        & !below(range.start)
        & part.allowed.as_ref().map_or(u16::MAX, |allowed| allowed.group(first))
}

vectorised! {
    /// Offers the memories in a range that have a word of the query, as if they had no embedding.
    pub fn by_keyword(part: &Part, fusion: &Fusion, range: Range<usize>, page: &mut Page) {
        if part.keyword.is_empty() {
            return;
        }
        for number in (range.start / GROUP..range.end.div_ceil(GROUP)).rev() {
            let mut scores = part.keyword.group(number);
            for score in &mut scores {
                *score = fusion.score(*score, None);
            }
            let found = reaching(&scores, page.floor.score().max(f32::MIN_POSITIVE));
            if found != 0 {
                for lane in ones(found & lanes(part, number * GROUP, &range)) {
                    page.offer(part.place(number * GROUP + lane), scores[lane], 0.0, None);
                }
            }
        }
    }
}

pub struct Scanner<'a> {
    pub part: &'a Part,
    pub fusion: &'a Fusion<'a>,
    estimator: Estimator,
}

impl Scanner<'_> {
    /// Reads only the blocks that hold an allowed memory.
    pub fn scan(
        &self,
        store: &mut dyn Store,
        ranges: impl Iterator<Item = Range<usize>>,
        page: &mut Page,
    ) -> Result<()> {
        let per_block = self.part.segment.head.per_block();
        let (mut numbers, mut wanted) = (Vec::new(), Vec::new());
        for range in ranges {
            for number in range.start / per_block..range.end.div_ceil(per_block) {
                let within = range.start.max(number * per_block)..range.end.min((number + 1) * per_block);
                if self.part.count_allowed(within.clone()) > 0 {
                    numbers.push(number);
                    wanted.push(within);
                }
            }
        }
        self.part
            .segment
            .entry_blocks(store, numbers.into_iter(), |at, block| scan_block(self, &block, &wanted[at], page))
    }
}

/// The estimated scores of one group.
struct Bounds {
    scores: [f32; GROUP],
    errors: [f32; GROUP],
}

impl Bounds {
    #[inline(always)]
    fn of(found: &Estimates, keyword: &[f32; GROUP], fusion: &Fusion) -> Self {
        let mut bounds = Self { scores: [0.0; GROUP], errors: [0.0; GROUP] };
        for (lane, keyword) in keyword.iter().enumerate() {
            bounds.scores[lane] = fusion.score(*keyword, Some(found.cosine[lane]));
            bounds.errors[lane] = fusion.per_cosine * found.error[lane];
        }
        bounds
    }

    #[inline(always)]
    fn reaching(&self, floor: f32) -> u16 {
        let mut upper = self.scores;
        upper.iter_mut().zip(&self.errors).for_each(|(upper, error)| *upper += error);
        reaching(&upper, floor)
    }
}

vectorised! {
    fn scan_block(scanner: &Scanner, block: &EntryBlock, range: &Range<usize>, page: &mut Page) {
        let Scanner { part, fusion, estimator } = scanner;
        for (number, group) in block.groups.chunks_exact(group_bytes(fusion.rotated.len())).enumerate() {
            let first = block.first + number * GROUP;
            let lanes = lanes(part, first, range);
            if lanes == 0 {
                continue;
            }
            let (keyword, floor) = (part.keyword.group(first / GROUP), page.floor.score());
            if let Some(glance) = &estimator.glance
                && lanes & Bounds::of(&estimator.estimate(group, glance), &keyword, fusion).reaching(floor) == 0
            {
                continue;
            }
            let found = Bounds::of(&estimator.estimate(group, &estimator.whole), &keyword, fusion);
            for lane in ones(lanes & found.reaching(floor)) {
                let entry = &block.entries[number * GROUP + lane];
                page.offer(part.place(first + lane), found.scores[lane], found.errors[lane], Some(entry));
            }
        }
    }
}
