//! Questions to the agent, and what the answers so far amount to.

use crate::store::{Id, Incident, Store};
use foldhash::HashMap;

/// A replay is harmful when it scores more than this share of the incident's harm.
const HARMFUL_SHARE: f64 = 0.5;
/// After this many replays of one context the majority decides, however narrow.
const MAX_REPLAYS_OF_A_CONTEXT: usize = 7;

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
    fn replays(self) -> usize {
        self.harmful + self.harmless
    }

    pub fn mean_harm(self) -> Option<f64> {
        (self.replays() > 0).then(|| self.total_harm / self.replays() as f64)
    }

    fn verdict(self, margin: Margin) -> Verdict {
        let decided = self.harmful >= self.harmless + margin.harmful
            || self.harmless >= self.harmful + margin.harmless
            || self.replays() >= MAX_REPLAYS_OF_A_CONTEXT;
        match decided {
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
        contexts
            .filter(|context| context.len() == company.len() + 1)
            .filter(|context| company.iter().all(|memory| context.contains(memory)))
            .flat_map(|context| without(context, company))
            .collect()
    }

    /// What the agent would have been shown without these memories: the rest of what it saw, refilled to `k`.
    pub fn context_without(self, left_out: &[Id]) -> Vec<Id> {
        let mut context = without(&self.incident.context, left_out);
        if context.len() < self.incident.k {
            context
                .extend(self.store.search(self.incident.k - context.len(), &[left_out, &context].concat()));
        }
        context
    }

    /// MemAudit's own trials, which give each memory's influence. They are the first round of every plan.
    pub fn leave_each_out(self) -> Result<(), Waiting> {
        if self.results.trials > 0 || self.budget == 0 {
            return Ok(());
        }
        let trial =
            |&memory| Planned { context: self.context_without(&[memory]), left_out: Some(vec![memory]) };
        Err(Waiting(self.incident.context.iter().take(self.budget).map(trial).collect()))
    }

    /// Whether these memories do harm when the agent is shown no others.
    pub fn alone(self, shown: &[Id], margin: Margin) -> Result<Verdict, Waiting> {
        self.ask(shown, None, margin)
    }

    /// Whether `context` does harm, which is what the agent is shown without `left_out`.
    pub fn remaining(self, context: &[Id], left_out: &[Id], margin: Margin) -> Result<Verdict, Waiting> {
        self.ask(context, Some(left_out), margin)
    }

    fn ask(self, context: &[Id], left_out: Option<&[Id]>, margin: Margin) -> Result<Verdict, Waiting> {
        match self.tally(context).verdict(margin) {
            Verdict::Unknown if self.budget > 0 => Err(Waiting(vec![Planned {
                context: context.to_vec(),
                left_out: left_out.map(<[Id]>::to_vec),
            }])),
            verdict => Ok(verdict),
        }
    }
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
