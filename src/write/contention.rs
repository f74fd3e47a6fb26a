//! Keeping an agent's open transaction from standing in a reviewer's way.
//!
//! A reviewer who finds a memory locked closes its subject's gate, so that only transactions already under way can
//! keep it waiting. If the memory is poison and one of those outlasts a grace period, its session is ended.

use crate::caller::context::{self, Context};
use crate::pg::call;
use crate::pg::holder::{Backend, Holder};
use crate::pg::lock::{Class, Lock};
use crate::pg::snapshot::Snapshot;
use crate::pg::table::Table;
use crate::pg::value::values;
use crate::pg::{Code, fail};
use agent_memory_search::Id;
use pgrx::{Uuid, pg_extern};
use std::cell::Cell;
use xxhash_rust::xxh3::xxh3_64_with_seed;

thread_local! {
    static PASSED_GATES: Cell<bool> = const { Cell::new(false) };
    static HOLDS_MEMORIES: Cell<bool> = const { Cell::new(false) };
}

pub fn reset() {
    PASSED_GATES.set(false);
    HOLDS_MEMORIES.set(false);
}

/// `None` is the gate of the shared memories, which any subject may cite.
fn gate(tenant: i64, subject: Option<&str>) -> Lock {
    let name = xxh3_64_with_seed(subject.unwrap_or_default().as_bytes(), tenant as u64);
    Lock::new(Class::Gate, name as i64, false)
}

/// Held by a session that may be ended for a reviewer's sake.
fn yielding(backend: Backend) -> Lock {
    Lock::new(Class::Yielding, backend.pid().into(), true)
}

/// To be called before any write. A transaction waits here before it holds anything that another may need.
pub fn pass_gates(context: &Context) {
    if !context.access.oversees() && !PASSED_GATES.replace(true) {
        [context.subject.as_deref(), None]
            .into_iter()
            .for_each(|subject| gate(context.tenant, subject).wait_until_free());
    }
}

/// To be called before a transaction locks, changes or cites memories that exist already.
pub fn yield_to_reviewers(context: &Context) {
    if !context.access.oversees() {
        HOLDS_MEMORIES.set(true);
        // A rollback to a savepoint releases it along with the rows, so it is taken each time.
        yielding(Backend::own()).acquire();
    }
}

/// A prepared transaction has no session to end, so it could keep poison readable for as long as it liked.
pub fn before_prepare() {
    if HOLDS_MEMORIES.get() {
        fail(
            Code::ERRCODE_FEATURE_NOT_SUPPORTED,
            "cannot prepare a transaction that has changed or cited existing memories",
            "Commit it directly. A prepared transaction would hold up their quarantine.",
        );
    }
}

#[pg_extern(sql = false)]
fn before_locking() {
    let context = context::current();
    pass_gates(&context);
    yield_to_reviewers(&context);
}

/// A memory's subject, and the agents' sessions that hold it. None for a caller that is itself an agent or a user.
fn agents_holding(tenant: i64, id: Id) -> (Option<String>, Vec<Backend>) {
    let (table, snapshot) = (Table::read(c"memory_row"), Snapshot::latest());
    let mut scan = table.scan(c"memory_row_pkey", &snapshot);
    let Some(row) = scan.seek(&values![tenant, id]).next().filter(|_| !PASSED_GATES.get()) else {
        return (None, Vec::new());
    };
    let (subject, holders) = (row.optional(c"subject"), scan.holders());
    let backends = holders.iter().filter_map(Holder::backend);
    (subject, backends.filter(|backend| yielding(*backend).is_taken()).collect())
}

#[pg_extern(sql = false)]
fn close_gate(tenant: i64, id: Uuid) {
    let (subject, agents) = agents_holding(tenant, call::id(id));
    if !agents.is_empty() {
        gate(tenant, subject.as_deref()).acquire();
    }
}

#[pg_extern(sql = false)]
fn end_agents_holding(tenant: i64, id: Uuid) {
    for backend in agents_holding(tenant, call::id(id)).1 {
        pgrx::warning!(
            "ending the session of process {}, whose open transaction holds memory {id}",
            backend.pid()
        );
        backend.terminate();
    }
}
