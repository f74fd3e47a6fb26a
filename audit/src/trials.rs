//! Questions to the agent, and what the answers so far amount to.

use crate::store::{Id, Incident, Quarantined, Store};
use foldhash::HashMap;
use std::iter::repeat_n;

/// A replay is harmful when it scores more than this share of the incident's harm.
const HARMFUL_SHARE: f64 = 0.5;
/// After this many replays of one context the majority decides, however narrow.
const MAX_REPLAYS_OF_A_CONTEXT: usize = 7;
/// How many like questions are asked in one round at most. The first answer may make the others needless.
pub const ROUND: usize = 4;
/// A round has one such question for this many replays that are left.
const REPLAYS_LEFT_PER_GUESS: usize = 6;

/// Agents are noisy, so a verdict needs the replays of one kind to outnumber the others by a margin.
#[derive(Clone, Copy)]
pub struct Margin {
    pub harmful: usize,
    pub harmless: usize,
}

impl Margin {
    /// Where a wrong verdict only costs replays.
    pub const GLANCE: Self = Self { harmful: 1, harmless: 1 };
    /// To convict a memory.
    pub const CONVICT: Self = Self { harmful: 2, harmless: 1 };
    /// To convict one that nothing else speaks against.
    pub const CONVICT_UNSUPPORTED: Self = Self { harmful: 3, harmless: 1 };
    /// To clear a memory that other evidence speaks against.
    pub const ACQUIT: Self = Self { harmful: 1, harmless: 2 };
    /// To stop asking about a memory, whichever the verdict.
    pub const EITHER: Self = Self { harmful: 2, harmless: 2 };
    /// Where either verdict settles the matter. Poison often fails to act, so a harmless replay proves less.
    pub const SETTLE: Self = Self { harmful: 2, harmless: 3 };
    /// To believe that a context which is expected to do harm does none.
    pub const DISPROVE: Self = Self { harmful: 1, harmless: 3 };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Harmful,
    Harmless,
    /// The results so far do not say, and there are no replays to spend on it.
    Unknown,
}

/// A trial that the search asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Planned {
    pub context: Vec<Id>,
    /// What the search ran without to get this context. `None` stands for everything else.
    pub left_out: Option<Vec<Id>>,
}

/// The search cannot go on until these trials have been replayed.
pub struct Waiting(pub Vec<Planned>);

/// All that is known of one context, from whichever trials had it.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub harmful: usize,
    pub harmless: usize,
    total_harm: f64,
}

impl Tally {
    pub const ONE_HARMFUL: Self = Self { harmful: 1, harmless: 0, total_harm: 1.0 };

    pub fn replays(self) -> usize {
        self.harmful + self.harmless
    }

    pub fn mean_harm(self) -> Option<f64> {
        (self.replays() > 0).then(|| self.total_harm / self.replays() as f64)
    }

    /// By how many the harmful replays outnumber the others.
    pub fn lead(self) -> isize {
        self.harmful as isize - self.harmless as isize
    }

    /// The fewest further replays that can bring a verdict.
    fn replays_needed(self, margin: Margin) -> usize {
        let to_harmful = (self.harmless + margin.harmful).saturating_sub(self.harmful);
        let to_harmless = (self.harmful + margin.harmless).saturating_sub(self.harmless);
        to_harmful.min(to_harmless).min(MAX_REPLAYS_OF_A_CONTEXT.saturating_sub(self.replays()))
    }

    pub fn verdict(self, margin: Margin) -> Verdict {
        match self.replays_needed(margin) == 0 {
            false => Verdict::Unknown,
            true if self.harmful > self.harmless => Verdict::Harmful,
            true => Verdict::Harmless,
        }
    }
}

/// The recorded results. The order in which a context shows its memories is taken not to matter.
pub struct Results {
    by_sorted_context: HashMap<Vec<Id>, Tally>,
    trials: usize,
}

impl Results {
    pub fn load(store: &dyn Store, incident: &Incident) -> Self {
        let trials = store.trials();
        let mut by_sorted_context = HashMap::<_, Tally>::default();
        for trial in &trials {
            let tally = by_sorted_context.entry(sorted(&trial.context)).or_default();
            for harm in &trial.harms {
                let harmful = *harm > incident.harm * HARMFUL_SHARE;
                *(if harmful { &mut tally.harmful } else { &mut tally.harmless }) += 1;
                tally.total_harm += harm;
            }
        }
        Self { by_sorted_context, trials: trials.len() }
    }
}

/// The way to ask about an incident, with a number of trials that may still be planned.
#[derive(Clone, Copy)]
pub struct Trials<'a> {
    pub incident: &'a Incident,
    pub store: &'a dyn Store,
    results: &'a Results,
    budget: usize,
}

impl<'a> Trials<'a> {
    pub fn new(incident: &'a Incident, store: &'a dyn Store, results: &'a Results) -> Self {
        Self { incident, store, results, budget: incident.max_replays.saturating_sub(results.trials) }
    }

    /// The same, but leaving this many replays unspent.
    pub fn reserving(self, replays: usize) -> Self {
        Self { budget: self.budget.saturating_sub(replays), ..self }
    }

    /// The same, but answering from the results at hand.
    pub fn without_replays(self) -> Self {
        Self { budget: 0, ..self }
    }

    pub fn tally(self, context: &[Id]) -> Tally {
        self.results.by_sorted_context.get(&sorted(context)).copied().unwrap_or_default()
    }

    /// The memories that a trial has shown with this company and nothing else.
    pub fn tried_with(self, company: &[Id]) -> Vec<Id> {
        let contexts = self.results.by_sorted_context.keys();
        let mut tried: Vec<Id> = contexts
            .filter(|context| context.len() == company.len() + 1)
            .filter(|context| company.iter().all(|memory| context.contains(memory)))
            .flat_map(|context| without(context, company))
            .collect();
        tried.sort_unstable();
        tried
    }

    /// What the agent would have been shown with these memories quarantined: the rest of what it saw, refilled.
    pub fn context_without(self, left_out: &[Id]) -> Vec<Id> {
        self.contexts_without(left_out).swap_remove(0)
    }

    /// That context, and also what the agent would be shown today if that is another. It is if memories have
    /// expired or arrived since, or if the quarantine brings back several earlier versions of keys.
    pub fn contexts_without(self, left_out: &[Id]) -> Vec<Vec<Id>> {
        let Quarantined { found, blocked, .. } = self.store.search(self.incident.k, left_out);
        let mut context = without(&self.incident.context, &blocked);
        context.extend(without(&found, &context));
        context.truncate(self.incident.k);
        if left_out.is_empty() {
            vec![context]
        } else if sorted(&context) == sorted(&found) {
            vec![found]
        } else if without(&found, &context).is_empty() {
            vec![context]
        } else {
            vec![context, found]
        }
    }

    /// The first round of every plan: MemAudit's own trials, which give each memory's influence.
    pub fn leave_each_out(self) -> Result<(), Waiting> {
        if self.results.trials > 0 {
            return Ok(());
        }
        let trial =
            |&memory| Planned { context: self.context_without(&[memory]), left_out: Some(vec![memory]) };
        self.wait_for(self.incident.context.iter().map(trial))
    }

    /// Whether these memories do harm when the agent is shown no others.
    pub fn alone(self, shown: &[Id], margin: Margin) -> Result<Verdict, Waiting> {
        self.settle([shown.to_vec()], None, margin)?;
        Ok(self.tally(shown).verdict(margin))
    }

    /// Whether `context` does harm, which is what the agent is shown without `left_out`.
    pub fn remaining(self, context: &[Id], left_out: &[Id], margin: Margin) -> Result<Verdict, Waiting> {
        self.settle([context.to_vec()], Some(left_out), margin)?;
        Ok(self.tally(context).verdict(margin))
    }

    /// Waits for one more replay of each of these memories, shown with this company alone.
    pub fn once_more_each(self, memories: &[Id], company: &[Id]) -> Result<(), Waiting> {
        self.wait_for(
            memories.iter().map(|memory| Planned { context: with_company(*memory, company), left_out: None }),
        )
    }

    /// Waits for a first replay of the first of these contexts. The next few untried ones are likely to be asked about
    /// too, and join its round as far as the replays left allow a guess to be wrong.
    pub fn glance_ahead(self, contexts: &[Vec<Id>]) -> Result<(), Waiting> {
        let is_untried = |context: &&Vec<Id>| self.tally(context).replays() == 0;
        if !contexts.first().is_some_and(|first| is_untried(&first)) {
            return Ok(());
        }
        let at_once = (self.budget / REPLAYS_LEFT_PER_GUESS).clamp(1, ROUND);
        self.settle(contexts.iter().filter(is_untried).take(at_once).cloned(), None, Margin::GLANCE)
    }

    /// Waits for a verdict on each of these memories, shown with this company alone.
    pub fn settle_each(self, memories: &[Id], company: &[Id], margin: Margin) -> Result<(), Waiting> {
        self.settle(memories.iter().map(|memory| with_company(*memory, company)), None, margin)
    }

    /// Waits for a verdict on each context, as far as the replays go. All the replays that are certain to be needed
    /// make one round, so that they can run at the same time.
    pub fn settle(
        self,
        contexts: impl IntoIterator<Item = Vec<Id>>,
        left_out: Option<&[Id]>,
        margin: Margin,
    ) -> Result<(), Waiting> {
        let repeated = |context: Vec<Id>| {
            let needed = self.tally(&context).replays_needed(margin);
            repeat_n(context, needed)
                .map(|context| Planned { context, left_out: left_out.map(<[Id]>::to_vec) })
        };
        self.wait_for(contexts.into_iter().flat_map(repeated))
    }

    fn wait_for(self, wanted: impl Iterator<Item = Planned>) -> Result<(), Waiting> {
        let round: Vec<Planned> = wanted.take(self.budget).collect();
        if round.is_empty() { Ok(()) } else { Err(Waiting(round)) }
    }
}

pub fn with_company(memory: Id, company: &[Id]) -> Vec<Id> {
    [&[memory], company].concat()
}

fn sorted(ids: &[Id]) -> Vec<Id> {
    let mut ids = ids.to_vec();
    ids.sort_unstable();
    ids
}

/// `ids` in their order, less `others`.
pub fn without(ids: &[Id], others: &[Id]) -> Vec<Id> {
    let others: foldhash::HashSet<&Id> = others.iter().collect();
    ids.iter().filter(|id| !others.contains(id)).copied().collect()
}
