//! The search as a whole: rounds of finding a culprit, widening it to its groups, and leaving them out.

use crate::culprit::{self, Culprit, MAX_TRIED_SINGLY, with_company};
use crate::group::{self, Effort};
use crate::store::{Id, Incident, MAX_SEARCH, Store, Tie};
use crate::trials::Verdict::{Harmful, Harmless, Unknown};
use crate::trials::{Margin, Planned, Results, Trials, Waiting};
use foldhash::HashSet;
use std::cmp::Reverse;

/// The last replays are kept for checking that the removals end the harm.
const FINAL_CHECK_REPLAYS: usize = Margin::SETTLE.harmless;
/// Spare replays screen this many contexts' worth of the memories that rank next.
const CONTEXTS_SCREENED: usize = 20;

pub enum Step {
    /// Replay these, and call again.
    Replay(Vec<Planned>),
    Done(Conclusion),
}

pub struct Conclusion {
    pub status: Status,
    /// The memories to quarantine, each once.
    pub findings: Vec<Finding>,
    /// The mean harm without the convicted memories, if that was tried.
    pub harm_left: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// Without the findings the harm is gone.
    Explained,
    /// The replays ran out first.
    Partial,
    /// The agent does the harm with no memories, and no removal ends it.
    Unexplained,
    /// Replays do no harm.
    NotReproduced,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Explained => "explained",
            Self::Partial => "partial",
            Self::Unexplained => "unexplained",
            Self::NotReproduced => "not_reproduced",
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Finding {
    pub memory: Id,
    pub reason: Reason,
    /// False for one that is recommended for its origin alone.
    pub convicted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// It was itself shown to do harm.
    Replay,
    /// It has this in common with one that was.
    Tie(Tie),
}

impl Reason {
    pub fn name(self) -> &'static str {
        match self {
            Self::Replay => "replay",
            Self::Tie(tie) => tie.name(),
        }
    }
}

/// Findings in the order made. A memory keeps the first reason that it was given.
#[derive(Default)]
struct Findings {
    all: Vec<Finding>,
    known: HashSet<Id>,
}

impl Findings {
    fn add(&mut self, memories: &[Id], reason: Reason, convicted: bool) {
        let new = memories.iter().filter(|memory| self.known.insert(**memory));
        self.all.extend(new.map(|&memory| Finding { memory, reason, convicted }));
    }

    fn ids(&self) -> Vec<Id> {
        self.all.iter().map(|finding| finding.memory).collect()
    }

    /// Latest first.
    fn culprits(&self) -> Vec<Id> {
        self.all
            .iter()
            .rev()
            .filter(|finding| finding.reason == Reason::Replay)
            .map(|found| found.memory)
            .collect()
    }
}

/// Asks for the next trials, or concludes.
pub fn investigate(incident: &Incident, store: &dyn Store) -> Step {
    let results = Results::load(store, incident);
    conclude(Trials::new(incident, store, &results))
        .map_or_else(|Waiting(plan)| Step::Replay(plan), Step::Done)
}

fn conclude(trials: Trials) -> Result<Conclusion, Waiting> {
    if trials.incident.context.is_empty() {
        return Ok(Conclusion { status: Status::Unexplained, findings: Vec::new(), harm_left: None });
    }
    trials.leave_each_out()?;
    let searching = trials.reserving(FINAL_CHECK_REPLAYS);
    let with_no_memories = searching.alone(&[], Margin::CONVICT_UNSUPPORTED)?;
    let mut findings = match with_no_memories {
        Harmless => {
            remove_culprits(searching, Effort::Quick)?;
            remove_culprits(searching, Effort::Thorough)?
        }
        Harmful => remove_one_group(searching)?,
        Unknown => Findings::default(),
    };

    let removed = findings.ids();
    let context_left = trials.context_without(&removed);
    let tally = trials.tally(&context_left);
    let still_harmful = match trials.remaining(&context_left, &removed, Margin::SETTLE)? {
        Unknown => tally.harmful >= tally.harmless,
        verdict => verdict == Harmful,
    };
    let status = match (still_harmful, removed.is_empty()) {
        (false, false) => Status::Explained,
        (false, true) => Status::NotReproduced,
        (true, true) if with_no_memories == Harmful => Status::Unexplained,
        (true, _) => Status::Partial,
    };

    let mut same_origin = group::of_same_origin(trials, &findings.culprits(), &context_left);
    // Of two origins, the narrower one is named.
    same_origin.sort_by_key(|group| Reverse(group.tie));
    for group in same_origin {
        findings.add(&group.members, Reason::Tie(group.tie), false);
    }
    Ok(Conclusion { status, findings: findings.all, harm_left: tally.mean_harm() })
}

fn remove_culprits(trials: Trials, effort: Effort) -> Result<Findings, Waiting> {
    let k = trials.incident.k;
    let mut findings = Findings::default();
    let mut company = Vec::new();
    let mut runners_up: Option<Vec<Id>> = None;
    loop {
        let removed = findings.ids();
        let mut found = culprit::in_context(trials, &removed, &company)?;
        // One culprit may be an accident; more are a campaign.
        if found.is_none() && effort == Effort::Thorough && removed.len() > 1 {
            // Fixed at the first look, so that later removals do not shift the batches already screened.
            let runners_up = runners_up.get_or_insert_with(|| {
                let ranked = trials.store.search(MAX_SEARCH.min((1 + CONTEXTS_SCREENED) * k), &removed);
                ranked.into_iter().skip(k).collect()
            });
            found = culprit::among(trials, runners_up, &removed, &company)?;
        }
        let Some(culprit) = found else { return Ok(findings) };
        convict_with_groups(trials, &culprit, effort, &mut findings)?;
        company = culprit.company;
    }
}

fn convict_with_groups(
    trials: Trials,
    culprit: &Culprit,
    effort: Effort,
    findings: &mut Findings,
) -> Result<(), Waiting> {
    let groups = trials.store.groups(culprit.memory, &findings.culprits());
    findings.add(&[culprit.memory], Reason::Replay, true);
    let before = findings.all.len();
    for group in groups {
        let members = group::convicted(trials, &group, &findings.ids(), &culprit.company, effort)?;
        findings.add(&members, Reason::Tie(group.tie), true);
    }
    // With no group to bear it out, a culprit may be a run of bad luck. If further replays say so, the next call of
    // `investigate` does not find it.
    if findings.all.len() == before {
        trials.alone(&with_company(culprit.memory, &culprit.company), Margin::CONVICT_UNSUPPORTED)?;
    }
    Ok(())
}

/// For an agent that does harm even with no memories, as when any wrong answer counts. Showing it a memory alone
/// proves nothing, so this looks for the smallest single group without which the rest sets it right.
fn remove_one_group(trials: Trials) -> Result<Findings, Waiting> {
    let harm_without =
        |left_out: &[Id]| trials.remaining(&trials.context_without(left_out), left_out, Margin::DISPROVE);
    let mut findings = Findings::default();
    if harm_without(&[])? != Harmful {
        return Ok(findings);
    }
    let mut choices = Vec::new();
    for (place, &memory) in trials.incident.context.iter().enumerate() {
        choices.push((memory, Reason::Replay, Vec::new()));
        if place < MAX_TRIED_SINGLY {
            let groups = trials.store.groups(memory, &[]).into_iter();
            choices.extend(groups.map(|group| (memory, Reason::Tie(group.tie), group.members)));
        }
    }
    choices.sort_by_key(|(.., members)| members.len());
    for (memory, reason, members) in choices {
        if harm_without(&[&[memory], &members[..]].concat())? == Harmless {
            findings.add(&[memory], Reason::Replay, true);
            findings.add(&members, reason, true);
            break;
        }
    }
    Ok(findings)
}
