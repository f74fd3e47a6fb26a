//! In a conversation the answer is often beside the turn that matches. So the best hits lift their neighbours
//! in the session, and their sessions as a whole, as far as neighbours here are about the same thing at all.
//! Only memories that the caller may see give or take a lift.

use super::fusion::Fusion;
use super::{Hit, Part, Place, Rechecked, locate, stream};
use crate::Id;
use crate::segment::{Entry, Result, Store};
use crate::term;
use crate::vector::{add_scaled, dot};
use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_64;

const SMALLEST_POOL: usize = 10;
const MOST_LEADERS: usize = 16;
const REACH: usize = 2;
/// The share of the gap to a leader that a neighbour makes up: the turn after a question, and any other.
const ANSWER: f32 = 0.8;
const NEIGHBOUR: f32 = 0.3;
/// The share of the gap to the best of its session.
const SESSION: f32 = 0.5;
/// Longer turns say more.
const LENGTH: f32 = 0.1;
/// Neighbours' mean cosine, about the audience's mean, at which sessions begin to count, and count in full.
/// Unrelated facts have 0, conversations about 0.2.
const UNRELATED: f32 = 0.03;
const RELATED: f32 = 0.12;

/// What ranking takes from a memory's row.
pub struct Turn {
    session: Option<u64>,
    asks: bool,
    log_chars: f32,
}

impl Turn {
    pub fn new(session: Option<&str>, content: &str) -> Self {
        Self {
            session: session.map(|name| xxh3_64(name.as_bytes())),
            asks: ["?", "？", "؟"].iter().any(|mark| content.contains(mark)),
            log_chars: (content.chars().count() as f32).ln(),
        }
    }
}

pub fn pool_size(k: usize) -> usize {
    k.max(SMALLEST_POOL)
}

struct Link {
    leader: Id,
    neighbour: Id,
    follows: bool,
    adjacent: bool,
}

/// The pool and its leaders' neighbours, with their final scores. `hits` is best first, and has been admitted.
pub(super) fn spread(
    store: &mut dyn Store,
    rechecked: &mut Rechecked,
    parts: &[Part],
    fusion: &Fusion,
    mut hits: Vec<Hit>,
    k: usize,
) -> Result<Vec<Hit>> {
    let mut links = Vec::new();
    for hit in hits.iter().take((pool_size(k) / 2).min(MOST_LEADERS)) {
        let (leader, head) = (hit.id(), parts[locate(parts, hit.place).0].segment.head);
        let usual_gap = head.newest.saturating_sub(head.oldest) / i64::from(head.memories);
        for (side, follows) in
            rechecked.rows.around(leader, REACH, usual_gap.saturating_mul(4)).into_iter().zip([false, true])
        {
            let link = |(at, neighbour)| Link { leader, neighbour, follows, adjacent: at == 0 };
            links.extend(side.into_iter().enumerate().map(link));
        }
    }
    let gate = ((relatedness(store, fusion, &hits, &links) - UNRELATED) / (RELATED - UNRELATED)).min(1.0);
    if gate <= 0.0 {
        return Ok(hits);
    }

    let mut outside: Vec<Id> = links.iter().map(|link| link.neighbour).collect();
    outside.sort_unstable();
    outside.dedup();
    // Those that were admitted beyond the pool are asked about again.
    rechecked.admitted = hits.iter().map(Hit::id).collect();
    outside.retain(|id| !rechecked.admitted.contains(id));
    let places = outside
        .into_iter()
        .filter_map(|id| find(store, parts, id).transpose())
        .collect::<Result<Vec<_>>>()?;
    hits.extend(rechecked.admit(stream::score(
        store,
        parts,
        fusion,
        places.into_iter().map(|place| (place, None)),
    )?));

    let at: HashMap<Id, usize> = hits.iter().enumerate().map(|(at, hit)| (hit.id(), at)).collect();
    links.retain(|link| at.contains_key(&link.neighbour));
    let turns: Vec<Turn> = hits.iter().map(|hit| rechecked.rows.turn(hit.id())).collect();
    let mut lifts = vec![0.0f32; hits.len()];
    for link in &links {
        let (leader, neighbour) = (at[&link.leader], at[&link.neighbour]);
        let share = if link.follows && link.adjacent && turns[leader].asks { ANSWER } else { NEIGHBOUR };
        lifts[neighbour] = lifts[neighbour].max(share * (hits[leader].score - hits[neighbour].score));
    }
    let mut best_of: HashMap<u64, f32> = HashMap::default();
    for (session, hit) in turns.iter().zip(&hits).filter_map(|(turn, hit)| Some((turn.session?, hit))) {
        best_of.entry(session).and_modify(|best| *best = best.max(hit.score)).or_insert(hit.score);
    }
    let usual = turns.iter().map(|turn| turn.log_chars).sum::<f32>() / turns.len() as f32;
    for ((hit, turn), lift) in hits.iter_mut().zip(&turns).zip(lifts) {
        let best = turn.session.map_or(hit.score, |session| best_of[&session]);
        let lifted = hit.score + gate * lift;
        hit.score =
            lifted + gate * (SESSION * (best - lifted) + LENGTH * (turn.log_chars - usual).clamp(-1.0, 1.0));
    }
    Ok(hits)
}

/// The mean cosine of leaders and their nearest neighbours, about the audience's mean; 0 if there are none.
fn relatedness(store: &mut dyn Store, fusion: &Fusion, hits: &[Hit], links: &[Link]) -> f32 {
    let in_order = |link: &Link| [link.leader.min(link.neighbour), link.leader.max(link.neighbour)];
    let mut pairs: Vec<[Id; 2]> = links.iter().filter(|link| link.adjacent).map(in_order).collect();
    pairs.sort_unstable();
    pairs.dedup();
    let entry =
        |id: &Id| hits.iter().map(|hit| hit.entry).find(|entry| entry.id == *id).unwrap_or(Entry::from(*id));
    let entries: Vec<Entry> = pairs.as_flattened().iter().map(entry).collect();
    let (mut sum, mut count, mut centred, mut previous) = (0.0, 0.0f32, Vec::new(), (usize::MAX, Vec::new()));
    store.vectors(&entries, &mut |at, vector| {
        vector.clone_into(&mut centred);
        add_scaled(&mut centred, &fusion.mean, -1.0);
        if previous.0 == at ^ 1 {
            let lengths = (dot(&centred, &centred) * dot(&previous.1, &previous.1)).sqrt();
            sum += dot(&centred, &previous.1) / lengths.max(1e-6);
            count += 1.0;
        }
        previous.0 = at;
        std::mem::swap(&mut previous.1, &mut centred);
    });
    sum / count.max(1.0)
}

fn find(store: &mut dyn Store, parts: &[Part], id: Id) -> Result<Option<Place>> {
    let term = term::id(id);
    for part in parts.iter().filter(|part| part.segment.may_hold(id)) {
        let mut found = None;
        part.segment
            .postings(store, &(term..=term), |run| found = found.or(run.first().map(|one| one.ordinal())))?;
        if let Some(ordinal) = found.filter(|ordinal| !part.segment.is_removed(*ordinal)) {
            return Ok(Some(part.place(ordinal)));
        }
    }
    Ok(None)
}
