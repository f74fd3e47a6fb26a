//! `recall`. Rule 8: it searches the caller's audience, and nothing else.

use super::criteria::{Criteria, parse_filter};
use super::recheck::RowCheck;
use super::record::{self, Outcome};
use crate::caller::context::Named;
use crate::caller::input;
use crate::caller::scope::Scope;
use crate::index::store::Storage;
use crate::index::{self, Audience};
use crate::pg::call::Call;
use crate::pg::error::invalid;
use crate::pg::json::Jsonb;
use crate::pg::snapshot::Snapshot;
use crate::pg::table::Table;
use crate::pg::time::{self, SqlTime};
use crate::pg::varlena::Slice;
use crate::tenant::Tenant;
use crate::tenant::source::Source;
use agent_memory_search::rank::{self, Hit, Query};
use agent_memory_search::{Id, period};
use pgrx::{Array, pg_extern};
use std::ops::Range;
use std::rc::Rc;

const MAX_SOURCES: usize = 256;

/// The arguments of `recall` that say what to look for.
struct Question<'a> {
    query: Option<&'a str>,
    embedding: Option<Slice<'a, f64>>,
    k: Option<i32>,
    filter: Option<Jsonb<'a>>,
    sources: Option<Array<'a, &'a str>>,
    since: Option<SqlTime>,
    until: Option<SqlTime>,
    model: Option<&'a str>,
}

/// The times that a query names, read in the session's time zone, as the index counts them.
fn periods(query: &str) -> Vec<Range<i64>> {
    let start = |day| time::to_unix(time::local_midnight(day));
    let named = period::named_in(query, time::local_day(time::statement_start()));
    named.into_iter().map(|days| start(days.start)..start(days.end)).collect()
}

/// `record` runs before any row is returned.
fn search(call: Call, question: &Question, scope: &Scope, left_out: Vec<Id>, record: impl FnOnce(Outcome)) {
    index::pending::flush(index::pending::Occasion::Read);
    let snapshot = Snapshot::statement();
    let tenant = Tenant::get(scope.tenant, &snapshot);
    tenant.require_model(input::text("model", question.model));
    let text = input::text("query", question.query);
    let vector = question.embedding.as_ref().map(|array| input::embedding(array, tenant.dimensions));
    let mode = match (text, &vector) {
        (Some(_), Some(_)) => "hybrid",
        (Some(_), None) => "keyword",
        (None, Some(_)) => "vector",
        (None, None) => {
            invalid("recall needs a query, an embedding or both", "To read without searching, call list.")
        }
    };
    let k = input::k(question.k);
    let filter = input::object("filter", question.filter.as_ref());
    let sources = question.sources.as_ref().map(|array| input::names("sources", array, MAX_SOURCES));
    for name in sources.iter().flatten() {
        Source::get(tenant.id, input::required_text("source", Some(name)), &snapshot);
    }
    let [since, until] = [question.since, question.until].map(|time| time.map(SqlTime::into_inner));
    let criteria = Criteria {
        filter: parse_filter(filter.as_ref()),
        sources,
        since,
        until,
        left_out,
        ..Criteria::default()
    };

    let words = text.map(|text| index::with_analyzer(&tenant, |analyzer| analyzer.query(text)));
    let periods = text.map(periods).unwrap_or_default();
    let query = Query {
        words: words.as_deref(),
        vector: vector.as_deref(),
        periods: &periods,
        conditions: &criteria.conditions(),
        k,
    };
    let (storage, memories) = (Storage::open(), Table::read(c"memory_row"));
    let mut reader = storage.reader(tenant.id, &snapshot);
    let segments = index::search::open(&tenant, &Audience::searched_in(scope), &mut reader, &snapshot);
    let mut rows = RowCheck::new(scope, &criteria, &memories, &snapshot);
    let hits = index::or_raise_damage(rank::top(&mut reader, &mut rows, segments, &query));

    let shown: Vec<Id> = hits.iter().map(Hit::id).collect();
    record(Outcome { tenant: &tenant, mode, k, filter: filter.as_ref(), criteria: &criteria, shown: &shown });
    rows.show(call, hits.iter().map(|hit| (hit.id(), Some(hit.score), hit.similarity)));
}

#[pg_extern(sql = false)]
fn recall<'a>(
    call: Call<'a>,
    query: Option<&'a str>,
    embedding: Option<Slice<'a, f64>>,
    k: Option<i32>,
    filter: Option<Jsonb<'a>>,
    sources: Option<Array<'a, &'a str>>,
    since: Option<SqlTime>,
    until: Option<SqlTime>,
    tenant: Option<&str>,
    subject: Option<&str>,
    session: Option<&str>,
    model: Option<&'a str>,
) {
    let (caller, scope) = super::enter(Named::new(tenant, subject, session));
    let question = Question { query, embedding, k, filter, sources, since, until, model };
    search(call, &question, &scope, Vec::new(), |outcome| record::append(&caller, &outcome));
}

#[pg_extern(sql = false)]
fn search_off_the_record<'a>(
    call: Call<'a>,
    query: Option<&'a str>,
    embedding: Option<Slice<'a, f64>>,
    k: Option<i32>,
    filter: Option<Jsonb<'a>>,
    sources: Option<Array<'a, &'a str>>,
    since: Option<SqlTime>,
    until: Option<SqlTime>,
    tenant: i64,
    subject: Option<&str>,
    with_held: Option<bool>,
    left_out: Option<Slice<'a, Id>>,
) {
    let scope = Scope::reader(tenant, subject.map(Rc::from), with_held == Some(true));
    let left_out = left_out.map(|ids| input::ids("left_out", &ids, usize::MAX)).unwrap_or_default();
    search(
        call,
        &Question { query, embedding, k, filter, sources, since, until, model: None },
        &scope,
        left_out,
        |_| (),
    );
}
