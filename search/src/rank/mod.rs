//! Rule 8: the best k memories of an audience that the caller may see.

mod bm25;
mod context;
mod embeddings;
mod fusion;
mod newest;
mod order;
mod page;
mod pool;
mod probe;
mod profile;
mod scan;
mod scores;
mod stream;
mod wording;

use crate::filter::Condition;
use crate::segment::{Entry, Result, Segment, Store};
use crate::text::QueryTerm;
use crate::{Bits, Id};
use bm25::Matches;
use embeddings::Embeddings;
use fusion::Fusion;
use order::{Candidate, Chosen, Order};
use pool::Pool;
use scores::Scores;
use std::ops::Range;

pub use newest::newest;
pub use profile::{Profile, Role};

/// How many memories beyond the k wanted are candidates for a place.
const SPARE_FOR_KEYWORD: usize = 2;
const SPARE_FOR_HYBRID: usize = 14;
/// Smaller k share the candidates of this one, so the best few are the same however few are asked for.
const USUAL_K: usize = 10;
/// While places are wasted, the candidates are doubled, up to so many times.
const MOST_DOUBLINGS: u32 = 3;

pub struct Query<'a> {
    pub words: Option<&'a [QueryTerm]>,
    /// Of length 1.
    pub vector: Option<&'a [f32]>,
    /// The times that the question names, in microseconds since 1970. They favour memories, and exclude none.
    pub periods: &'a [Range<i64>],
    /// Narrow the search down. `Recheck` still decides.
    pub conditions: &'a [Condition],
    pub k: usize,
}

/// Has the last word on what the index proposes.
pub trait Recheck {
    /// Which of these the caller may see and the filters pass.
    fn admit(&mut self, entries: &[Entry]) -> Vec<bool>;

    /// Of an admitted memory.
    fn profile(&mut self, id: Id) -> Profile;

    /// Up to `reach` memories before an admitted one in its session, and after it, nearest first, but no facts.
    /// They are likely to have been written within `micros` of it.
    fn around(&mut self, id: Id, reach: usize, micros: i64) -> [Vec<Id>; 2];
}

#[derive(Clone, Copy)]
pub struct Hit {
    pub score: f32,
    pub similarity: Option<f32>,
    /// What its words and its time earn.
    keyword: f32,
    is_shared: bool,
    entry: Entry,
    place: Place,
}

impl Hit {
    pub fn id(&self) -> Id {
        self.entry.id
    }
}

/// A segment, counted from the oldest shared one to the subject's newest, and an ordinal in it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Place(u32);

/// One segment, as a query sees it.
struct Part {
    segment: Segment,
    first: u32,
    /// The memories that are still to be considered; `None` for all.
    allowed: Option<Bits>,
    keyword: Scores,
}

impl Part {
    /// Allows the memories that are not removed and meet the conditions.
    fn new(store: &mut dyn Store, segment: Segment, first: u32, conditions: &[Condition]) -> Result<Self> {
        let mut allowed = segment.removals.as_ref().map(Bits::complement);
        for condition in conditions {
            let mut meeting = Bits::none(segment.memories());
            for terms in condition.iter().filter(|terms| !terms.is_empty()) {
                segment.postings(store, terms, |_, run| {
                    run.iter().for_each(|one| meeting.insert(one.ordinal()))
                })?;
            }
            if let Some(so_far) = &allowed {
                meeting.keep(so_far);
            }
            allowed = Some(meeting);
        }
        Ok(Self { segment, first, allowed, keyword: Scores::default() })
    }

    fn place(&self, ordinal: usize) -> Place {
        Place(self.first + ordinal as u32)
    }

    fn allows(&self, ordinal: usize) -> bool {
        self.allowed.as_ref().is_none_or(|allowed| allowed.contains(ordinal))
    }

    fn count_allowed(&self, range: Range<usize>) -> usize {
        self.allowed.as_ref().map_or(range.len(), |allowed| allowed.count(range))
    }
}

/// The index of the part that holds a place, and the ordinal in it.
fn locate(parts: &[Part], place: Place) -> (usize, usize) {
    let part = parts.partition_point(|part| part.first <= place.0) - 1;
    (part, (place.0 - parts[part].first) as usize)
}

/// Best first. Fewer than k only if no more match.
pub fn top(
    store: &mut dyn Store,
    rows: &mut dyn Recheck,
    segments: Vec<Segment>,
    query: &Query,
) -> Result<Vec<Hit>> {
    let mut parts = parts(store, segments, query.conditions)?;
    let matches = bm25::score(store, &mut parts, query)?;
    let fusion = Fusion::new(store, &parts, query, matches.scale())?;
    if query.words.is_none() {
        let mut pool = Pool::new(parts, &fusion, rows, query.k);
        pool.fill(store, query.k)?;
        pool.hits.sort_unstable_by(|a, b| b.score.total_cmp(&a.score).then(b.id().cmp(&a.id())));
        pool.hits.truncate(query.k);
        return Ok(pool.hits);
    }

    let size = query.k.max(USUAL_K) + if fusion.is_hybrid() { SPARE_FOR_HYBRID } else { SPARE_FOR_KEYWORD };
    let mut pool = Pool::new(parts, &fusion, rows, size);
    let mut doublings = 0;
    loop {
        let has_more = pool.fill(store, size << doublings)?;
        let chosen = choose(store, &mut pool, &matches, query.k)?;
        if !(chosen.has_waste && has_more) || doublings == MOST_DOUBLINGS {
            return Ok(chosen.hits);
        }
        doublings += 1;
    }
}

/// The best k of a pool, and of the memories that belong beside them.
fn choose(store: &mut dyn Store, pool: &mut Pool, matches: &Matches, k: usize) -> Result<Chosen> {
    let (fusion, keeps_own_places) = (pool.fusion, pool.is_mostly_shared());
    if keeps_own_places {
        pool.fill_own(store, order::own_places(k.max(USUAL_K)))?;
    }
    let mut embeddings = fusion.is_hybrid().then(|| Embeddings::new(&fusion.mean));
    let surroundings =
        embeddings.as_mut().map(|embeddings| context::gather(store, pool, embeddings)).transpose()?;
    pool.include(store, pool.profiles.iter().filter_map(Profile::newer_fact).collect())?;

    let gains = match surroundings {
        Some(surroundings) => context::gains(store, pool, matches, &surroundings)?,
        None => vec![0.0; pool.hits.len()],
    };
    let candidates =
        (0..gains.len()).map(|at| Candidate::new(pool.hits[at], &pool.profiles[at], gains[at])).collect();
    Ok(Order { store, embeddings: embeddings.as_mut(), keeps_own_places }.choose(candidates, k))
}

fn parts(store: &mut dyn Store, mut segments: Vec<Segment>, conditions: &[Condition]) -> Result<Vec<Part>> {
    segments.sort_by_key(|segment| (!segment.shared, segment.head.newest));
    let mut parts = Vec::with_capacity(segments.len());
    let mut first = 0;
    for segment in segments {
        let memories = segment.memories() as u32;
        parts.push(Part::new(store, segment, first, conditions)?);
        first += memories;
    }
    Ok(parts)
}
