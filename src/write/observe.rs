//! Sessions that have read untrusted input. A mark waits in memory for the commit, so no savepoint can undo it.

use super::log::Event;
use crate::caller::access::Access;
use crate::caller::context::{self, Named};
use crate::caller::{Caller, input};
use crate::ids;
use crate::pg::insert::Insert;
use crate::pg::snapshot::Snapshot;
use crate::pg::spi::{BIGINT, Rows, Statement, TEXT, TIDS, TIMESTAMP, UUID};
use crate::pg::table::Table;
use crate::pg::time::{self, DAY, Timestamp};
use crate::pg::value::values;
use crate::pg::varlena::Text;
use crate::pg::{Code, fail, owner, system};
use crate::tenant::source::Source;
use crate::tenant::{self, Tenant};
use agent_memory_search::Id;
use pgrx::pg_extern;
use std::cell::RefCell;

const LASTS: i64 = 30 * DAY;
/// A mark that is renewed gets a new entry in the log only after this long, so that a session's record stays small.
const LOGGED_EVERY: i64 = DAY / 24;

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

#[pg_extern(sql = false)]
fn observe(
    source: Option<&str>,
    source_ref: Option<&str>,
    tenant: Option<&str>,
    subject: Option<&str>,
    session: Option<&str>,
) {
    let caller = Caller::enter(Named::new(tenant, subject, session), &[Access::Agent, Access::Sandbox]);
    system::require_writable(c"observe()");
    let source = input::required_text("source", source);
    let source_ref = input::text("source_ref", source_ref);
    Source::get(caller.context.tenant, source, &Snapshot::statement());
    if caller.subject.is_none() || caller.session.is_none() {
        fail(
            Code::ERRCODE_NULL_VALUE_NOT_ALLOWED,
            "observe needs a subject and a session",
            "Pass subject => ... and session => ... to this call or to set_context.",
        );
    }
    mark(&caller, source, source_ref);
}

/// The caller has a subject and a session. A session has one mark for each source.
pub fn mark(caller: &Caller, source: &str, source_ref: Option<&str>) {
    let mark = Mark {
        id: ids::next(),
        caller: caller.clone(),
        source: source.to_owned(),
        source_ref: source_ref.map(str::to_owned),
    };
    MARKS.with_borrow_mut(|marks| {
        marks.retain(|earlier| earlier.source != source);
        marks.push(mark);
    });
}

pub fn store() {
    MARKS.take().into_iter().for_each(|mark| owner::finish_writes(|| mark.store()));
}

impl Mark {
    fn store(&self) {
        static INSERT: Insert = Insert::new(
            c"observation",
            "INSERT INTO agent_memory.observation (tenant_id, id, expires_at, subject, session, source, source_ref)
             VALUES ($1, $2, $3, $4, $5, $6, $7)",
            &[BIGINT, UUID, TIMESTAMP, TEXT, TEXT, TEXT, TEXT],
        );
        // One that another transaction is renewing is left for the next time.
        static REMOVE: Statement = Statement::new(
            "DELETE FROM agent_memory.observation
             WHERE ctid = ANY (ARRAY(SELECT ctid FROM agent_memory.observation WHERE ctid = ANY ($1) FOR UPDATE SKIP LOCKED))
             RETURNING id",
            &[TIDS],
        );
        let caller = &self.caller;
        tenant::lock(caller.context.tenant, false);
        let (snapshot, _scope) = (Snapshot::latest(), caller.write_scope().enter());
        let (tenant, mut earlier) = (Tenant::get(caller.context.tenant, &snapshot).id, Vec::new());
        Table::read(c"observation")
            .scan(c"observation_pkey", &snapshot)
            .seek(&values![tenant, caller.subject(), caller.session()])
            .for_each(|row| earlier.extend((*row.get::<Text>(c"source") == self.source).then(|| row.tid())));
        // A mark has the id of its entry in the log.
        let removed = (!earlier.is_empty()).then(|| REMOVE.run_in(&snapshot, &values![&earlier[..]]));
        let logged = removed.iter().flat_map(Rows::iter).map(|row| row.get::<Id>(c"id")).max();
        let logged = logged.filter(|entry| self.id.micros() - entry.micros() < LOGGED_EVERY);
        let (id, end) = (logged.unwrap_or(self.id), ids::time_of(self.id) + LASTS);
        INSERT.run(&values![
            tenant,
            id,
            end,
            caller.subject(),
            caller.session(),
            &*self.source,
            self.source_ref.as_deref()
        ]);
        if logged.is_none() {
            Event { action: "observe", source: &self.source, ..Event::default() }.append_as(id, caller);
        }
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

#[pg_extern(sql = false)]
fn context_is_observed() -> bool {
    let context = context::current();
    is_observed(context.tenant, context.subject.as_deref(), context.session.as_deref(), &Snapshot::latest())
}
