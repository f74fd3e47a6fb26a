//! What the SQL side asks of the index.

use super::delete::{BLOCKS, CHORES, SEGMENTS};
use super::rows::{each_audience, is_hidden};
use super::store::Storage;
use super::upkeep::{self, Depth, Tended};
use super::{Audience, build, chore, pending};
use crate::pg::snapshot::Snapshot;
use crate::pg::table::Table;
use crate::pg::value::values;
use crate::pg::varlena::{Bytes, Slice};
use crate::tenant::{self, Tenant};
use agent_memory_search::Id;
use agent_memory_search::segment::merge::MAX_WEIGHT;
use pgrx::pg_extern;

/// A chore can leave another, but writers must not keep upkeep going for ever.
const MOST_ROUNDS: usize = 8;

#[pg_extern(sql = false)]
fn index_add(tenant: i64, ids: Slice<'_, Id>) {
    let (table, snapshot) = (Table::read(c"memory_row"), Snapshot::statement());
    tenant::lock(tenant, false);
    let mut rows = table.scan(c"memory_row_pkey", &snapshot);
    for &id in ids.iter() {
        if let Some(row) = rows.seek(&values![tenant, id]).next().filter(|row| !is_hidden(*row)) {
            pending::add(Audience::of(row), id, row.get::<Bytes>(c"content").len());
        }
        pending::flush_if_large();
    }
}

#[pg_extern(sql = false)]
fn index_stale(tenant: i64, subject: Option<&str>, trusted: bool, ids: Slice<'_, Id>, purge: bool) {
    chore::leave(&Audience::new(tenant, subject, trusted), &ids, purge);
}

/// Waits for merges under way, keeps others out, and gives a snapshot that has all of their work and ours.
fn take_over(tenant: i64) -> Snapshot {
    upkeep::lock(tenant, true).acquire();
    pending::flush(pending::Occasion::Read);
    Snapshot::latest()
}

fn tend_alone(audience: &Audience, depth: Depth) -> Option<usize> {
    match upkeep::tend(audience, depth) {
        Tended::Done { weight } => Some(weight),
        Tended::OverBudget => None,
        Tended::Contended => unreachable!("nobody else holds the lock"),
    }
}

#[pg_extern(sql = false)]
fn index_purge(tenant: i64, subject: Option<&str>, budget: Option<i64>) -> Option<i64> {
    let (_snapshot, mut budget) = (take_over(tenant), budget.map(|budget| budget.max(0) as usize));
    for trusted in [true, false] {
        let depth = budget.map_or(Depth::Spotless, |budget| Depth::Erased { budget });
        let spent = tend_alone(&Audience::new(tenant, subject, trusted), depth);
        budget = budget.map(|budget| budget - spent.unwrap_or(0));
    }
    budget.map(|budget| budget as i64)
}

fn delete_index(tenant: i64, subject: Option<&str>, snapshot: &Snapshot) {
    let prefix = &values![tenant, subject][..1 + usize::from(subject.is_some())];
    if subject.is_some() {
        Table::read(c"index_segment").scan(c"index_segment_pkey", snapshot).seek(prefix).for_each(|row| {
            BLOCKS.delete_all(&values![tenant, row.get::<i64>(c"id")], snapshot);
        });
    } else {
        BLOCKS.delete_all(prefix, snapshot);
    }
    SEGMENTS.delete_all(prefix, snapshot);
    CHORES.delete_all(prefix, snapshot);
}

#[pg_extern(sql = false)]
fn index_drop(tenant: i64, subject: Option<&str>) {
    delete_index(tenant, subject, &take_over(tenant));
}

#[pg_extern(sql = false)]
fn index_rebuild(tenant: i64) -> i64 {
    let snapshot = take_over(tenant);
    let (tenant, mut count) = (Tenant::get(tenant, &snapshot), 0);
    delete_index(tenant.id, None, &snapshot);
    each_audience(tenant.id, &snapshot, MAX_WEIGHT, |audience, ids| {
        count += ids.len() as i64;
        build::index(&tenant, audience, ids, &snapshot, false);
    });
    count
}

#[pg_extern(sql = false)]
fn index_upkeep(tenant: i64) -> bool {
    pending::flush(pending::Occasion::Read);
    let waiting = || chore::waiting(Some(tenant), &Snapshot::latest());
    if waiting().is_empty() {
        return false;
    }
    let _snapshot = take_over(tenant);
    for _ in 0..MOST_ROUNDS {
        waiting().iter().for_each(|audience| _ = tend_alone(audience, Depth::Routine));
    }
    true
}

#[pg_extern(sql = false)]
fn index_stamp() -> i64 {
    Storage::open().stamp()
}
