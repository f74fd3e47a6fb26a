//! `recall`. Rule 8: it searches the caller's audience, and nothing else.

use crate::access::Access;
use crate::context::Caller;
use crate::gate::{Criteria, Gate};
use crate::index::store::Storage;
use crate::index::{self, Audience};
use crate::input::{self, invalid};
use crate::pg::call::{Call, export};
use crate::pg::snapshot::Snapshot;
use crate::pg::table::Table;
use crate::pg::time;
use crate::scope::Scope;
use crate::source::Source;
use crate::spool;
use crate::tenant::Tenant;
use agent_memory_search::Id;
use agent_memory_search::filter::{Condition, Filter};
use agent_memory_search::rank::{self, Hit, Query};
use agent_memory_search::term::{self, Field};
use serde_json::Value as Json;
use std::rc::Rc;

const MAX_SOURCES: usize = 256;

/// What a call searched for and found, as the record needs it.
pub struct Outcome<'a> {
    pub tenant: &'a Tenant,
    pub mode: &'static str,
    pub k: usize,
    pub filter: Option<&'a Json>,
    pub criteria: &'a Criteria<'a>,
    pub shown: &'a [Id],
}

/// Reviewers and auditors are shown what an agent would see.
pub fn reader(call: &Call, first: usize) -> (Caller, Scope) {
    let caller = Caller::enter(call, first, &Access::ALL);
    spool::require_recordable();
    let scope = Scope::audience(
        caller.context.tenant,
        caller.subject.clone(),
        caller.context.access == Access::Sandbox,
    );
    (caller, scope)
}

pub fn parse_filter(filter: Option<&Json>) -> Option<Filter<'_>> {
    let hint = "A filter is an object that metadata must contain, with $eq, $ne, $gt, $gte, $lt, $lte or $in at any depth.";
    filter.map(|filter| Filter::parse(filter).unwrap_or_else(|cause| invalid(cause, hint)))
}

fn conditions(criteria: &Criteria) -> Vec<Condition> {
    let mut conditions = criteria.filter.as_ref().map(Filter::conditions).unwrap_or_default();
    let exactly = |name: &&str| Field::SOURCE.exact(name.as_bytes())..=Field::SOURCE.exact(name.as_bytes());
    conditions.extend(criteria.sources.as_ref().map(|names| names.iter().map(exactly).collect()));
    if criteria.since.or(criteria.until).is_some() {
        let [first, last] = [criteria.since.unwrap_or(i64::MIN), criteria.until.unwrap_or(i64::MAX)]
            .map(time::to_unix)
            .map(term::time);
        conditions.push(vec![first..=last]);
    }
    conditions
}

/// The call's first seven arguments are recall's. `record` runs before any row is returned.
fn search(call: &Call, scope: &Scope, left_out: Vec<Id>, record: impl FnOnce(Outcome)) {
    index::pending::flush(false);
    let snapshot = Snapshot::statement();
    let tenant = Tenant::get(scope.tenant, &snapshot);
    let text = input::text("query", call.optional(0));
    let vector = call.optional(1).map(|array| input::embedding(array, tenant.dimensions));
    let mode = match (text, &vector) {
        (Some(_), Some(_)) => "hybrid",
        (Some(_), None) => "keyword",
        (None, Some(_)) => "vector",
        (None, None) => {
            invalid("recall needs a query, an embedding or both", "To read without searching, call list.")
        }
    };
    let k = input::k(call.optional(2));
    let filter = input::object("filter", call.optional(3));
    let sources = call.optional(4).map(|array| input::names("sources", array, MAX_SOURCES));
    for name in sources.iter().flatten() {
        Source::get(tenant.id, input::required_text("source", Some(name)), &snapshot);
    }
    let (since, until) = (call.optional(5), call.optional(6));
    let criteria = Criteria {
        filter: parse_filter(filter.as_ref()),
        sources,
        since,
        until,
        left_out,
        ..Criteria::default()
    };

    let words = text.map(|text| index::with_analyzer(&tenant, |analyzer| analyzer.query(text)));
    let query =
        Query { words: words.as_deref(), vector: vector.as_deref(), conditions: &conditions(&criteria), k };
    let segments = index::segments::open_all(&Audience::seen_in(scope), &snapshot);
    let memories = Table::read(c"memory_row");
    let mut gate = Gate::new(scope, &criteria, &memories, &snapshot);
    let hits = index::or_raise_damage(rank::top(
        &mut Storage::open().reader(tenant.id, &snapshot),
        &mut gate,
        segments,
        &query,
    ));

    let shown: Vec<Id> = hits.iter().map(Hit::id).collect();
    record(Outcome { tenant: &tenant, mode, k, filter: filter.as_ref(), criteria: &criteria, shown: &shown });
    gate.show(call, hits.iter().map(|hit| (hit.id(), Some(hit.score), hit.similarity)));
}

fn recall(call: &Call) {
    let (caller, scope) = reader(call, 7);
    search(call, &scope, Vec::new(), |outcome| spool::record(&caller, &outcome));
}

fn search_off_the_record(call: &Call) {
    let scope =
        Scope::audience(call.get(7), call.optional::<&str>(8).map(Rc::from), call.optional(9) == Some(true));
    let left_out =
        call.optional(10).map(|array| input::ids("left_out", array, usize::MAX)).unwrap_or_default();
    search(call, &scope, left_out, |_| ());
}

export! {
    am_recall => recall,
    am_search => search_off_the_record,
}
