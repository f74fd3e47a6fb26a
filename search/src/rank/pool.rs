//! The best memories by their own scores, each of which the caller may see.

use super::fusion::Fusion;
use super::stream::{self, Stream};
use super::{Hit, Part, Place, Profile, Recheck};
use crate::segment::{Result, Store};
use crate::{Id, term};
use foldhash::HashSet;

/// Fewer shared memories than this bury nothing.
const MANY_SHARED: usize = 32;
/// The most rows that are rechecked at once, unless more are wanted.
const LARGEST_BATCH: usize = 256;

pub struct Pool<'a> {
    pub hits: Vec<Hit>,
    /// Those of the hits; empty in vector recall.
    pub profiles: Vec<Profile>,
    pub parts: Vec<Part>,
    pub rows: &'a mut dyn Recheck,
    pub fusion: &'a Fusion<'a>,
    /// One for all parts; or one for a large shared audience, then one for the subject's own.
    streams: Vec<Stream<'a>>,
    /// A memory has two entries for a moment after it is restored or given another embedding.
    admitted: HashSet<Id>,
}

impl<'a> Pool<'a> {
    /// `parts` has the shared ones first.
    pub fn new(parts: Vec<Part>, fusion: &'a Fusion<'a>, rows: &'a mut dyn Recheck, size: usize) -> Self {
        let first_own = parts.partition_point(|part| part.segment.shared);
        let count = |parts: &[Part]| parts.iter().map(|part| part.segment.memories()).sum::<usize>();
        let (shared, own) = (count(&parts[..first_own]), count(&parts[first_own..]));
        let stream = |parts| Stream::new(parts, fusion, size);
        let streams = if fusion.has_words && own > 0 && shared > own.max(MANY_SHARED) {
            vec![stream(0..first_own), stream(first_own..parts.len())]
        } else {
            vec![stream(0..parts.len())]
        };
        Self {
            hits: Vec::with_capacity(size),
            profiles: Vec::new(),
            parts,
            rows,
            fusion,
            streams,
            admitted: HashSet::default(),
        }
    }

    /// Whether the shared memories are so many that the subject's own could be lost among them.
    pub fn is_mostly_shared(&self) -> bool {
        self.streams.len() > 1
    }

    /// Adds the next best, up to this size. False if there are too few.
    pub fn fill(&mut self, store: &mut dyn Store, size: usize) -> Result<bool> {
        self.add(store, 0, size.saturating_sub(self.hits.len()))
    }

    /// Adds the subject's own next best, until so many of them are here.
    pub fn fill_own(&mut self, store: &mut dyn Store, count: usize) -> Result<bool> {
        let own = self.hits.iter().filter(|hit| !hit.is_shared).count();
        self.add(store, self.streams.len() - 1, count.saturating_sub(own))
    }

    /// Adds those of these memories that match the query at all.
    pub fn include(&mut self, store: &mut dyn Store, mut ids: Vec<Id>) -> Result<()> {
        ids.retain(|id| !self.admitted.contains(id));
        if ids.is_empty() {
            return Ok(());
        }
        ids.sort_unstable();
        ids.dedup();
        let places = ids.into_iter().filter_map(|id| self.find(store, id).transpose());
        let places = places.collect::<Result<Vec<_>>>()?.into_iter().map(|place| (place, None));
        let hits = stream::score(store, &self.parts, self.fusion, places)?;
        self.admit(hits);
        Ok(())
    }

    fn add(&mut self, store: &mut dyn Store, first_stream: usize, count: usize) -> Result<bool> {
        let (goal, mut missed) = (self.hits.len() + count, 0);
        while self.hits.len() < goal {
            // A few misses cost a few more rows. A run of them doubles the batch, up to a size that is cheap to hold.
            let batch = (goal - self.hits.len() + missed / 2).min(count.max(LARGEST_BATCH));
            let proposed = stream::take(store, &mut self.parts, &mut self.streams[first_stream..], batch)?;
            let (before, asked) = (self.hits.len(), proposed.len());
            self.admit(proposed);
            if asked < batch {
                return Ok(self.hits.len() >= goal);
            }
            missed += asked - (self.hits.len() - before);
        }
        Ok(true)
    }

    fn admit(&mut self, hits: Vec<Hit>) {
        let verdicts = self.rows.admit(&hits.iter().map(|hit| hit.entry).collect::<Vec<_>>());
        let passed = hits.into_iter().zip(verdicts).filter_map(|(hit, passed)| passed.then_some(hit));
        self.hits.extend(passed.filter(|hit| self.admitted.insert(hit.id())));
        if self.fusion.has_words {
            self.profiles
                .extend(self.hits[self.profiles.len()..].iter().map(|hit| self.rows.profile(hit.id())));
        }
    }

    fn find(&self, store: &mut dyn Store, id: Id) -> Result<Option<Place>> {
        let term = term::id(id);
        for part in self.parts.iter().filter(|part| part.segment.may_hold(id)) {
            let mut found = None;
            part.segment.postings(store, &(term..=term), |_, run| {
                found = found.or(run.first().map(|one| one.ordinal()));
            })?;
            if let Some(ordinal) = found.filter(|ordinal| !part.segment.is_removed(*ordinal)) {
                return Ok(Some(part.place(ordinal)));
            }
        }
        Ok(None)
    }
}
