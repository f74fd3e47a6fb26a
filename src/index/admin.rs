//! What the SQL side asks of the index.

use super::chore;
use super::segments::delete_all;
use super::store::Storage;
use super::upkeep::{self, Depth, Tended};
use super::{Audience, build, pending};
use crate::gate::is_hidden;
use crate::pg::array::Array;
use crate::pg::call::{Call, export};
use crate::pg::snapshot::Snapshot;
use crate::pg::table::Table;
use crate::pg::value::values;
use crate::pg::with_scratch_memory;
use crate::tenant::{self, Tenant};
use agent_memory_search::Id;
use agent_memory_search::segment::merge::MAX_WEIGHT;

fn add(call: &Call) {
    let (id_of_tenant, table, snapshot) = (call.get(0), Table::read(c"memory_row"), Snapshot::statement());
    tenant::lock(id_of_tenant, false);
    let mut rows = table.scan(c"memory_row_pkey", &snapshot);
    for &id in call.get::<Array>(1).fixed::<Id>() {
        with_scratch_memory(|| {
            if let Some(row) = rows.seek(&values![id_of_tenant, id]).next().filter(|row| !is_hidden(*row)) {
                pending::add(Audience::of(row), id);
            }
        });
    }
}

/// Waits for merges under way, keeps others out, and gives a snapshot that has all of their work and ours.
fn take_over(tenant: i64) -> Snapshot {
    upkeep::lock(tenant, true).acquire();
    pending::flush(false);
    Snapshot::latest()
}

fn tend_alone(audience: &Audience, depth: Depth) -> Option<usize> {
    with_scratch_memory(|| match upkeep::tend(audience, depth) {
        Tended::Done { weight } => Some(weight),
        Tended::OverBudget => None,
        Tended::Contended => unreachable!("nobody else holds the lock"),
    })
}

fn purge(call: &Call) -> Option<i64> {
    let (_snapshot, mut budget) =
        (take_over(call.get(0)), call.optional::<i64>(2).map(|budget| budget.max(0) as usize));
    for trusted in [true, false] {
        let depth = budget.map_or(Depth::Spotless, |budget| Depth::Erased { budget });
        let spent = tend_alone(&Audience::new(call.get(0), call.optional(1), trusted), depth);
        budget = budget.map(|budget| budget - spent.unwrap_or(0));
    }
    budget.map(|budget| budget as i64)
}

fn drop_index(tenant: i64, subject: Option<&str>, snapshot: &Snapshot) {
    let prefix = &values![tenant, subject][..1 + usize::from(subject.is_some())];
    if subject.is_some() {
        Table::read(c"index_segment").scan(c"index_segment_pkey", snapshot).seek(prefix).for_each(|row| {
            delete_all(c"index_block", c"index_block_pkey", &[prefix[0], row.value(c"id")], snapshot);
        });
    } else {
        delete_all(c"index_block", c"index_block_pkey", prefix, snapshot);
    }
    delete_all(c"index_segment", c"index_segment_pkey", prefix, snapshot);
    delete_all(c"index_chore", c"index_chore_pkey", prefix, snapshot);
}

/// Shows the ids that belong in the index, an audience at a time, in batches of at most `most`.
pub fn each_audience(
    tenant: i64,
    snapshot: &Snapshot,
    most: usize,
    mut visit: impl FnMut(&Audience, Vec<Id>),
) {
    let (mut current, mut ids) = (Audience::new(tenant, None, true), Vec::new());
    Table::read(c"memory_row").scan(c"memory_row_newest", snapshot).seek(&values![tenant]).for_each(|row| {
        let audience = Audience::of(row);
        if !ids.is_empty() && (audience != current || ids.len() == most) {
            with_scratch_memory(|| visit(&current, std::mem::take(&mut ids)));
        }
        current = audience;
        ids.push(row.get(c"id"));
    });
    if !ids.is_empty() {
        visit(&current, ids);
    }
}

fn rebuild(call: &Call) -> i64 {
    let snapshot = take_over(call.get(0));
    let (tenant, mut count) = (Tenant::get(call.get(0), &snapshot), 0);
    drop_index(tenant.id, None, &snapshot);
    each_audience(tenant.id, &snapshot, MAX_WEIGHT, |audience, ids| {
        count += ids.len() as i64;
        build::index(&tenant, audience, ids, &snapshot, false);
    });
    count
}

fn tend_all(call: &Call) -> bool {
    pending::flush(false);
    let waiting = || chore::waiting(Some(call.get(0)), &Snapshot::latest());
    if waiting().is_empty() {
        return false;
    }
    let _snapshot = take_over(call.get(0));
    // A chore can leave another, but writers must not keep this going for ever.
    for _ in 0..8 {
        waiting().iter().for_each(|audience| _ = tend_alone(audience, Depth::Routine));
    }
    true
}

export! {
    am_index_add => add,
    am_index_stale => |call: &Call| {
        chore::leave(&Audience::new(call.get(0), call.optional(1), call.get(2)), call.get::<Array>(3).fixed(), call.get(4));
    },
    am_index_purge => purge,
    am_index_drop => |call: &Call| drop_index(call.get(0), call.optional(1), &take_over(call.get(0))),
    am_index_rebuild => rebuild,
    am_index_upkeep => tend_all,
    am_index_stamp => |_| Storage::open().stamp(),
}
