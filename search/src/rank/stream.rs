//! The audience's memories in the order of their exact scores, rescoring no more of them than that takes.

use super::fusion::Fusion;
use super::page::{Candidate, Key};
use super::{Hit, Part, Place, locate, scan};
use crate::Bits;
use crate::segment::{Entry, Result, Store};
use crate::vector::{cosine, dot};
use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::ops::Range;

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
    /// Which of the audience's parts it reads.
    parts: Range<usize>,
    fusion: &'a Fusion<'a>,
    wanted: usize,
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
    pub fn new(parts: Range<usize>, fusion: &'a Fusion<'a>, wanted: usize) -> Self {
        // A little deeper than wanted, so that a hidden memory or two cost no second pass.
        let depth = wanted + 2;
        Self {
            parts,
            fusion,
            wanted,
            depth,
            candidates: Vec::new(),
            waiting: BinaryHeap::new(),
            floor: None,
            scored: BinaryHeap::new(),
        }
    }

    /// The key of the next, which is then on top of `scored`.
    fn peek(&mut self, store: &mut dyn Store, parts: &mut [Part]) -> Result<Option<Key>> {
        let parts = &mut parts[self.parts.clone()];
        loop {
            let unscored = self.waiting.peek().map(|(bound, _)| *bound).or(self.floor);
            let best = self.scored.peek().map(|best| best.0);
            if unscored.is_some() && best >= unscored {
                return Ok(best);
            } else if !self.waiting.is_empty() {
                self.rescore(store, parts)?;
            } else if self.floor == Some(Key::LOWEST) {
                return Ok(None);
            } else {
                self.pass(store, parts)?;
            }
        }
    }

    fn pass(&mut self, store: &mut dyn Store, parts: &mut [Part]) -> Result<()> {
        for candidate in &self.candidates {
            let (at, ordinal) = locate(parts, candidate.bound.place());
            let part = &mut parts[at];
            part.allowed.get_or_insert_with(|| Bits::all(part.segment.memories())).remove(ordinal);
        }
        let page = scan::pass(store, parts, self.fusion, self.depth)?;
        self.depth = (self.depth * 8).min(DEEPEST);
        (self.candidates, self.floor) = (page.candidates, Some(page.floor));
        self.waiting = self.candidates.iter().map(|candidate| candidate.bound).zip(0..).collect();
        Ok(())
    }

    fn rescore(&mut self, store: &mut dyn Store, parts: &[Part]) -> Result<()> {
        // Without embeddings the bounds are the scores, and only entries are left to read.
        let count = if self.fusion.vector.is_some() { BATCH } else { self.wanted };
        let best = std::iter::from_fn(|| self.waiting.pop()).take(count);
        let batch = best.map(|(bound, at)| (bound.place(), self.candidates[at].entry));
        let hits = score(store, parts, self.fusion, batch)?;
        self.scored.extend(hits.into_iter().map(|hit| Scored(Key::new(hit.score, hit.place), hit)));
        Ok(())
    }
}

/// The next `count` of these streams together, or all that are left.
pub fn take(
    store: &mut dyn Store,
    parts: &mut [Part],
    streams: &mut [Stream],
    count: usize,
) -> Result<Vec<Hit>> {
    let mut hits = Vec::with_capacity(count);
    while hits.len() < count {
        let mut best = None;
        for (at, stream) in streams.iter_mut().enumerate() {
            best = best.max(stream.peek(store, parts)?.map(|key| (key, at)));
        }
        let Some((_, at)) = best else { break };
        hits.extend(streams[at].scored.pop().map(|best| best.1));
    }
    Ok(hits)
}

/// Reads the entries that are missing, each block once.
fn with_entries(
    store: &mut dyn Store,
    parts: &[Part],
    mut memories: Vec<(Place, Option<Entry>)>,
) -> Result<impl Iterator<Item = (Place, Entry)> + use<>> {
    memories.sort_unstable_by_key(|(place, entry)| (entry.is_some(), *place));
    let missing = memories.partition_point(|(_, entry)| entry.is_none());
    for run in memories[..missing].chunk_by_mut(|a, b| locate(parts, a.0).0 == locate(parts, b.0).0) {
        let ordinals: Vec<usize> = run.iter().map(|(place, _)| locate(parts, *place).1).collect();
        let segment = &parts[locate(parts, run[0].0).0].segment;
        segment.entries_at(store, &ordinals, |at, entry| run[at].1 = Some(*entry))?;
    }
    Ok(memories.into_iter().filter_map(|(place, entry)| Some((place, entry?))))
}

/// Exact scores, leaving out the memories that have neither a word of the query nor an embedding.
pub fn score(
    store: &mut dyn Store,
    parts: &[Part],
    fusion: &Fusion,
    memories: impl Iterator<Item = (Place, Option<Entry>)>,
) -> Result<Vec<Hit>> {
    let (mut hits, mut embedded, mut entries) = (Vec::with_capacity(BATCH), Vec::new(), Vec::new());
    for (place, entry) in with_entries(store, parts, memories.collect())? {
        let (at, ordinal) = locate(parts, place);
        if fusion.vector.is_some() && parts[at].segment.has_vector(ordinal) {
            embedded.push(hits.len());
            entries.push(entry);
        }
        let (keyword, is_shared) = (parts[at].keyword.of(ordinal), parts[at].segment.shared);
        hits.push(Hit {
            score: fusion.score(keyword, None),
            similarity: None,
            keyword,
            is_shared,
            entry,
            place,
        });
    }
    if let Some(query) = fusion.vector {
        store.vectors(&entries, &mut |at, vector| {
            let similarity = cosine(query, vector);
            let along = if fusion.is_hybrid() { dot(&fusion.direction, vector) } else { similarity };
            let hit = &mut hits[embedded[at]];
            (hit.score, hit.similarity) = (fusion.score(hit.keyword, Some(along)), Some(similarity));
        });
    }
    hits.retain(|hit| hit.score > 0.0 || hit.similarity.is_some());
    Ok(hits)
}
