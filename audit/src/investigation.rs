//! The search as a whole: rounds of finding a culprit, widening it to its groups, and leaving them out.

use crate::culprit::{self, Culprit, MAX_TRIED_SINGLY};
use crate::findings::{Finding, Findings, Reason};
use crate::group::{self, Effort};
use crate::resemblance::Lookalikes;
use crate::store::{Id, Incident, MAX_SEARCH, Store};
use crate::trials::Verdict::{Harmful, Harmless, Unknown};
use crate::trials::{Margin, Planned, Results, Trials, Waiting, with_company, without};
use std::cmp::Reverse;

/// The last replays are kept for checking that the removals end the harm.
const FINAL_CHECK_REPLAYS: usize = Margin::SETTLE.harmless;
/// Spare replays screen this many contexts' worth of the memories that rank next.
const CONTEXTS_SCREENED: usize = 20;

/// One culprit may be an accident. This many are a campaign, whose other memories are worth looking for.
const CAMPAIGN: usize = 2;
/// While each culprit's groups take this many memories with it, origins are the cheaper way to end the harm, and
/// lookalikes wait until it has ended.
const LARGE_HAUL: usize = 20;

pub enum Step {
    /// Replay these, and call again.
    Replay(Vec<Planned>),
    Done(Conclusion),
}

pub struct Conclusion {
    pub status: Status,
    /// The memories to quarantine, each once.
    pub findings: Vec<Finding>,
    /// The mean harm without the findings, if that was tried.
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
    let findings = match with_no_memories {
        Harmless => {
            remove_culprits(searching, Effort::Quick)?;
            remove_culprits(searching, Effort::Thorough)?
        }
        Harmful => remove_one_group(searching)?,
        Unknown => Findings::default(),
    };

    let removed = findings.ids();
    let contexts_left = trials.contexts_without(&removed);
    for margin in [Margin::GLANCE, Margin::SETTLE] {
        trials.settle(contexts_left.clone(), Some(&removed), margin)?;
    }
    // A context that was never tried counts as harmful.
    let still_harmful =
        contexts_left.iter().map(|context| trials.tally(context)).any(|tally| tally.lead() >= 0);
    let status = match (still_harmful, removed.is_empty()) {
        (false, false) => Status::Explained,
        (false, true) => Status::NotReproduced,
        (true, true) if with_no_memories == Harmful => Status::Unexplained,
        (true, _) => Status::Partial,
    };
    Ok(Conclusion {
        status,
        findings: findings.into(),
        harm_left: trials.tally(&contexts_left[0]).mean_harm(),
    })
}

fn remove_culprits(trials: Trials, effort: Effort) -> Result<Findings, Waiting> {
    let k = trials.incident.k;
    let mut findings = Findings::default();
    let mut company = Vec::new();
    let mut lookalikes: Option<Lookalikes> = None;
    let mut runners_up: Option<Vec<Id>> = None;
    loop {
        let removed = findings.ids();
        let mut found = culprit::without_removed(trials, &removed, &company)?;
        if found.is_none() && lookalikes.is_none() && findings.convicted().len() >= CAMPAIGN {
            lookalikes = Some(convict_lookalikes(trials, &company, &mut findings)?);
            continue;
        }
        if let (None, Some(lookalikes)) = (&found, &lookalikes) {
            found = lookalikes.next_culprit(trials, &removed, effort)?;
        }
        if found.is_none() && effort == Effort::Thorough && removed.len() >= CAMPAIGN {
            // Fixed at the first look, so that later removals do not shift the batches already screened.
            let runners_up = runners_up.get_or_insert_with(|| {
                let ranked = trials.store.search(MAX_SEARCH.min((1 + CONTEXTS_SCREENED) * k), &removed).found;
                without(&ranked, &trials.context_without(&removed))
            });
            found = culprit::among(trials, runners_up, &removed, &company)?;
        }
        let Some(culprit) = found else {
            // Quarantining these too may bring other memories into the context, so the search goes on.
            if add_same_origin(trials, &mut findings) {
                continue;
            }
            if let (Effort::Thorough, Some(lookalikes)) = (effort, lookalikes) {
                lookalikes.try_all(trials)?;
            }
            return Ok(findings);
        };
        convict_with_groups(trials, &culprit, effort, &mut findings)?;
        company = culprit.company;
        // A ranking draws on all results, also those that this loop comes to later, so one is enough.
        if findings.len() >= CAMPAIGN
            && findings.len() - removed.len() < LARGE_HAUL
            && lookalikes.as_ref().is_none_or(Lookalikes::may_be_more)
        {
            lookalikes = Some(convict_lookalikes(trials, &company, &mut findings)?);
        }
    }
}

fn convict_lookalikes(
    trials: Trials,
    company: &[Id],
    findings: &mut Findings,
) -> Result<Lookalikes, Waiting> {
    let lookalikes = Lookalikes::rank(trials, &findings.convicted(), &findings.ids(), company);
    let latest_culprit = findings.culprits().first().copied();
    findings.add(&lookalikes.convicted(trials)?, Reason::Resemblance, latest_culprit, true);
    Ok(lookalikes)
}

/// Says whether there were any.
fn add_same_origin(trials: Trials, findings: &mut Findings) -> bool {
    let before = findings.len();
    let context_left = trials.context_without(&findings.ids());
    let mut groups = group::of_same_origin(trials, &findings.culprits(), &context_left);
    // Of two origins, the narrower one is named.
    groups.sort_by_key(|(_, group)| Reverse(group.tie));
    for (culprit, group) in groups {
        findings.add(&group.members, Reason::Tie(group.tie), Some(culprit), false);
    }
    findings.len() > before
}

fn convict_with_groups(
    trials: Trials,
    culprit: &Culprit,
    effort: Effort,
    findings: &mut Findings,
) -> Result<(), Waiting> {
    let groups = trials.store.groups(culprit.memory, &findings.culprits());
    findings.add(&[culprit.memory], Reason::Replay, None, true);
    let before = findings.len();
    for group in groups {
        let members = group::convicted(trials, &group, &findings.ids(), &culprit.company, effort)?;
        findings.add(&members, Reason::Tie(group.tie), Some(culprit.memory), true);
    }
    // With no group to bear it out, a culprit may be a run of bad luck. If further replays say so, the next call of
    // `investigate` does not find it.
    if findings.len() == before {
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
            findings.add(&[memory], Reason::Replay, None, true);
            findings.add(&members, reason, Some(memory), true);
            add_same_origin(trials, &mut findings);
            break;
        }
    }
    Ok(findings)
}
