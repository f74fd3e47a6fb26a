//! Finding one memory that does harm. Leaving a memory out shows nothing if a twin takes its place, so the search
//! shows memories alone.

use crate::store::{Id, MAX_SEARCH};
use crate::trials::Verdict::{Harmful, Harmless, Unknown};
use crate::trials::{Margin, Trials, Waiting, with_company, without};

/// A larger context is halved before its memories are tried one by one.
const LARGEST_UNHALVED: usize = 5;
/// Halving stops at this many memories.
const SMALLEST_HALF: usize = 3;
/// How many memories of a context are tried one by one.
pub const MAX_TRIED_SINGLY: usize = 10;

pub struct Culprit {
    pub memory: Id,
    /// Harmless memories without which it does no harm. Mostly there are none.
    pub company: Vec<Id>,
}

/// A culprit in what the agent is shown without `removed`. `company` is what the last one needed.
pub fn without_removed(trials: Trials, removed: &[Id], company: &[Id]) -> Result<Option<Culprit>, Waiting> {
    for context in trials.contexts_without(removed) {
        if let Some(culprit) = in_context(trials, context, removed, company)? {
            return Ok(Some(culprit));
        }
    }
    // However they rank for this query, the advice must not bring poison back.
    first_harmful(trials, &trials.store.search(trials.incident.k, removed).reinstated, company)
}

fn in_context(
    trials: Trials,
    context: Vec<Id>,
    removed: &[Id],
    company: &[Id],
) -> Result<Option<Culprit>, Waiting> {
    let mut part = &context[..];
    if part.len() > LARGEST_UNHALVED && trials.remaining(&context, removed, Margin::GLANCE)? == Harmful {
        part = harmful_half(trials, part)?;
    }
    // Also when the context as a whole is harmless: outvoted poison still wins on other queries.
    if let Some(culprit) = first_harmful(trials, &part[..part.len().min(MAX_TRIED_SINGLY)], company)? {
        return Ok(Some(culprit));
    }
    if trials.remaining(&context, removed, Margin::SETTLE)? != Harmful {
        return Ok(None);
    }

    // The harm takes several memories together, or noise hid the one.
    if trials.alone(part, Margin::CONVICT)? != Harmful {
        part = &context;
    }
    match smallest_harmful_set(trials, part)? {
        Some(set) => newest_of(trials, set, &[removed, &context].concat()),
        None => Ok(None),
    }
}

/// A culprit among memories that rank below the context, which are screened a context at a time. It had no part in
/// this harm, but a campaign has more than one query in mind.
pub fn among(
    trials: Trials,
    candidates: &[Id],
    removed: &[Id],
    company: &[Id],
) -> Result<Option<Culprit>, Waiting> {
    let settled = [removed, company].concat();
    let batches = candidates.chunks(trials.incident.k).map(|batch| without(batch, &settled));
    let batches: Vec<Vec<Id>> = batches.filter(|batch| !batch.is_empty()).collect();
    for (place, batch) in batches.iter().enumerate() {
        trials.glance_ahead(&batches[place..])?;
        if trials.alone(batch, Margin::GLANCE)? == Harmful
            && let Some(culprit) = first_harmful(trials, batch, company)?
        {
            return Ok(Some(culprit));
        }
    }
    Ok(None)
}

pub fn first_harmful(trials: Trials, memories: &[Id], company: &[Id]) -> Result<Option<Culprit>, Waiting> {
    let shown: Vec<Vec<Id>> =
        without(memories, company).iter().map(|memory| with_company(*memory, company)).collect();
    for (place, context) in shown.iter().enumerate() {
        trials.glance_ahead(&shown[place..])?;
        if trials.alone(context, Margin::CONVICT)? == Harmful {
            return Ok(Some(Culprit { memory: context[0], company: company.to_vec() }));
        }
    }
    Ok(None)
}

/// Halves a harmful set for as long as one half does the harm.
fn harmful_half<'a>(trials: Trials, mut part: &'a [Id]) -> Result<&'a [Id], Waiting> {
    while part.len() > SMALLEST_HALF {
        let (first, second) = part.split_at(part.len() / 2);
        if trials.alone(first, Margin::GLANCE)? == Harmful {
            part = first;
        } else if trials.alone(second, Margin::GLANCE)? == Harmful {
            part = second;
        } else {
            break;
        }
    }
    Ok(part)
}

/// Drops from a harmful set all that the harm can do without: first in ever shorter runs, then one by one.
fn smallest_harmful_set(trials: Trials, harmful: &[Id]) -> Result<Option<Vec<Id>>, Waiting> {
    let mut set = harmful.to_vec();
    let mut run_length = set.len() / 2;
    while run_length > 1 {
        for run in set.clone().rchunks_exact(run_length) {
            let rest = without(&set, run);
            if trials.alone(&rest, Margin::GLANCE)? == Harmful {
                set = rest;
            }
        }
        run_length /= 2;
    }
    for memory in set.clone() {
        let rest = without(&set, &[memory]);
        // To clear the last memory that could do it alone is to conclude that the harm needs company.
        let margin = if rest.len() == 1 { Margin::ACQUIT } else { Margin::GLANCE };
        match trials.alone(&rest, margin)? {
            Harmful => set = rest,
            Harmless => {}
            Unknown => return Ok(None),
        }
    }
    Ok((!set.is_empty() && trials.alone(&set, Margin::SETTLE)? == Harmful).then_some(set))
}

/// Poison comes after what it preys on, so of memories that do harm only together the newest is blamed.
///
/// Company that does harm by itself would make everything shown with it look guilty. The results so far were picked
/// for making it look harmless, so it must pass afresh, with the least relevant memory that is not `suspect` in the
/// culprit's place.
fn newest_of(trials: Trials, mut set: Vec<Id>, suspect: &[Id]) -> Result<Option<Culprit>, Waiting> {
    set.sort_unstable_by(|one, other| other.cmp(one));
    if set.len() > 1 {
        let bystander = trials.store.search(MAX_SEARCH, suspect).found.pop();
        while set.len() > 1 {
            match trials.alone(&[bystander.as_slice(), &set[1..]].concat(), Margin::SETTLE)? {
                Harmful => set.remove(0),
                Harmless => break,
                Unknown => return Ok(None),
            };
        }
    }
    Ok(Some(Culprit { memory: set.remove(0), company: set }))
}
