//! The audience's memories in the order of their exact scores, rescoring no more of them than that takes.

use super::fusion::Fusion;
use super::page::{Candidate, Key};
use super::{Hit, Part, Place, locate, scan};
use crate::Bits;
use crate::segment::{Entry, Result, Store};
use crate::vector::{cosine, dot};
use std::cmp::Ordering;
use std::collections::BinaryHeap;

/// Fetching a few embeddings together hides the wait for memory.
const BATCH: usize = 8;
const DEEPEST: usize = 8192;

struct Scored(Key, Hit);

impl Ord for Scored {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.cmp(&other.0)
    }
}

impl PartialOrd for Scored {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Scored {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl Eq for Scored {}

pub struct Stream<'a> {
    parts: Vec<Part>,
    fusion: &'a Fusion<'a>,
    depth: usize,
    /// The last pass's candidates.
    candidates: Vec<Candidate>,
    /// The bound and the index of each that is not scored yet. Most never are, so they are not sorted.
    waiting: BinaryHeap<(Key, usize)>,
    /// Bounds all that no pass has brought yet. `None` before the first.
    floor: Option<Key>,
    scored: BinaryHeap<Scored>,
}

impl<'a> Stream<'a> {
    pub fn new(parts: Vec<Part>, fusion: &'a Fusion<'a>, wanted: usize) -> Self {
        // A little deeper than wanted, so that a hidden memory or two cost no second pass.
        let depth = wanted + 2;
        Self {
            parts,
            fusion,
            depth,
            candidates: Vec::new(),
            waiting: BinaryHeap::new(),
            floor: None,
            scored: BinaryHeap::new(),
        }
    }

    pub fn parts(&self) -> &[Part] {
        &self.parts
    }

    /// The next `count`, or all that are left.
    pub fn take(&mut self, store: &mut dyn Store, count: usize) -> Result<Vec<Hit>> {
        let mut hits = Vec::with_capacity(count);
        while hits.len() < count {
            let unscored = self.waiting.peek().map(|(bound, _)| *bound).or(self.floor);
            if unscored.is_some_and(|bound| self.scored.peek().is_some_and(|best| best.0 >= bound)) {
                hits.extend(self.scored.pop().map(|best| best.1));
            } else if !self.waiting.is_empty() {
                self.rescore(store)?;
            } else if self.floor == Some(Key::LOWEST) {
                break;
            } else {
                self.pass(store)?;
            }
        }
        Ok(hits)
    }

    fn pass(&mut self, store: &mut dyn Store) -> Result<()> {
        for candidate in &self.candidates {
            let (at, ordinal) = locate(&self.parts, candidate.bound.place());
            let part = &mut self.parts[at];
            part.allowed.get_or_insert_with(|| Bits::all(part.segment.memories())).remove(ordinal);
        }
        let page = scan::pass(store, &self.parts, self.fusion, self.depth)?;
        self.depth = (self.depth * 8).min(DEEPEST);
        (self.candidates, self.floor) = (page.candidates, Some(page.floor));
        self.waiting = self.candidates.iter().map(|candidate| candidate.bound).zip(0..).collect();
        Ok(())
    }

    fn rescore(&mut self, store: &mut dyn Store) -> Result<()> {
        let best = std::iter::from_fn(|| self.waiting.pop()).take(if self.fusion.vector.is_some() {
            BATCH
        } else {
            1
        });
        let batch = best.map(|(bound, at)| (bound.place(), self.candidates[at].entry));
        let hits = score(store, &self.parts, self.fusion, batch)?;
        self.scored.extend(hits.into_iter().map(|hit| Scored(Key::new(hit.score, hit.place), hit)));
        Ok(())
    }
}

/// Exact scores, leaving out the memories that have neither a word of the query nor an embedding.
pub fn score(
    store: &mut dyn Store,
    parts: &[Part],
    fusion: &Fusion,
    memories: impl Iterator<Item = (Place, Option<Entry>)>,
) -> Result<Vec<Hit>> {
    let (mut hits, mut embedded, mut entries) = (Vec::with_capacity(BATCH), Vec::new(), Vec::new());
    for (place, entry) in memories {
        let (at, ordinal) = locate(parts, place);
        let entry = entry.map_or_else(|| parts[at].segment.entry(store, ordinal), Ok)?;
        if fusion.vector.is_some() && parts[at].segment.has_vector(ordinal) {
            embedded.push(hits.len());
            entries.push(entry);
        }
        hits.push(Hit { score: parts[at].keyword.of(ordinal), similarity: None, entry, place });
    }
    let keywords: Vec<f32> = embedded.iter().map(|at| hits[*at].score).collect();
    hits.iter_mut().for_each(|hit| hit.score = fusion.score(hit.score, None));
    if let Some(query) = fusion.vector {
        store.vectors(&entries, &mut |at, vector| {
            let similarity = cosine(query, vector);
            let along = if fusion.is_hybrid() { dot(&fusion.direction, vector) } else { similarity };
            let hit = &mut hits[embedded[at]];
            (hit.score, hit.similarity) = (fusion.score(keywords[at], Some(along)), Some(similarity));
        });
    }
    hits.retain(|hit| hit.score > 0.0 || hit.similarity.is_some());
    Ok(hits)
}
