//! Hybrid recall's second look. A short turn of a conversation often leans on those around it, and most turns
//! hold nothing worth recalling. So the best memories are scored again, by their surroundings and their wording.
//!
//! `bench/ranking/tune.py` fits the weights. Only memories that the caller may see give or take anything.

use super::bm25::Matches;
use super::embeddings::Embeddings;
use super::pool::Pool;
use super::profile::{Profile, Role};
use super::{Hit, locate};
use crate::Id;
use crate::segment::{Entry, Result, Store};
use foldhash::HashMap;

/// The best few turns bring in their neighbours, so many on either side.
const LEADERS: usize = 3;
const REACH: usize = 2;

/// Of the query's words that a turn lacks and those just before it have.
const PRECEDING: f32 = 0.5;
/// Of the query's words that its session has, anywhere among the candidates.
const SESSION: f32 = 0.4;
/// Of its gap to a leader beside it.
const NEIGHBOUR: f32 = 0.3;
const PERSONAL: f32 = 0.4;
const DETAIL: f32 = 0.2;
const ASKED: f32 = -0.55;
/// Of the logarithm of its length: a longer memory has more of all these by chance.
const LENGTH: f32 = -0.08;

/// Longer memories stand by themselves, so all but the last fade in an audience whose average is above so many words.
const SHORT_WORDS: f32 = 15.0;
/// Neighbours' centred cosine at which surroundings begin to count, and count in full. Unrelated facts that share
/// a session have 0, and conversations about 0.2.
const UNRELATED: f32 = 0.05;
const RELATED: f32 = 0.2;

/// A leader and its neighbours, in the order that they were written.
pub struct Passage {
    ids: Vec<Id>,
    leader: usize,
}

pub struct Surroundings {
    passages: Vec<Passage>,
    /// From 0 to 1: how far neighbours here are about the same thing at all.
    relatedness: f32,
}

/// Adds the leaders' neighbours to the pool.
pub fn gather(store: &mut dyn Store, pool: &mut Pool, embeddings: &mut Embeddings) -> Result<Surroundings> {
    let turns = pool
        .hits
        .iter()
        .zip(&pool.profiles)
        .filter(|(_, profile)| !matches!(profile.role, Role::Fact { .. }));
    let mut passages = Vec::with_capacity(LEADERS);
    for (hit, _) in turns.take(LEADERS).filter(|(_, profile)| profile.session.is_some()) {
        let head = pool.parts[locate(&pool.parts, hit.place).0].segment.head;
        let usual_gap = head.newest.saturating_sub(head.oldest) / i64::from(head.memories);
        let [before, after] = pool.rows.around(hit.id(), REACH, usual_gap.saturating_mul(2 * REACH as i64));
        let leader = before.len();
        passages
            .push(Passage { ids: before.into_iter().rev().chain([hit.id()]).chain(after).collect(), leader });
    }

    let mut pairs: Vec<&[Id]> = passages.iter().flat_map(Passage::leading_pairs).collect();
    pairs.sort_unstable();
    pairs.dedup();
    let entry =
        |id: &Id| pool.hits.iter().find(|hit| hit.id() == *id).map_or(Entry::from(*id), |hit| hit.entry);
    embeddings.read(store, pairs.iter().copied().flatten().map(entry).collect());
    let cosines: Vec<f32> =
        pairs.iter().filter_map(|pair| embeddings.centred_cosine(pair[0], pair[1])).collect();
    let mean = cosines.iter().sum::<f32>() / cosines.len().max(1) as f32;
    let relatedness = ((mean - UNRELATED) / (RELATED - UNRELATED)).clamp(0.0, 1.0);
    if relatedness > 0.0 {
        pool.include(store, passages.iter().flat_map(|passage| passage.ids.iter().copied()).collect())?;
    }
    Ok(Surroundings { passages, relatedness })
}

impl Passage {
    /// The leader with the memory before it, and with the one after.
    fn leading_pairs(&self) -> impl Iterator<Item = &[Id]> {
        self.ids[self.leader.saturating_sub(1)..].windows(2).take(1 + self.leader.min(1))
    }
}

/// What each of the pool's hits gains, or loses.
pub fn gains(
    store: &mut dyn Store,
    pool: &Pool,
    matches: &Matches,
    surroundings: &Surroundings,
) -> Result<Vec<f32>> {
    let (profiles, mut gains) = (&pool.profiles, vec![0.0; pool.hits.len()]);
    if surroundings.relatedness > 0.0 {
        let by_word = matches.by_word(store, &pool.parts, &pool.hits)?;
        from_neighbours(&pool.hits, profiles, &by_word, &surroundings.passages, &mut gains);
        from_sessions(profiles, &by_word, &mut gains);
    }
    let shortness = (SHORT_WORDS / matches.average_words).min(1.0);
    for (gain, profile) in gains.iter_mut().zip(profiles) {
        *gain = shortness * (surroundings.relatedness * *gain + from_wording(profile))
            + LENGTH * profile.wording.log_length();
    }
    Ok(gains)
}

fn from_wording(Profile { wording, role, .. }: &Profile) -> f32 {
    // A note was picked to be remembered, so it needs no "I" to show that it is more than small talk.
    let is_personal = wording.is_personal || matches!(role, Role::Note);
    PERSONAL * f32::from(is_personal) + DETAIL * wording.details() + ASKED * wording.asked
}

fn from_neighbours(
    hits: &[Hit],
    profiles: &[Profile],
    by_word: &[Vec<f32>],
    passages: &[Passage],
    gains: &mut [f32],
) {
    // A rare code lifts its memory far above all others, and says nothing of those beside it.
    const WIDEST_GAP: f32 = 2.0;
    let place: HashMap<Id, usize> = hits.iter().map(Hit::id).zip(0..).collect();
    for passage in passages {
        let places: Vec<Option<usize>> = passage.ids.iter().map(|id| place.get(id).copied()).collect();
        let Some(leader) = places[passage.leader] else { continue };
        for (step, at) in places.iter().enumerate().filter_map(|(step, at)| Some((step, (*at)?))) {
            let before = &places[step.saturating_sub(REACH)..step];
            let lacked = |earned: &Vec<f32>| {
                before.iter().flatten().map(|other| earned[*other] - earned[at]).fold(0.0, f32::max)
            };
            let gap = (hits[leader].score - hits[at].score).clamp(0.0, WIDEST_GAP);
            gains[at] = gains[at].max(PRECEDING * by_word.iter().map(lacked).sum::<f32>() + NEIGHBOUR * gap);
        }
    }
    // A fact stands where its turns do.
    for (at, profile) in profiles.iter().enumerate() {
        let of_turns = profile.turns().iter().filter_map(|turn| place.get(turn)).map(|turn| gains[*turn]);
        gains[at] = of_turns.fold(gains[at], f32::max);
    }
}

fn from_sessions(profiles: &[Profile], by_word: &[Vec<f32>], gains: &mut [f32]) {
    let mut order: Vec<usize> = (0..profiles.len()).collect();
    order.sort_unstable_by_key(|at| profiles[*at].session);
    // A memory without a session is one by itself.
    let together =
        |a: &usize, b: &usize| profiles[*a].session.is_some() && profiles[*a].session == profiles[*b].session;
    for session in order.chunk_by(together) {
        let best = |earned: &Vec<f32>| session.iter().map(|at| earned[*at]).fold(0.0, f32::max);
        let covered: f32 = by_word.iter().map(best).sum();
        session.iter().for_each(|at| gains[*at] += SESSION * covered);
    }
}
