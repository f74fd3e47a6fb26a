//! Rule 9: the record of each recall. It goes to a file, so that it needs no transaction and survives a rollback.

pub mod spool;

use super::criteria::Criteria;
use crate::caller::Caller;
use crate::ids;
use crate::pg::call::Call;
use crate::pg::json::Jsonb;
use crate::pg::settings::{self, STANDBY_RECALL_LOG, StandbyRecallLog};
use crate::pg::value::values;
use crate::pg::{Code, check_interrupts, fail, system};
use crate::tenant::Tenant;
use agent_memory_search::Id;
use agent_memory_search::record::{self, Record, Search};
use pgrx::pg_extern;
use serde_json::Value as Json;
use std::borrow::Cow;
use std::cell::RefCell;

/// What a call searched for and found, as the record needs it.
pub(super) struct Outcome<'a> {
    pub tenant: &'a Tenant,
    pub mode: &'static str,
    pub k: usize,
    pub filter: Option<&'a Json>,
    pub criteria: &'a Criteria<'a>,
    pub shown: &'a [Id],
}

thread_local! {
    /// Records of a tenant that this transaction created. The worker would take it for a dropped one.
    static EARLY: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

pub fn require_recordable() {
    if system::is_standby() && STANDBY_RECALL_LOG.get() == StandbyRecallLog::Refuse {
        fail(
            Code::ERRCODE_READ_ONLY_SQL_TRANSACTION,
            "a standby cannot store the record of a recall",
            "Use the primary, or set agent_memory.standby_recall_log = server_log on the standby.",
        );
    }
}

pub(super) fn append(caller: &Caller, outcome: &Outcome) {
    let filter = outcome.filter.map(recorded);
    let search = Search {
        tenant: outcome.tenant.id,
        actor: caller.context.role_name.as_str().into(),
        access: caller.context.access.name().into(),
        subject: caller.subject().map(Cow::from),
        session: caller.session().map(Cow::from),
        mode: outcome.mode.into(),
        k: outcome.k as i32,
        filter: filter.as_ref().map(ToString::to_string),
        sources: outcome
            .criteria
            .sources
            .as_ref()
            .map(|names| names.iter().copied().map(Cow::from).collect()),
        since: outcome.criteria.since,
        until: outcome.criteria.until,
    };
    let record = Record { id: ids::next(), shown: outcome.shown.into(), search };
    if system::is_standby() {
        return settings::log_record(&format!("agent_memory recall: {}", describe(&record, caller, outcome)));
    }
    let bytes = record.encode();
    spool::append(&bytes);
    if outcome.tenant.is_uncommitted {
        EARLY.with_borrow_mut(|early| early.extend(bytes));
    }
}

/// A read must not be a way to store data, so a long filter is recorded by its size alone.
fn recorded(filter: &Json) -> Cow<'_, Json> {
    const MOST_BYTES: usize = 4 << 10;
    match filter.to_string().len() {
        ..=MOST_BYTES => Cow::Borrowed(filter),
        bytes => Cow::Owned(serde_json::json!({ "$omitted": bytes })),
    }
}

fn describe(record: &Record, caller: &Caller, outcome: &Outcome) -> serde_json::Value {
    let mut line = serde_json::json!(record.search);
    line["id"] = record.id.to_string().into();
    line["tenant"] = caller.context.tenant_name.as_str().into();
    line["ids"] = record.shown.iter().map(Id::to_string).collect();
    line["filter"] = outcome.filter.map(recorded).map(Cow::into_owned).into();
    line["since"] = record.search.since.map(crate::pg::time::print).into();
    line["until"] = record.search.until.map(crate::pg::time::print).into();
    line
}

/// Appending a record twice is harmless.
pub fn before_commit() {
    let early = EARLY.take();
    if !early.is_empty() {
        spool::append(&early);
    }
}

pub fn reset() {
    EARLY.take();
}

#[pg_extern(sql = false)]
fn spooled_recalls(call: Call<'_>, tenant: Option<i64>, only: Option<&str>) {
    let mut rows = call.rows();
    let names = only.map_or_else(
        || spool::of_database(system::database()).map(|file| file.name()).collect(),
        |name| vec![name.to_owned()],
    );
    for name in names {
        let bytes = spool::read(&name);
        for Record { id, shown, search } in
            record::decode(&bytes).filter(|one| tenant.is_none_or(|id| id == one.search.tenant))
        {
            check_interrupts();
            let filter = search.filter.as_deref().map(Jsonb::parse);
            let sources: Option<Vec<&str>> =
                search.sources.as_ref().map(|names| names.iter().map(Cow::as_ref).collect());
            rows.push(&values![
                search.tenant,
                id,
                ids::time_of(id),
                &*search.actor,
                &*search.access,
                search.subject.as_deref(),
                search.session.as_deref(),
                &*search.mode,
                search.k,
                filter.as_ref(),
                sources.as_deref(),
                search.since,
                search.until,
                &*shown,
            ]);
        }
    }
}
