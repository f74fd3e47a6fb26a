//! Rule 7: what a write inherits from `derived_from`.
//!
//! A writer locks its parents only while it commits, and then looks whether they were quarantined or forgotten
//! meanwhile. So an open transaction that cites a memory keeps nobody from removing it.

use super::contention;
use super::request::Write;
use crate::caller::scope::Scope;
use crate::index::rows::{self, is_live};
use crate::pg::call::{Call, Returned};
use crate::pg::row::Row;
use crate::pg::snapshot::Snapshot;
use crate::pg::spi::{self, BIGINT, BOOL, Rows, Statement, TEXT, UUID, UUIDS};
use crate::pg::table::Table;
use crate::pg::value::{Tid, values};
use crate::pg::varlena::{Slice, Text};
use crate::pg::{Code, fail, owner, system};
use agent_memory_search::Id;
use pgrx::pg_extern;
use std::cell::RefCell;
use std::collections::BTreeMap;

/// A parent as this transaction first found it.
struct Cited {
    blocked: bool,
    /// It was live and the writer's own subject's, so forgetting it hides the children too.
    can_be_withdrawn: bool,
    /// The writer's.
    scope: Scope,
    children: Vec<Id>,
}

// In the order of ids, which is the order of locking.
thread_local!(static CITED: RefCell<BTreeMap<Id, Cited>> = const { RefCell::new(BTreeMap::new()) });

pub fn reset() {
    CITED.take();
}

pub struct Parents {
    /// Those that exist, as far as the writer can tell.
    found: Option<Rows>,
    /// Each parent that gets an edge in the lineage, with whether it is blocked and whether it can be withdrawn.
    linked: Vec<(Id, bool, bool)>,
    /// All of them are live and trusted.
    pub trusted: bool,
    pub blocked: bool,
}

impl Parents {
    /// In the writer's scope, in which another subject's memory is one that never existed.
    pub fn check(write: &Write) -> Self {
        static GONE: Statement =
            Statement::new("SELECT agent_memory._gone_parents($1, $2, $3, $4)", &[BIGINT, TEXT, BOOL, UUIDS]);
        if write.parents.is_empty() {
            return Self { found: None, linked: Vec::new(), trusted: true, blocked: false };
        }
        contention::yield_to_reviewers(&write.caller.context);
        // An old snapshot must not hide a quarantine.
        let (tenant, snapshot) = (write.tenant.id, Snapshot::latest());
        let found = rows::BY_ID.read(&snapshot, &values![tenant, &write.parents[..]]);
        let is_own = |row: Row| {
            write.subject().is_some() && row.optional::<Text>(c"subject").as_deref() == write.subject()
        };
        let mut linked: Vec<(Id, bool, bool)> = found
            .iter()
            .map(|row| (row.get(c"id"), row.get(c"blocked"), is_own(row) && is_live(row)))
            .collect();
        let missing: Vec<Id> =
            write.parents.iter().copied().filter(|id| linked.iter().all(|(found, ..)| found != id)).collect();
        if !missing.is_empty() {
            let any_subject = write.caller.context.access.oversees();
            let gone = GONE.read(&snapshot, &values![tenant, write.subject(), any_subject, &missing[..]]);
            let gone: Slice<Id> = gone.only().get(0);
            linked.extend(gone.iter().map(|id| (*id, has_marks_above(tenant, *id, &snapshot), false)));
        }
        let trusted = missing.is_empty() && found.iter().all(|row| is_live(row) && row.get(c"trusted"));
        Self { found: Some(found), trusted, blocked: linked.iter().any(|(_, blocked, _)| *blocked), linked }
    }

    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.found.iter().flat_map(Rows::iter)
    }

    pub fn link(&self, write: &Write, child: Id) {
        static EDGES: Statement = Statement::new(
            "INSERT INTO agent_memory.lineage_edge (tenant_id, child, parent) SELECT $1, $2, unnest($3)",
            &[BIGINT, UUID, UUIDS],
        );
        if self.linked.is_empty() {
            return;
        }
        let ids: Vec<Id> = self.linked.iter().map(|(id, ..)| *id).collect();
        EDGES.run(&values![write.tenant.id, child, &ids[..]]);
        CITED.with_borrow_mut(|cited| {
            for &(id, blocked, can_be_withdrawn) in &self.linked {
                let first = || Cited {
                    blocked,
                    can_be_withdrawn,
                    scope: write.caller.write_scope(),
                    children: Vec::new(),
                };
                cited.entry(id).or_insert_with(first).children.push(child);
            }
        });
    }
}

fn has_marks_above(tenant: i64, id: Id, snapshot: &Snapshot) -> bool {
    static MARKS: Statement =
        Statement::new("SELECT agent_memory._marks_above($1, ARRAY[$2]) <> '{}'", &[BIGINT, UUID]);
    MARKS.read(snapshot, &values![tenant, id]).only().get(0)
}

/// Locks a parent against quarantine and `forget`, and gives its row; `None` if it is gone.
fn lock(tenant: i64, id: Id) -> Option<Rows> {
    static LOCK: Statement = Statement::new(
        "SELECT * FROM agent_memory.memory_row WHERE ctid = ANY ($1) FOR KEY SHARE",
        &[spi::TIDS],
    );
    let table = Table::read(c"memory_row");
    // The row may be replaced by a newer version while this waits for it.
    loop {
        let snapshot = Snapshot::latest();
        let tid: Tid = table.scan(c"memory_row_pkey", &snapshot).seek(&values![tenant, id]).previous()?.tid();
        let locked = LOCK.run_in(&snapshot, &values![&[tid][..]]);
        if locked.count > 0 {
            return Some(locked);
        }
    }
}

pub fn before_commit() {
    let cited = CITED.take();
    let Some(scope) = cited.values().next().map(|parent| parent.scope.clone()) else { return };
    owner::finish_writes(|| {
        let _scope = scope.enter();
        recheck(scope.tenant, &cited);
    });
}

fn recheck(tenant: i64, cited: &BTreeMap<Id, Cited>) {
    static LOCK_MARKS: Statement =
        Statement::new("SELECT agent_memory._lock_marks($1, to_change => false)", &[BIGINT]);
    static FOLLOW: Statement =
        Statement::new("SELECT agent_memory._follow_parents($1, $2, $3, $4)", &[BIGINT, UUIDS, UUIDS, UUIDS]);
    let (mut to_reblock, mut to_hide, mut gone) = (Vec::<Id>::new(), Vec::<Id>::new(), Vec::new());
    for (&id, parent) in cited {
        let Some(rows) = lock(tenant, id) else {
            gone.push((id, parent));
            continue;
        };
        let row = rows.only();
        if row.get::<bool>(c"blocked") != parent.blocked {
            to_reblock.extend(&parent.children);
        }
        // This transaction's own `forget` has dealt with the children already.
        if parent.can_be_withdrawn && row.get(c"forgotten") && !rows::is_own(tenant, id) {
            to_hide.extend(&parent.children);
        }
    }
    if !gone.is_empty() {
        // What is gone has no row to lock, so this waits for any quarantine in the tenant.
        LOCK_MARKS.run(&values![tenant]);
        let snapshot = Snapshot::latest();
        for (id, parent) in gone {
            if has_marks_above(tenant, id, &snapshot) != parent.blocked {
                to_reblock.extend(&parent.children);
            }
            if parent.can_be_withdrawn && was_erased(tenant, id, &snapshot) {
                to_hide.extend(&parent.children);
            }
        }
    }
    if to_reblock.is_empty() && to_hide.is_empty() {
        return;
    }
    if system::is_repeatable() {
        fail(
            Code::ERRCODE_T_R_SERIALIZATION_FAILURE,
            "could not serialize access: a memory in derived_from was quarantined, restored or forgotten meanwhile",
            "Retry the transaction.",
        );
    }
    let written: Vec<Id> = cited.values().flat_map(|parent| &parent.children).copied().collect();
    FOLLOW.run(&values![tenant, &written[..], &to_reblock[..], &to_hide[..]]);
}

/// As against having expired.
fn was_erased(tenant: i64, id: Id, snapshot: &Snapshot) -> bool {
    Table::read(c"write_event")
        .scan(c"write_event_memory", snapshot)
        .seek(&values![tenant, id])
        .any(|entry| &*entry.get::<Text>(c"action") == "erase")
}

#[pg_extern(sql = false)]
fn latest_children<'a>(call: Call<'a>, tenant: i64, parents: Slice<'a, Id>) -> Option<Returned<'a>> {
    let (table, snapshot, mut children) =
        (Table::read(c"lineage_edge"), Snapshot::latest(), Vec::<Id>::new());
    let mut scan = table.scan(c"lineage_edge_pkey", &snapshot);
    for parent in parents.iter() {
        scan.seek(&values![tenant, *parent]).for_each(|edge| children.push(edge.get(c"child")));
    }
    call.value(children[..].into())
}
