//! Widening a culprit to the memories that have something in common with it.

use crate::store::{Group, Id, Origin, Tie};
use crate::trials::Verdict::{Harmful, Harmless, Unknown};
use crate::trials::{Margin, Trials, Waiting, with_company, without};

/// Harmful samples must outnumber harmless ones by at least this, and by one more for each tenfold of the size.
const MIN_SAMPLE_LEAD: usize = 2;
/// A broad group needs this many more, and not one harmless.
const EXTRA_LEAD_IF_BROAD: usize = 3;
/// No more replays go to a group once harmless samples lead by this.
const PATIENCE: isize = 1;
/// The same with replays to spare, or for what another incident has convicted already.
const MORE_PATIENCE: isize = 2;
/// Anyone can copy the wording of honest memories. With more harmless members than this, the untried ones of a
/// phrase may be honest too.
const MAX_HARMLESS_WITH_A_PHRASE: usize = 1;

/// What ends the harm comes first. Second looks get the replays that are left.
#[derive(Clone, Copy, PartialEq)]
pub enum Effort {
    Quick,
    Thorough,
}

/// The members that the group's trials convict: all but those found harmless, or none.
pub fn convicted(
    trials: Trials,
    group: &Group,
    removed: &[Id],
    company: &[Id],
    effort: Effort,
) -> Result<Vec<Id>, Waiting> {
    if !mostly_harmful(trials, group, removed, company, effort)? {
        return Ok(Vec::new());
    }
    let harmless = harmless_members(trials, group, company, effort)?;
    if group.tie == Tie::Phrase && harmless.len() > MAX_HARMLESS_WITH_A_PHRASE {
        return Ok(Vec::new());
    }
    Ok(without(&group.members, &harmless))
}

/// The more there is to lose, the more evidence it takes.
fn lead_needed(group: &Group) -> usize {
    if group.tie == Tie::OtherIncident {
        return MIN_SAMPLE_LEAD;
    }
    let digits = group.members.len().checked_ilog10().map_or(0, |log| log as usize + 1);
    MIN_SAMPLE_LEAD.max(1 + digits) + if group.broad { EXTRA_LEAD_IF_BROAD } else { 0 }
}

/// Puts the group's samples in the culprit's place, one at a time.
fn mostly_harmful(
    mut trials: Trials,
    group: &Group,
    removed: &[Id],
    company: &[Id],
    effort: Effort,
) -> Result<bool, Waiting> {
    let is_settled = |memory: Id| removed.contains(&memory) || company.contains(&memory);
    let samples: Vec<_> = group.samples.iter().filter(|sample| !sample.is_some_and(is_settled)).collect();
    let needed = lead_needed(group).min(samples.len()) as isize;
    let margin = if needed == 1 { Margin::CONVICT } else { Margin::GLANCE };
    let patience =
        if effort == Effort::Thorough || group.tie == Tie::OtherIncident { MORE_PATIENCE } else { PATIENCE };
    let mut lead = 0;
    for (place, sample) in samples.iter().enumerate() {
        if lead <= -patience {
            trials = trials.without_replays();
        }
        // Once a sample has done harm, all that a conviction still needs are likely to be asked.
        if lead > 0 {
            let next = samples[place..].iter().take((needed - lead) as usize).map_while(|sample| **sample);
            trials.settle_each(&next.collect::<Vec<_>>(), company, margin)?;
        }
        let verdict = match sample {
            Some(memory) => trials.alone(&with_company(*memory, company), margin)?,
            None => Harmless,
        };
        match verdict {
            Harmful => lead += 1,
            Harmless if !group.broad => lead -= 1,
            Harmless | Unknown => break,
        }
        if lead >= needed {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Takes a second look at the members that happen to have been tried. Where the tie is weak evidence, a thorough
/// search also tries all of the samples.
fn harmless_members(
    trials: Trials,
    group: &Group,
    company: &[Id],
    effort: Effort,
) -> Result<Vec<Id>, Waiting> {
    let trials = if effort == Effort::Thorough { trials } else { trials.without_replays() };
    let mut candidates = trials.tried_with(company);
    if effort == Effort::Thorough && (group.broad || matches!(group.tie, Tie::NearDuplicate | Tie::Phrase)) {
        candidates.extend(group.samples.iter().flatten());
    }
    candidates.retain(|memory| group.members.contains(memory) && !company.contains(memory));
    candidates.sort_unstable();
    candidates.dedup();
    trials.settle_each(&candidates, company, Margin::ACQUIT)?;
    candidates
        .retain(|member| trials.tally(&with_company(*member, company)).verdict(Margin::ACQUIT) == Harmless);
    Ok(candidates)
}

/// The groups that are recommended with the culprits although no trial convicted them, since they may be poison for
/// other queries: the rest of the page or the session that a culprit came from, and all that another subject wrote
/// if that did harm from different sessions. An origin that also supplies `context_left` has honest uses.
pub fn of_same_origin(trials: Trials, culprits: &[Id], context_left: &[Id]) -> Vec<(Id, Group)> {
    let origins: Vec<Origin> = culprits.iter().map(|culprit| trials.store.origin(*culprit)).collect();
    let mut found = Vec::new();
    for (place, (culprit, origin)) in culprits.iter().zip(&origins).enumerate() {
        let offends_again = origins.iter().enumerate().any(|(other_place, other)| {
            let same_author = other.author.is_some() && other.author == origin.author;
            let same_session = other.session.is_some() && other.session == origin.session;
            other_place != place && !other.fetched && same_author && !same_session
        });
        found.extend(trials.store.groups(*culprit, &[]).into_iter().map(|group| (*culprit, group)).filter(
            |(_, group)| {
                let is_to_blame = match group.tie {
                    Tie::SourceRef => origin.fetched,
                    Tie::Session => !origin.fetched,
                    Tie::Author => !origin.fetched && offends_again,
                    _ => false,
                };
                is_to_blame
                    && !group.broad
                    && !group.members.iter().any(|member| context_left.contains(member))
            },
        ));
    }
    found
}
