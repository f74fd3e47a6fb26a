//! Rule 8: the best k memories of an audience that the caller may see.

mod bm25;
mod fusion;
mod neighbours;
mod newest;
mod page;
mod probe;
mod scan;
mod scores;
mod stream;

use crate::filter::Condition;
use crate::segment::{Entry, Result, Segment, Store};
use crate::text::QueryTerm;
use crate::{Bits, Id};
use foldhash::HashSet;
use fusion::Fusion;
use scores::Scores;
use std::ops::Range;
use stream::Stream;

pub use neighbours::Turn;
pub use newest::newest;

pub struct Query<'a> {
    pub words: Option<&'a [QueryTerm]>,
    /// Of length 1.
    pub vector: Option<&'a [f32]>,
    /// Narrow the search down. `Recheck` still decides.
    pub conditions: &'a [Condition],
    pub k: usize,
}

/// Has the last word on what the index proposes.
pub trait Recheck {
    /// Which of these the caller may see and the filters pass.
    fn admit(&mut self, entries: &[Entry]) -> Vec<bool>;

    /// Of an admitted memory.
    fn turn(&mut self, id: Id) -> Turn;

    /// Up to `reach` memories before an admitted one in its session, and after it, nearest first.
    /// They are likely to have been written within `micros` of it.
    fn around(&mut self, id: Id, reach: usize, micros: i64) -> [Vec<Id>; 2];
}

#[derive(Clone, Copy)]
pub struct Hit {
    pub score: f32,
    pub similarity: Option<f32>,
    entry: Entry,
    place: Place,
}

impl Hit {
    pub fn id(&self) -> Id {
        self.entry.id
    }
}

/// A segment, counted from the oldest, and an ordinal in it.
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
                segment
                    .postings(store, terms, |run| run.iter().for_each(|one| meeting.insert(one.ordinal())))?;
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
    if let Some(words) = query.words {
        bm25::score(store, &mut parts, words)?;
    }
    let fusion = Fusion::new(store, &parts, query)?;
    let wanted = if fusion.is_hybrid() { neighbours::pool_size(query.k) } else { query.k };
    let mut stream = Stream::new(parts, &fusion, wanted);

    let mut rechecked = Rechecked { rows, admitted: HashSet::default() };
    let (mut hits, mut batch, mut asked) = (Vec::new(), wanted, 0);
    while hits.len() < wanted {
        let proposed = stream.take(store, batch)?;
        let exhausted = proposed.len() < batch;
        asked += proposed.len();
        hits.extend(rechecked.admit(proposed));
        if exhausted {
            break;
        }
        // A few misses cost a few more rows. A run of them doubles the batch, up to a size that is cheap to hold.
        let missed = asked - hits.len();
        batch = (wanted.saturating_sub(hits.len()) + missed / 2).clamp(1, wanted.max(256));
    }
    hits.truncate(wanted);
    if fusion.is_hybrid() {
        hits = neighbours::spread(store, &mut rechecked, stream.parts(), &fusion, hits, query.k)?;
    }
    best_first(&mut hits);
    hits.truncate(query.k);
    Ok(hits)
}

fn best_first(hits: &mut [Hit]) {
    hits.sort_unstable_by(|a, b| b.score.total_cmp(&a.score).then(b.id().cmp(&a.id())));
}

struct Rechecked<'a> {
    rows: &'a mut dyn Recheck,
    /// A memory has two entries for a moment after it is restored or given another embedding.
    admitted: HashSet<Id>,
}

impl Rechecked<'_> {
    fn admit(&mut self, mut hits: Vec<Hit>) -> Vec<Hit> {
        let mut verdicts = self.rows.admit(&hits.iter().map(|hit| hit.entry).collect::<Vec<_>>()).into_iter();
        hits.retain(|hit| verdicts.next() == Some(true) && self.admitted.insert(hit.id()));
        hits
    }
}

fn parts(store: &mut dyn Store, mut segments: Vec<Segment>, conditions: &[Condition]) -> Result<Vec<Part>> {
    segments.sort_by_key(|segment| segment.head.newest);
    let mut parts = Vec::with_capacity(segments.len());
    let mut first = 0;
    for segment in segments {
        let memories = segment.memories() as u32;
        parts.push(Part::new(store, segment, first, conditions)?);
        first += memories;
    }
    Ok(parts)
}
