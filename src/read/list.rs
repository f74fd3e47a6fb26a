//! `list`: the caller's audience, newest first.

use super::criteria::{Criteria, parse_filter};
use super::recheck::RowCheck;
use super::record::{self, Outcome};
use crate::caller::access::Access;
use crate::caller::context::Named;
use crate::caller::input;
use crate::index::rows::is_unexpired;
use crate::index::store::Storage;
use crate::index::{self, Audience};
use crate::pg::call::{self, Call};
use crate::pg::error::deny;
use crate::pg::json::Jsonb;
use crate::pg::row::Row;
use crate::pg::scan::Compare;
use crate::pg::snapshot::Snapshot;
use crate::pg::table::Table;
use crate::pg::time::SqlTime;
use crate::pg::value::{Value, values};
use crate::pg::varlena::Slice;
use crate::tenant::Tenant;
use agent_memory_search::Id;
use agent_memory_search::filter::Condition;
use agent_memory_search::rank::{self, Recheck};
use agent_memory_search::segment::Entry;
use pgrx::{Uuid, pg_extern};
use std::ops::ControlFlow::{self, Break, Continue};

const MAX_IDS: usize = 100_000;
/// Batches grow while the recheck turns their memories away, up to 1 MiB of ids.
const MAX_BATCH: usize = 1 << 16;
/// With more keys under a prefix than this for each one wanted, walking from the newest finds them sooner.
const KEYS_PER_WANTED: usize = 50;

struct Search<'a> {
    tenant: &'a Tenant,
    audiences: Vec<Audience>,
    criteria: &'a Criteria<'a>,
    /// What the index can tell of the filter.
    conditions: Vec<Condition>,
    with_hidden: bool,
    table: &'a Table,
    snapshot: &'a Snapshot,
}

impl Search<'_> {
    /// The newest `count` before an id that look like matches, newest last.
    fn newest(&self, before: Id, count: usize) -> Vec<Id> {
        if self.conditions.is_empty() {
            return self.walk(before, count);
        }
        let storage = Storage::open();
        let mut reader = storage.reader(self.tenant.id, self.snapshot);
        let segments = index::search::open(self.tenant, &self.audiences, &mut reader, self.snapshot);
        index::or_raise_damage(rank::newest(&mut reader, segments, &self.conditions, before, count))
    }

    fn walk(&self, before: Id, count: usize) -> Vec<Id> {
        let mut ids = Vec::new();
        for index in
            [c"memory_row_newest"].into_iter().chain(self.with_hidden.then_some(c"memory_row_hidden"))
        {
            let mut scan = self.table.scan(index, self.snapshot);
            for audience in &self.audiences {
                scan.seek_where(
                    &values![audience.tenant, audience.owner(), audience.trusted],
                    &[(4, Compare::Below, Value::from(before))],
                );
                let matching =
                    |row: Row| (is_unexpired(row) && self.criteria.pass(row)).then(|| row.get::<Id>(c"id"));
                ids.extend(std::iter::from_fn(|| scan.previous().map(matching)).flatten().take(count));
            }
        }
        ids.sort_unstable();
        ids.split_off(ids.len().saturating_sub(count))
    }

    /// The memories with the key or the prefix, newest last; `None` if they are more than `most`.
    fn by_key(&self, most: usize) -> Option<Vec<Id>> {
        let start = self.criteria.key.or(self.criteria.key_prefix)?;
        let compare = if self.criteria.key.is_some() { Compare::Equal } else { Compare::AtLeast };
        let (mut scan, mut ids) = (self.table.scan(c"memory_row_key", self.snapshot), Vec::new());
        // The last character, repeated past the limit on keys, sorts after every key with this prefix.
        let end =
            format!("{start}{}", char::MAX.to_string().repeat(input::KEY_BYTES / char::MAX.len_utf8() + 1));
        let keys = [
            (3, compare, Value::from(start)),
            (3, Compare::Below, Value::from(&*end)),
            (4, Compare::Equal, Value::from(false)),
        ];
        // The last condition leaves out superseded versions.
        let keys = &keys[..keys.len() - usize::from(self.with_hidden)];
        for audience in self.audiences.iter().filter(|audience| audience.trusted) {
            let too_many = scan.seek_where(&values![audience.tenant, audience.owner()], keys).any(|row| {
                ids.push(row.get(c"id"));
                ids.len() > most
            });
            if too_many {
                return None;
            }
        }
        ids.sort_unstable();
        Some(ids)
    }
}

/// Adds those that pass the recheck, newest first, until there are k.
fn admit(rows: &mut RowCheck, newest_last: &[Id], shown: &mut Vec<Id>, k: usize) -> ControlFlow<()> {
    for batch in newest_last.rchunks(k.max(16)) {
        let entries: Vec<Entry> = batch.iter().copied().map(Entry::from).collect();
        shown.extend(
            batch.iter().zip(rows.admit(&entries)).rev().filter_map(|(id, admitted)| admitted.then_some(id)),
        );
        if shown.len() >= k {
            shown.truncate(k);
            return Break(());
        }
    }
    Continue(())
}

#[pg_extern(sql = false)]
fn list<'a>(
    call: Call<'a>,
    ids: Option<Slice<'a, Id>>,
    key: Option<&str>,
    key_prefix: Option<&str>,
    filter: Option<Jsonb<'a>>,
    k: Option<i32>,
    before: Option<Uuid>,
    tenant: Option<&str>,
    subject: Option<&str>,
    session: Option<&str>,
    since: Option<SqlTime>,
    until: Option<SqlTime>,
    versions: Option<bool>,
    expires_before: Option<SqlTime>,
    forgotten: Option<bool>,
) {
    let (caller, mut scope) = super::enter(Named::new(tenant, subject, session));
    (scope.shows.superseded, scope.shows.forgotten) = (versions == Some(true), forgotten == Some(true));
    if scope.shows.forgotten && caller.context.access != Access::SelfService {
        deny(
            "only self_service lists forgotten memories",
            "Reviewers and auditors find them in the view memories.",
        );
    }
    let [since, until, expires_before] =
        [since, until, expires_before].map(|time| time.map(SqlTime::into_inner));
    let ids = ids.map(|ids| input::ids("ids", &ids, MAX_IDS));
    let (key, key_prefix) = (input::text("key", key), input::text("key_prefix", key_prefix));
    let filter = input::object("filter", filter.as_ref());
    let criteria = Criteria {
        filter: parse_filter(filter.as_ref()),
        key,
        key_prefix,
        since,
        until,
        expires_before,
        only_forgotten: scope.shows.forgotten,
        ..Criteria::default()
    };
    let k = input::k(k);
    let mut before = before.map_or(Id([0xff; 16]), call::id);

    // Hidden memories are in no search index.
    let with_hidden = scope.shows.superseded || scope.shows.forgotten;
    let conditions = if with_hidden { Vec::new() } else { criteria.conditions() };
    if !conditions.is_empty() {
        index::pending::flush(index::pending::Occasion::Read);
    }
    let snapshot = Snapshot::statement();
    let (tenant, table) = (Tenant::get(scope.tenant, &snapshot), Table::read(c"memory_row"));
    let search = Search {
        tenant: &tenant,
        audiences: Audience::searched_in(&scope),
        criteria: &criteria,
        conditions,
        with_hidden,
        table: &table,
        snapshot: &snapshot,
    };
    let mut rows = RowCheck::new(&scope, &criteria, &table, &snapshot);
    let mut shown = Vec::new();
    if let Some(ids) = ids.or_else(|| search.by_key(KEYS_PER_WANTED * k.max(100))) {
        _ = admit(&mut rows, &ids[..ids.partition_point(|id| *id < before)], &mut shown, k);
    } else {
        let mut count = k;
        loop {
            let batch = search.newest(before, count);
            if admit(&mut rows, &batch, &mut shown, k).is_break() || batch.len() < count {
                break;
            }
            (before, count) = (batch[0], MAX_BATCH.min(4 * count));
        }
    }
    record::append(
        &caller,
        &Outcome {
            tenant: &tenant,
            mode: "list",
            k,
            filter: filter.as_ref(),
            criteria: &criteria,
            shown: &shown,
        },
    );
    rows.show(call, shown.into_iter().map(|id| (id, None, None)));
}
