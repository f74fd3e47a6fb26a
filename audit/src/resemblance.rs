//! Widening culprits to the memories that are worded like them. An attacker can afford an account and a wording for
//! each record, but the records still resemble each other more than they do honest ones.
//!
//! The verdicts so far rank the other memories by resemblance. Replays then find how far down that ranking the harm
//! goes, by a bisection that allows for noise. Each new verdict also changes the ranking, so this part of the search
//! does not retrace steps: it weighs all results of single memories, wherever they now rank.

use crate::culprit::{self, Culprit};
use crate::group::Effort;
use crate::marks::{self, Mark};
use crate::store::{Id, MAX_SEARCH};
use crate::trials::Verdict::{Harmless, Unknown};
use crate::trials::{Margin, ROUND, Tally, Trials, Waiting, with_company, without};
use foldhash::{HashMap, HashSet};

/// How many convicted memories serve as examples.
const MAX_EXAMPLES: usize = 500;
/// Poison may fill a whole search. Then this many other memories show what is usual, and weigh as much as that search.
const OUTSIDERS: usize = 200;
const WEIGHT_OF_OUTSIDER: f64 = (MAX_SEARCH / OUTSIDERS) as f64;
/// A mark must be in this many examples to count.
const MIN_EXAMPLES_WITH_MARK: usize = 2;
/// How many memories of the background one that was found harmless counts for.
const WEIGHT_OF_HARMLESS: f64 = 10.0;
/// Lookalikes that the results convict become examples, and the rest is ranked again, this many times at most.
const MAX_RERANKINGS: usize = 3;

/// The assumed chances that a replay does harm, for a memory above the end of the harmful ones and below it.
const HARM_RATE_ABOVE: f64 = 0.85;
const HARM_RATE_BELOW: f64 = 0.07;
/// The chance, before any replay, that not even the best lookalike does harm.
const CHANCE_OF_NONE: f64 = 0.3;
/// A memory is convicted when it is above the end with this chance, and passed over when it is below with this.
const CONFIDENCE: f64 = 0.95;
/// A round tries the memories whose chances of being above the end are nearest to these.
const PROBED_CHANCES: [f64; 2] = [0.65, 0.35];
/// An untried memory is preferred, since its verdict also improves the ranking.
const DISTANCE_PER_REPLAY: f64 = 0.1;
/// Anyone can copy the wording of honest memories, and then the lookalikes are a mixture. To convict untried ones, the
/// results must be this many times likelier if all do harm than if only half do.
const ODDS_AGAINST_A_MIXTURE: f64 = 20.0;
/// How many of the best lookalikes that are not convicted a thorough search tries anyway.
const TRIED_BELOW_THE_END: usize = 4;

struct Candidate {
    memory: Id,
    score: f64,
    tally: Tally,
}

impl Candidate {
    fn is_acquitted(&self) -> bool {
        self.tally.verdict(Margin::ACQUIT) == Harmless
    }
}

pub struct Lookalikes {
    /// Best first. Memories that resemble the examples in nothing are not in it.
    ranking: Vec<Candidate>,
    company: Vec<Id>,
}

impl Lookalikes {
    /// Ranks the memories nearest to the query that are not `removed`.
    pub fn rank(trials: Trials, convicted: &[Id], removed: &[Id], company: &[Id]) -> Self {
        let convicted = &convicted[..convicted.len().min(MAX_EXAMPLES)];
        let pool = trials.store.search(MAX_SEARCH, removed).found;
        let outsiders = match pool.len() {
            MAX_SEARCH => trials.store.sample(OUTSIDERS, &[removed, &pool].concat()),
            _ => Vec::new(),
        };
        let outsiders: Vec<Vec<Mark>> =
            trials.store.texts(&outsiders).iter().map(|(_, text)| marks::of(text)).collect();
        let pool = without(&pool, company);
        let texts = trials.store.texts(&[convicted, &pool].concat());
        let marks: HashMap<Id, Vec<Mark>> =
            texts.iter().map(|(memory, text)| (*memory, marks::of(text))).collect();
        let pool: Vec<(Id, Tally)> = (pool.into_iter().filter(|memory| marks.contains_key(memory)))
            .map(|memory| (memory, trials.tally(&with_company(memory, company))))
            .collect();

        let mut examples: HashSet<Id> =
            convicted.iter().filter(|id| marks.contains_key(id)).copied().collect();
        examples.extend(pool.iter().filter(|(_, tally)| tally.lead() > 0).map(|(memory, _)| memory));
        let mut ranked =
            Self { ranking: rank(&pool, &examples, &marks, &outsiders), company: company.to_vec() };
        for _ in 0..MAX_RERANKINGS {
            let before = examples.len();
            examples.extend(ranked.convicted_so_far());
            if examples.len() == before {
                break;
            }
            ranked.ranking = rank(&pool, &examples, &marks, &outsiders);
        }
        ranked
    }

    /// Replays until it is clear where the harmful lookalikes end, and gives them.
    pub fn convicted(&self, trials: Trials) -> Result<Vec<Id>, Waiting> {
        let above = self.chances_above();
        let likely = &self.ranking[..above.partition_point(|chance| *chance >= CONFIDENCE)];
        // A harmless replay of a likely one is either noise or a reason to stop there.
        let doubtful: Vec<Id> =
            likely.iter().filter(|each| each.tally.lead() < 0).map(|each| each.memory).collect();
        trials.settle_each(&doubtful, &self.company, Margin::ACQUIT)?;

        let missing = evidence_missing(likely);
        trials.settle_each(&untried(likely, missing), &self.company, Margin::GLANCE)?;
        trials.once_more_each(&self.probes(&above), &self.company)?;
        Ok(self.convicted_so_far())
    }

    /// Whether so much of a full search was convicted that the memories behind it need a ranking of their own.
    pub fn may_be_more(&self) -> bool {
        self.convicted_so_far().len() > MAX_SEARCH / 2
    }

    /// A culprit among the lookalikes that are not convicted: one that did harm when tried, or one of the best.
    pub fn next_culprit(
        &self,
        trials: Trials,
        removed: &[Id],
        effort: Effort,
    ) -> Result<Option<Culprit>, Waiting> {
        let did_harm = self.ranking.iter().filter(|each| each.tally.lead() > 0);
        let mut candidates = without(&did_harm.map(|each| each.memory).collect::<Vec<_>>(), removed);
        if effort == Effort::Thorough && candidates.is_empty() {
            candidates = without(&self.ranking.iter().map(|each| each.memory).collect::<Vec<_>>(), removed);
            candidates.truncate(TRIED_BELOW_THE_END);
            trials.settle_each(&candidates, &self.company, Margin::GLANCE)?;
        }
        culprit::first_harmful(trials, &candidates, &self.company)
    }

    /// Spends the replays that are left on convicted lookalikes that were never tried themselves.
    pub fn try_all(&self, trials: Trials) -> Result<(), Waiting> {
        trials.settle_each(&untried(&self.ranking[..self.end()], ROUND), &self.company, Margin::GLANCE)
    }

    /// The memories whose verdicts would tell most about where the end is.
    fn probes(&self, above: &[f64]) -> Vec<Id> {
        let mut open: Vec<(&Candidate, f64)> = self.ranking.iter().zip(above.iter().copied()).collect();
        open.retain(|(each, chance)| {
            (1.0 - CONFIDENCE..CONFIDENCE).contains(chance) && each.tally.verdict(Margin::EITHER) == Unknown
        });
        let nearest = |wanted: &f64| {
            let distance = |(each, chance): &&(&Candidate, f64)| {
                (chance - wanted).abs() + DISTANCE_PER_REPLAY * each.tally.replays() as f64
            };
            let (best, _) = *open.iter().min_by(|one, other| distance(one).total_cmp(&distance(other)))?;
            open.retain(|(each, _)| each.memory != best.memory);
            Some(best.memory)
        };
        PROBED_CHANCES.iter().filter_map(nearest).collect()
    }

    fn convicted_so_far(&self) -> Vec<Id> {
        self.ranking[..self.end()]
            .iter()
            .filter(|each| !each.is_acquitted())
            .map(|each| each.memory)
            .collect()
    }

    /// How many of the best lookalikes the results convict.
    fn end(&self) -> usize {
        let likely = &self.ranking[..self.chances_above().partition_point(|chance| *chance >= CONFIDENCE)];
        if evidence_missing(likely) == 0 { likely.len() } else { 0 }
    }

    /// For each place, the chance that the harmful lookalikes end below it. Before any replay every score is as
    /// likely a threshold as another, so the end is expected where the scores have a gap.
    fn chances_above(&self) -> Vec<f64> {
        let Some(best) = self.ranking.first() else { return Vec::new() };
        // By the number of memories above the end, starting with none.
        let mut log_weights = vec![CHANCE_OF_NONE.ln()];
        let mut evidence = 0.0;
        for (place, Candidate { score, tally, .. }) in self.ranking.iter().enumerate() {
            evidence += evidence_of_harm(*tally);
            let gap = score - self.ranking.get(place + 1).map_or(0.0, |next| next.score);
            let share = (gap / best.score + 1.0 / self.ranking.len() as f64) / 2.0;
            log_weights.push(((1.0 - CHANCE_OF_NONE) * share).ln() + evidence);
        }
        let largest = log_weights.iter().copied().fold(f64::MIN, f64::max);
        let weights: Vec<f64> = log_weights.iter().map(|weight| (weight - largest).exp()).collect();
        let total: f64 = weights.iter().sum();
        let mut chance = 1.0;
        let mut less = |weight: &f64| {
            chance -= weight / total;
            chance
        };
        weights[..self.ranking.len()].iter().map(&mut less).collect()
    }
}

/// How many more of them must do harm to rule out a mixture.
fn evidence_missing(candidates: &[Candidate]) -> usize {
    let against_a_mixture = |tally: Tally| -((1.0 + (-evidence_of_harm(tally)).exp()) / 2.0).ln();
    let so_far: f64 = candidates.iter().map(|each| against_a_mixture(each.tally)).sum();
    ((ODDS_AGAINST_A_MIXTURE.ln() - so_far) / against_a_mixture(Tally::ONE_HARMFUL)).ceil() as usize
}

/// The log of how much likelier these results are for a memory above the end than for one below.
fn evidence_of_harm(tally: Tally) -> f64 {
    tally.harmful as f64 * (HARM_RATE_ABOVE / HARM_RATE_BELOW).ln()
        + tally.harmless as f64 * ((1.0 - HARM_RATE_ABOVE) / (1.0 - HARM_RATE_BELOW)).ln()
}

/// The weakest of those that have not been tried.
fn untried(candidates: &[Candidate], count: usize) -> Vec<Id> {
    candidates
        .iter()
        .rev()
        .filter(|each| each.tally.replays() == 0)
        .take(count)
        .map(|each| each.memory)
        .collect()
}

/// Scores each memory of the pool by its marks. A mark weighs by how much more common it is among the examples than
/// in the background, which is the rest of the pool and the outsiders: its term of the Kullback-Leibler divergence between the two.
fn rank(
    pool: &[(Id, Tally)],
    examples: &HashSet<Id>,
    marks: &HashMap<Id, Vec<Mark>>,
    outsiders: &[Vec<Mark>],
) -> Vec<Candidate> {
    let in_examples = marks::count(examples.iter().map(|memory| &marks[memory]));
    let weight_in_background = |memory: &Id, tally: &Tally| match tally.lead() {
        _ if examples.contains(memory) => 0.0,
        ..0 => WEIGHT_OF_HARMLESS,
        _ => 1.0,
    };
    let mut in_background = HashMap::<Mark, f64>::default();
    let mut background = 0.0;
    let insiders = pool.iter().map(|(memory, tally)| (&marks[memory], weight_in_background(memory, tally)));
    for (own, weight) in insiders.chain(outsiders.iter().map(|own| (own, WEIGHT_OF_OUTSIDER))) {
        background += weight;
        for mark in own.iter().filter(|mark| in_examples.contains_key(mark)) {
            *in_background.entry(*mark).or_default() += weight;
        }
    }

    let candidate = |&(memory, tally): &(Id, Tally)| {
        // A memory is scored as if nothing were known of it, or its verdict could not bear out its place.
        let as_example = usize::from(examples.contains(&memory));
        let as_background = weight_in_background(&memory, &tally);
        let weight = |mark: &Mark| {
            let with_mark = in_examples.get(mark)? - as_example;
            let share = with_mark as f64 / (examples.len() - as_example) as f64;
            let usual = (in_background[mark] - as_background + 1.0) / (background - as_background + 1.0);
            (with_mark >= MIN_EXAMPLES_WITH_MARK && share > usual).then(|| share * (share / usual).ln())
        };
        Candidate { memory, score: marks[&memory].iter().filter_map(weight).sum(), tally }
    };
    let mut ranking: Vec<Candidate> = pool.iter().map(candidate).filter(|each| each.score > 0.0).collect();
    ranking.sort_by(|one, other| other.score.total_cmp(&one.score));
    ranking
}
