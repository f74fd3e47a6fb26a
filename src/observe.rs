//! Sessions that have read untrusted input. A mark waits in memory for the commit, so no savepoint can undo it.

use crate::access::Access;
use crate::context::{self, Caller};
use crate::log::Event;
use crate::pg::call::{Call, export};
use crate::pg::snapshot::Snapshot;
use crate::pg::table::Table;
use crate::pg::time::{self, DAY, Timestamp};
use crate::pg::value::{Value, values};
use crate::pg::{Code, fail, system, with_scratch_memory};
use crate::source::Source;
use crate::tenant::{self, Tenant};
use crate::{ids, input};
use agent_memory_search::Id;
use std::cell::RefCell;

const LASTS: i64 = 30 * DAY;

struct Mark {
    id: Id,
    caller: Caller,
    source: String,
    source_ref: Option<String>,
}

thread_local!(static MARKS: RefCell<Vec<Mark>> = const { RefCell::new(Vec::new()) });

pub fn reset() {
    MARKS.take();
}

fn observe(call: &Call) {
    let caller = Caller::enter(call, 2, &[Access::Agent, Access::Sandbox]);
    system::require_writable(c"observe()");
    let source = input::required_text("source", call.optional(0));
    let source_ref = input::text("source_ref", call.optional(1)).map(str::to_owned);
    Source::get(caller.context.tenant, source, &Snapshot::statement());
    if caller.subject.is_none() || caller.session.is_none() {
        fail(
            Code::ERRCODE_NULL_VALUE_NOT_ALLOWED,
            "observe needs a subject and a session",
            "Pass subject => ... and session => ... to this call or to set_context.",
        );
    }
    let mark = Mark { id: ids::next(), caller, source: source.to_owned(), source_ref };
    MARKS.with_borrow_mut(|marks| marks.push(mark));
}

pub fn store() {
    for Mark { id, caller, source, source_ref } in MARKS.take() {
        with_scratch_memory(|| {
            tenant::lock(caller.context.tenant, false);
            let snapshot = Snapshot::latest();
            Table::write(c"observation").insert(&[
                (c"tenant_id", Value::of(Tenant::get(caller.context.tenant, &snapshot).id)),
                (c"id", Value::of(id)),
                (c"expires_at", Value::of(ids::time_of(id) + LASTS)),
                (c"subject", Value::of(caller.subject())),
                (c"session", Value::of(caller.session())),
                (c"source", Value::of(source.as_str())),
                (c"source_ref", Value::of(source_ref)),
            ]);
            Event { action: "observe", memory: None, source: &source, held_because: None }
                .append_as(id, &caller);
        });
    }
}

/// Without a session, any of the subject's sessions counts.
pub fn is_observed(tenant: i64, subject: Option<&str>, session: Option<&str>, snapshot: &Snapshot) -> bool {
    // This transaction's marks are all for the context's session.
    if MARKS.with_borrow(|marks| !marks.is_empty()) {
        return true;
    }
    let prefix = values![tenant, subject, session];
    subject.is_some()
        && Table::read(c"observation")
            .scan(c"observation_pkey", snapshot)
            .seek(&prefix[..2 + usize::from(session.is_some())])
            .any(|row| row.get::<Timestamp>(c"expires_at") > time::statement_start())
}

fn context_is_observed() -> bool {
    let context = context::current();
    is_observed(context.tenant, context.subject.as_deref(), context.session.as_deref(), &Snapshot::latest())
}

export! {
    am_observe => observe,
    am_observed => |_| context_is_observed(),
}
