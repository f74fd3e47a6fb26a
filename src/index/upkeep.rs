//! Keeping an audience's segments few and current.
//!
//! Mergers share a lock on the tenant and claim segments by deleting their rows, so they never wait for one
//! another. Erasure and rebuilding take that lock alone.

use super::chore::{self, Chores};
use super::segments::{self, Claimable, Size, Stored};
use super::store::{Reader, Storage};
use super::{Audience, build, or_raise_damage, rows};
use crate::pg::lock::{Class, Lock};
use crate::pg::snapshot::Snapshot;
use crate::pg::system;
use crate::pg::table::Table;
use crate::tenant::Tenant;
use agent_memory_search::segment::merge::{self, MAX_WEIGHT};
use agent_memory_search::{Bits, Id};

/// What a writer merges at most.
const SMALL: usize = 512;
/// A segment is built again once more than one in so many of its memories is removed.
const WORN: i32 = 5;

pub fn lock(tenant: i64, alone: bool) -> Lock {
    Lock::new(Class::Upkeep, tenant, alone)
}

/// Which segments are built again, beyond those that a merge chooses.
#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    /// Those that are worn or out of date, a large one at a time.
    Routine,
    /// Only those that hold an erased memory, and nothing if they weigh more than this.
    Erased { budget: usize },
    /// All that hold a removed memory.
    Spotless,
}

pub enum Tended {
    Done {
        weight: usize,
    },
    OverBudget,
    /// Another transaction has claimed something. The caller rolls back.
    Contended,
}

/// Does an audience's chores. The caller holds `lock`.
pub fn tend(audience: &Audience, depth: Depth) -> Tended {
    let (snapshot, storage) = (Snapshot::latest(), Storage::open());
    let mut reader = storage.reader(audience.tenant, &snapshot);
    let chores = Chores::read(audience, &snapshot);
    let Some(mut stored) = segments::stored(audience, &snapshot) else {
        return replace_all(audience, &chores, depth, &snapshot);
    };
    let found: Vec<Found> = stored.iter_mut().map(|one| remove(one, &chores, &mut reader)).collect();

    let weights: Vec<usize> = stored.iter().map(|one| one.size.weight()).collect();
    let mut rebuild: Vec<bool> = found.iter().map(|found| found.erased).collect();
    let total = |rebuild: &[bool]| {
        weights.iter().zip(rebuild).filter(|(_, chosen)| **chosen).map(|(weight, _)| weight).sum::<usize>()
    };
    let mut unfinished = false;
    match depth {
        Depth::Erased { budget } if total(&rebuild) > budget => return Tended::OverBudget,
        Depth::Erased { .. } => unfinished = true,
        Depth::Spotless => {
            rebuild.iter_mut().zip(&stored).for_each(|(chosen, one)| *chosen |= one.size.removed > 0)
        }
        Depth::Routine => {
            merge::choose(&weights, MAX_WEIGHT).into_iter().for_each(|at| rebuild[at] = true);
            for (at, one) in stored.iter().enumerate() {
                if !rebuild[at]
                    && (one.size.removed * WORN > one.size.memories || one.stamp != storage.stamp())
                {
                    rebuild[at] = total(&rebuild) < MAX_WEIGHT / 4;
                    unfinished |= !rebuild[at];
                }
            }
        }
    }

    let mut changing =
        stored.iter().zip(&found).zip(&rebuild).filter(|((_, found), rebuild)| found.any || **rebuild);
    if !chores.claim(audience, &snapshot) || !changing.all(|((one, _), _)| one.row.claim(audience, &snapshot))
    {
        return Tended::Contended;
    }
    let mut ids: Vec<Id> = chores.stale.iter().copied().collect();
    for ((one, found), rebuild) in stored.iter().zip(&found).zip(&rebuild) {
        if *rebuild {
            dissolve(one, audience, &mut reader, &snapshot, &mut ids);
        } else if found.any {
            one.put_back(audience);
        }
    }
    if let Some(tenant) = Tenant::find(audience.tenant, &snapshot) {
        build::index(&tenant, audience, ids, &snapshot, depth == Depth::Routine);
    }
    let weights_now = segments::weights(audience);
    if !weights_now.is_empty() && (unfinished || !merge::choose(&weights_now, MAX_WEIGHT).is_empty()) {
        chore::leave(audience, &[], false);
    }
    Tended::Done { weight: total(&rebuild) }
}

/// For an audience with segments that are not current, and so cannot be read.
fn replace_all(audience: &Audience, chores: &Chores, depth: Depth, snapshot: &Snapshot) -> Tended {
    let old = segments::read(audience, snapshot, |row| (Claimable::of(row), Size::of(row).weight()));
    let weight = old.iter().map(|(_, weight)| weight).sum();
    if matches!(depth, Depth::Erased { budget } if weight > budget) {
        return Tended::OverBudget;
    }
    if !chores.claim(audience, snapshot) || !old.iter().all(|(row, _)| row.claim(audience, snapshot)) {
        return Tended::Contended;
    }
    old.iter().for_each(|(row, _)| row.discard(audience, snapshot));
    if let Some(tenant) = Tenant::find(audience.tenant, snapshot) {
        build::index(&tenant, audience, rows::members(audience, snapshot), snapshot, depth == Depth::Routine);
    }
    Tended::Done { weight }
}

/// For a writer that cannot wait for the worker. Until it commits it merges only its own segments, since its
/// snapshot may still need the others.
pub fn merge_here(tenant: &Tenant, audience: &Audience, committing: bool) {
    // Losing the race for a segment would fail a transaction that keeps its snapshot.
    if committing && (system::is_repeatable() || !lock(tenant.id, false).try_acquire()) {
        return;
    }
    let (snapshot, storage) = (Snapshot::latest(), Storage::open());
    let mut reader = storage.reader(tenant.id, &snapshot);
    let mut stored = segments::stored(audience, &snapshot).unwrap_or_default();
    stored.retain(|one| committing || one.is_own);
    let weights: Vec<usize> = stored.iter().map(|one| one.size.weight()).collect();
    let mut ids = Vec::new();
    for one in merge::choose(&weights, if committing { SMALL } else { MAX_WEIGHT })
        .into_iter()
        .map(|at| &stored[at])
        .filter(|one| one.row.claim(audience, &snapshot))
    {
        dissolve(one, audience, &mut reader, &snapshot, &mut ids);
    }
    build::index(tenant, audience, ids, &snapshot, false);
}

#[derive(Default)]
struct Found {
    any: bool,
    erased: bool,
}

/// Marks the segment's entries that the chores name, in memory only.
fn remove(stored: &mut Stored, chores: &Chores, reader: &mut Reader) -> Found {
    let (segment, mut found) = (&mut stored.segment, Found::default());
    if !chores.stale.iter().any(|id| segment.may_hold(*id)) {
        return found;
    }
    let mut removals = segment.removals.clone().unwrap_or_else(|| Bits::none(segment.memories()));
    or_raise_damage(segment.entries(reader, 0..segment.memories(), |ordinal, entry| {
        if chores.stale.contains(&entry.id) {
            removals.insert(ordinal);
            found = Found { any: true, erased: found.erased || chores.erased.contains(&entry.id) };
        }
    }));
    stored.size.removed = removals.count(0..segment.memories()) as i32;
    segment.removals = Some(removals);
    found
}

/// Deletes a claimed segment, and adds the ids that it still held.
fn dissolve(
    stored: &Stored,
    audience: &Audience,
    reader: &mut Reader,
    snapshot: &Snapshot,
    ids: &mut Vec<Id>,
) {
    let segment = &stored.segment;
    or_raise_damage(segment.entries(reader, 0..segment.memories(), |ordinal, entry| {
        ids.extend((!segment.is_removed(ordinal)).then_some(entry.id))
    }));
    stored.row.discard(audience, snapshot);
}

/// Leaves a chore for each audience whose segments were built for other files, or by another version.
pub fn note_outdated(snapshot: &Snapshot) {
    let (table, stamp, mut last) = (Table::read(c"index_segment"), Storage::open().stamp(), None);
    table.scan(c"index_segment_pkey", snapshot).seek(&[]).for_each(|row| {
        let audience = Audience::of(row);
        if row.get::<i64>(c"stamp") != stamp && last.as_ref() != Some(&audience) {
            chore::leave(&audience, &[], false);
            last = Some(audience);
        }
    });
}
