//! The last step of keyword and hybrid recall: what a reader wants of a list, beyond each memory's own score.
//!
//! Where a rule moves a memory up, the scores stay in their places, so they still fall from first to last.

use super::embeddings::Embeddings;
use super::profile::{Profile, Role};
use super::{Hit, USUAL_K};
use crate::Id;
use crate::segment::Store;
use std::collections::VecDeque;

/// What a bare question or an outdated turn keeps of its lead over the floor.
const DISCOUNTED: f32 = 0.6;
/// Hybrid scores have no zero. This far below the worst candidate stands for one.
const HYBRID_FLOOR_MARGIN: f32 = 0.5;

/// The most that a memory loses of its lead for repeating one that was chosen.
const REPEAT_LOSS: f32 = 0.6;
/// Between these resemblances it comes to count as a repeat, whatever it adds.
const SAME: (f32, f32) = (0.85, 0.97);
/// Between these, if it adds few words. Turns on one topic resemble each other too, but each has words of its own.
const ALIKE: (f32, f32) = (0.45, 0.85);
const FEW_NEW_WORDS: (f32, f32) = (2.0, 5.0);
/// Or between these, if each has a word that the other lacks: the embeddings of two allergies are alike too.
const ALIKE_IF_BOTH_ADD: (f32, f32) = (0.62, 0.95);
/// Only repeats of the first few are looked for, which bounds the work for a large k.
const MOST_COMPARED: usize = 16;

/// Two memories match about equally if their scores differ by no more than a share. It is larger if both their words
/// and their embeddings are alike, as those of two versions of one statement are.
const EQUAL_IF_UNLIKE: f32 = 0.002;
const EQUAL_IF_ALIKE: f32 = 0.15;
const VERSIONS: (f32, f32) = (0.28, 0.48);

/// Beside a large shared audience, the subject's own memories keep one place in so many.
const OWN_EVERY: usize = 3;

pub struct Candidate<'a> {
    hit: Hit,
    profile: &'a Profile,
    /// The part of its score that comes from its surroundings and its wording.
    gain: f32,
    /// With how many of those chosen it has been compared.
    compared: usize,
}

impl<'a> Candidate<'a> {
    pub fn new(hit: Hit, profile: &'a Profile, gain: f32) -> Self {
        Self { hit: Hit { score: hit.score + gain, ..hit }, profile, gain, compared: 0 }
    }

    fn is_discounted(&self) -> bool {
        self.profile.wording.is_bare_question() || matches!(self.profile.role, Role::OutdatedTurn { .. })
    }

    fn is_twin_of(&self, other: &Self) -> bool {
        self.profile.turns().contains(&other.hit.id()) || other.profile.turns().contains(&self.hit.id())
    }
}

pub struct Chosen {
    pub hits: Vec<Hit>,
    /// Some have lost so much that memories which were no candidates might be better.
    pub has_waste: bool,
}

/// How many of the best `k` the subject's own memories may claim.
pub fn own_places(k: usize) -> usize {
    k / OWN_EVERY
}

pub struct Order<'a, 'b> {
    pub store: &'a mut dyn Store,
    /// `None` in keyword recall.
    pub embeddings: Option<&'a mut Embeddings<'b>>,
    pub keeps_own_places: bool,
}

/// What counts as no match at all.
#[derive(Clone, Copy)]
struct Floor {
    score: f32,
    cosine: f32,
}

impl Order<'_, '_> {
    pub fn choose(&mut self, mut candidates: Vec<Candidate>, k: usize) -> Chosen {
        let worst = candidates.iter().map(|one| one.hit.score).fold(f32::MAX, f32::min);
        let floor = self.floor(&candidates, worst);
        for candidate in candidates.iter_mut().filter(|one| one.is_discounted()) {
            candidate.hit.score = floor.scale(candidate.hit.score, DISCOUNTED);
        }
        candidates.sort_unstable_by(|a, b| {
            let time = |one: &Candidate| (one.profile.occurred_at, one.hit.id());
            b.hit.score.total_cmp(&a.hit.score).then_with(|| time(b).cmp(&time(a)))
        });
        // Only among those that would be shown anyway, so that being older costs no memory its place.
        let shown = k.max(USUAL_K).min(candidates.len());
        let lenient = if candidates.len() < USUAL_K { floor.lowered() } else { floor };
        self.later_first(&mut candidates[..shown], lenient);
        answer_first(&mut candidates, lenient);
        let (mut ordered, distinct) = self.without_repeats(candidates.into(), k, floor);
        let has_waste = distinct < k || ordered.iter().take(k).any(|one| one.hit.score < worst);
        if self.keeps_own_places {
            keep_own_places(&mut ordered, k);
        }
        Chosen { hits: ordered.iter().take(k).map(|one| one.hit).collect(), has_waste }
    }

    fn floor(&self, candidates: &[Candidate], worst: f32) -> Floor {
        let Some(embeddings) = &self.embeddings else { return Floor { score: 0.0, cosine: 0.0 } };
        // In a small audience on one topic, the usual cosine is itself that of lookalikes.
        let cosines = candidates.iter().filter_map(|one| one.hit.similarity);
        Floor {
            score: worst - HYBRID_FLOOR_MARGIN,
            cosine: cosines.fold(embeddings.usual_cosine, f32::min).max(0.0),
        }
    }

    /// Of memories that match about equally, the later is likelier to be true still.
    fn later_first(&mut self, candidates: &mut [Candidate], floor: Floor) {
        for first in 0..candidates.len() {
            let mut latest = first;
            for other in first + 1..candidates.len().min(first + MOST_COMPARED) {
                if candidates[other].profile.occurred_at > candidates[latest].profile.occurred_at
                    && self.matches_about_as_well(&candidates[other], &candidates[first], floor)
                {
                    latest = other;
                }
            }
            if latest > first {
                promote(&mut candidates[first..=latest]);
            }
        }
    }

    fn matches_about_as_well(&mut self, worse: &Candidate, better: &Candidate, floor: Floor) -> bool {
        let cosine_gap = match (better.hit.similarity, worse.hit.similarity) {
            (Some(better), Some(worse)) => floor.share_of(better) - floor.share_of(worse),
            (None, None) => 0.0,
            _ => return false,
        };
        // Gains differ by more than keyword scores and cosines do.
        let is_within = |resemblance: f32| {
            let share = EQUAL_IF_UNLIKE + (EQUAL_IF_ALIKE - EQUAL_IF_UNLIKE) * ramp(resemblance, VERSIONS);
            worse.hit.keyword >= better.hit.keyword * (1.0 - share)
                && cosine_gap <= share
                && better.gain - worse.gain <= 2.0 * share
        };
        // The cheap tests come first.
        is_within(1.0)
            && (better.is_discounted() || !worse.is_discounted())
            && is_within(worse.profile.wording.overlap(&better.profile.wording))
            && self.cosine(&worse.hit, &better.hit).is_none_or(|cosine| is_within(floor.share_of(cosine)))
    }

    /// Picks the best `k` one by one, each with what is left of its score after those before it. Gives them, then
    /// the others; and how many it could pick before it had only the twins of chosen facts and turns left.
    fn without_repeats<'c>(
        &mut self,
        mut waiting: VecDeque<Candidate<'c>>,
        k: usize,
        floor: Floor,
    ) -> (Vec<Candidate<'c>>, usize) {
        let has_facts = waiting.iter().any(|one| !one.profile.turns().is_empty());
        let (mut chosen, mut twins) = (Vec::<Candidate>::with_capacity(waiting.len()), VecDeque::new());
        while chosen.len() < k
            && let Some(mut next) = waiting.pop_front()
        {
            if has_facts && chosen.iter().any(|one| one.is_twin_of(&next)) {
                twins.push_back(next);
                continue;
            }
            self.discount_repeat(&mut next, &chosen[..chosen.len().min(MOST_COMPARED)], floor);
            let better = waiting.partition_point(|one| one.hit.score > next.hit.score);
            if better > 0 {
                waiting.insert(better, next);
                continue;
            }
            if let Some(id) = next.profile.newer_fact()
                && let Some(fact) = remove(&mut waiting, id).or_else(|| remove(&mut twins, id))
            {
                twins.extend(put_newer_fact(&mut chosen, fact, next.hit.score));
            }
            chosen.push(next);
        }
        let (distinct, mut last) = (chosen.len(), chosen.last().map_or(0.0, |last| last.hit.score));
        for mut one in waiting.into_iter().chain(twins) {
            last = last.min(one.hit.score);
            one.hit.score = last;
            chosen.push(one);
        }
        (chosen, distinct)
    }

    /// Another name or number, or a "not", makes a memory news, however alike the two are otherwise.
    fn discount_repeat(&mut self, next: &mut Candidate, chosen: &[Candidate], floor: Floor) {
        let wording = &next.profile.wording;
        for earlier in chosen.iter().skip(next.compared) {
            // An answer does not repeat its question.
            let other = &earlier.profile.wording;
            if wording.differs_from(other) || wording.is_bare_question() != other.is_bare_question() {
                continue;
            }
            let (overlap, adds_little) =
                (wording.overlap(other), 1.0 - ramp(wording.new_words(other), FEW_NEW_WORDS));
            // Long memories with hardly a word in common are not worth reading embeddings for.
            let cosine =
                (adds_little > 0.0 || overlap > VERSIONS.0).then(|| self.cosine(&next.hit, &earlier.hit));
            let cosine = cosine.flatten();
            let resemblance = cosine.map_or(overlap, |cosine| floor.share_of(cosine).max(overlap));
            let both_add = wording.new_words(other).min(other.new_words(wording)) > 0.5;
            let alike =
                ramp(resemblance, if both_add && cosine.is_some() { ALIKE_IF_BOTH_ADD } else { ALIKE });
            let repeats = ramp(resemblance, SAME).max(adds_little * alike);
            if repeats > 0.0 {
                next.hit.score = floor.scale(next.hit.score, 1.0 - REPEAT_LOSS * repeats);
            }
        }
        next.compared = chosen.len();
    }

    fn cosine(&mut self, a: &Hit, b: &Hit) -> Option<f32> {
        let embeddings =
            self.embeddings.as_mut().filter(|_| a.similarity.is_some() && b.similarity.is_some())?;
        embeddings.cosine(a.id(), b.id()).or_else(|| {
            embeddings.read(self.store, vec![a.entry, b.entry]);
            embeddings.cosine(a.id(), b.id())
        })
    }
}

impl Floor {
    /// Among a handful of memories none may be unrelated, and the floor is then too high.
    fn lowered(self) -> Self {
        Self { cosine: (1.0 - 2.0 * (1.0 - self.cosine)).max(0.0), ..self }
    }

    fn scale(self, score: f32, share: f32) -> f32 {
        self.score + (score - self.score) * share
    }

    /// From 0 at the floor to 1 for the same direction, so alike for every embedding model.
    fn share_of(self, cosine: f32) -> f32 {
        ramp(cosine, (self.cosine, 1.0))
    }
}

fn ramp(value: f32, (low, high): (f32, f32)) -> f32 {
    ((value - low) / (high - low).max(f32::EPSILON)).clamp(0.0, 1.0)
}

fn remove<'c>(candidates: &mut VecDeque<Candidate<'c>>, id: Id) -> Option<Candidate<'c>> {
    candidates.remove(candidates.iter().position(|one| one.hit.id() == id)?)
}

/// Puts a fact ahead of the turn that it outdated: last, or in the place of its own turn, which it gives back.
fn put_newer_fact<'c>(
    chosen: &mut Vec<Candidate<'c>>,
    mut fact: Candidate<'c>,
    score: f32,
) -> Option<Candidate<'c>> {
    let Some(turn) = chosen.iter_mut().find(|one| one.is_twin_of(&fact)) else {
        fact.hit.score = score;
        chosen.push(fact);
        return None;
    };
    fact.hit.score = turn.hit.score;
    Some(std::mem::replace(turn, fact))
}

/// Moves the last to the front, and leaves the scores where they are.
fn promote(candidates: &mut [Candidate]) {
    let scores: Vec<f32> = candidates.iter().map(|one| one.hit.score).collect();
    candidates.rotate_right(1);
    candidates.iter_mut().zip(scores).for_each(|(one, score)| one.hit.score = score);
}

/// A stored question matches the same question better than its answer can.
fn answer_first(candidates: &mut [Candidate], floor: Floor) {
    /// An answer has a word of the query, or this share of the question's cosine.
    const RELATED: f32 = 0.2;
    let best_statement = candidates.iter().position(|one| !one.profile.wording.is_bare_question());
    let Some(at) = best_statement.filter(|at| *at > 0) else { return };
    let (question, answer) = (candidates[0].hit, candidates[at].hit);
    let cosines = question.similarity.zip(answer.similarity);
    if answer.keyword > 0.0 || cosines.is_some_and(|(q, a)| floor.share_of(a) >= RELATED * floor.share_of(q))
    {
        promote(&mut candidates[..=at]);
    }
}

/// Among thousands of shared memories, some match better by chance than the few that are about this subject.
fn keep_own_places(ordered: &mut [Candidate], k: usize) {
    let mut own = 0;
    for at in 0..k.min(ordered.len()) {
        if own < own_places(at + 1)
            && let Some(offset) = ordered[at..].iter().position(|one| !one.hit.is_shared)
        {
            promote(&mut ordered[at..=at + offset]);
        }
        own += usize::from(!ordered[at].hit.is_shared);
    }
}
