//! The way from proposed ids to the rows that a caller receives: its criteria first, then the policy.

use super::criteria::Criteria;
use crate::caller::scope::Scope;
use crate::index::rows::is_live;
use crate::pg::call::Call;
use crate::pg::check_interrupts;
use crate::pg::fetch::{Fetcher, Pinned};
use crate::pg::policy::Policies;
use crate::pg::row::Row;
use crate::pg::rows::Copies;
use crate::pg::scan::{Compare, Condition, Scan};
use crate::pg::snapshot::Snapshot;
use crate::pg::table::Table;
use crate::pg::value::{Tid, Value, values};
use crate::pg::varlena::{Slice, Text};
use agent_memory_search::Id;
use agent_memory_search::rank::{Profile, Recheck, Role};
use agent_memory_search::segment::Entry;
use foldhash::{HashMap, HashMapExt};
use std::cell::OnceCell;

/// A long run of facts or hidden memories in a session parts the ones on either side.
const FURTHEST_NEIGHBOUR: usize = 8;

static POLICIES: Policies =
    Policies::new(c"memory_row", "SELECT FROM agent_memory.memory_row WHERE ctid = ANY ($1)");

/// The places of the columns that ranking reads from every candidate.
struct ProfileColumns {
    content: usize,
    source: usize,
    session: usize,
    kind: usize,
    outdated_key: usize,
    occurred_at: usize,
}

impl ProfileColumns {
    fn of(table: &Table) -> Self {
        let [content, source, session, kind, outdated_key, occurred_at] =
            [c"content", c"source", c"session", c"kind", c"outdated_key", c"occurred_at"]
                .map(|name| table.column(name));
        Self { content, source, session, kind, outdated_key, occurred_at }
    }
}

pub struct RowCheck<'a> {
    scope: &'a Scope,
    criteria: &'a Criteria<'a>,
    table: &'a Table,
    snapshot: &'a Snapshot,
    by_address: Fetcher<'a>,
    by_id: Option<Scan<'a>>,
    by_session: Option<Scan<'a>>,
    columns: OnceCell<ProfileColumns>,
    /// What the policy let through, and where in that each memory is.
    rows: Copies<'a>,
    admitted: HashMap<Id, usize>,
}

impl<'a> RowCheck<'a> {
    /// `table` is `memory_row`.
    pub fn new(scope: &'a Scope, criteria: &'a Criteria, table: &'a Table, snapshot: &'a Snapshot) -> Self {
        Self {
            scope,
            criteria,
            table,
            snapshot,
            by_address: table.fetcher(snapshot),
            by_id: None,
            by_session: None,
            columns: OnceCell::new(),
            rows: Copies::of(table),
            admitted: HashMap::with_capacity(32),
        }
    }

    /// Makes admitted memories the call's result, each with its score and similarity.
    pub fn show(&self, call: Call, memories: impl Iterator<Item = (Id, Option<f32>, Option<f32>)>) {
        let mut rows = call.rows();
        for (id, score, similarity) in memories {
            rows.push_row(self.row(id), &values![score.map(f64::from), similarity.map(f64::from)]);
        }
    }

    /// The trusted version of a key that the subject of this row has now.
    fn current_version(&self, row: Row, key: &str) -> Option<Id> {
        let (subject, superseded, trusted) = (row.optional::<Text>(c"subject"), false, true);
        let mut scan = self.table.scan(c"memory_row_key", self.snapshot);
        let version =
            scan.seek(&values![self.scope.tenant, subject.as_deref(), key, superseded, trusted]).previous();
        version.map(|version| version.get(c"id"))
    }

    /// Of an admitted memory.
    fn row(&self, id: Id) -> Row<'_> {
        self.rows.get(self.admitted[&id])
    }

    fn profile_of(&self, row: Row) -> Profile {
        let columns = self.columns.get_or_init(|| ProfileColumns::of(self.table));
        let session = row.optional::<Text>(columns.session);
        let role = match row.optional::<Text>(columns.kind).as_deref() {
            Some("fact") => Role::Fact {
                turns: row.optional::<Slice<Id>>(c"derived_from").map_or(Vec::new(), |ids| ids.to_vec()),
            },
            Some(_) => match row.optional::<Text>(columns.outdated_key) {
                Some(key) => Role::OutdatedTurn { newer_fact: self.current_version(row, &key) },
                None => Role::Turn,
            },
            // Applications also store a conversation turn by turn, with `remember`.
            None if session.is_some() && &*row.get::<Text>(columns.source) == "user_message" => Role::Turn,
            None => Role::Note,
        };
        Profile::new(
            &row.get::<Text>(columns.content),
            session.as_deref(),
            row.get(columns.occurred_at),
            role,
        )
    }
}

impl Recheck for RowCheck<'_> {
    fn admit(&mut self, entries: &[Entry]) -> Vec<bool> {
        let (tenant, criteria, table, snapshot) =
            (self.scope.tenant, self.criteria, self.table, self.snapshot);
        let [tenant_column, id_column] = [c"tenant_id", c"id"].map(|name| table.column(name));
        let (_scope, mut policies) = (self.scope.enter(), POLICIES.judge(snapshot));
        let admit = |&Entry { id, row, .. }: &Entry| {
            if criteria.left_out.binary_search(&id).is_ok() {
                return false;
            }
            check_interrupts();
            let pinned = self.by_address.fetch(Tid(row));
            let is_it = |row: &Row| (row.get(tenant_column), row.get(id_column)) == (tenant, id);
            let row = pinned.as_ref().map(Pinned::row).filter(is_it).or_else(|| {
                let scan = self.by_id.get_or_insert_with(|| table.scan(c"memory_row_pkey", snapshot));
                // The newest version of a row tends to have the last entry, behind any dead ones.
                scan.seek(&values![tenant, id]).previous()
            });
            let shown = row.filter(|row| criteria.pass(*row) && policies.shows(*row));
            shown.map(|row| self.admitted.insert(id, self.rows.push(row))).is_some()
        };
        entries.iter().map(admit).collect()
    }

    fn profile(&mut self, id: Id) -> Profile {
        self.row(id).taken_apart(|row| self.profile_of(row))
    }

    fn around(&mut self, id: Id, reach: usize, micros: i64) -> [Vec<Id>; 2] {
        let row = self.row(id);
        let [Some(subject), Some(session)] =
            [c"subject", c"session"].map(|name| row.optional::<String>(name))
        else {
            return Default::default();
        };
        let prefix = values![self.scope.tenant, &*subject, &*session, row.get::<bool>(c"trusted")];
        let is_neighbour = |row: Row| {
            row.taken_apart(|row| is_live(row) && row.optional::<Text>(c"kind").as_deref() != Some("fact"))
        };
        let scan =
            self.by_session.get_or_insert_with(|| self.table.scan(c"memory_row_session", self.snapshot));
        // A B-tree scan reads its page to the end of its range, so a narrow range is tried first.
        [(Compare::Below, Compare::AtLeast, -micros), (Compare::Above, Compare::AtMost, micros)].map(
            |(side, within, reaching)| {
                let range = [
                    (5, side, Value::from(id)),
                    (5, within, Value::from(Id::new(id.micros().saturating_add(reaching), 0))),
                ];
                let mut nearest = |range: &[Condition]| -> Vec<Id> {
                    scan.seek_where(&prefix, range);
                    let step = || {
                        scan.step(side == Compare::Above).map(|row| is_neighbour(row).then(|| row.get(c"id")))
                    };
                    std::iter::from_fn(step).take(FURTHEST_NEIGHBOUR).flatten().take(reach).collect()
                };
                Some(nearest(&range))
                    .filter(|near| near.len() == reach)
                    .unwrap_or_else(|| nearest(&range[..1]))
            },
        )
    }
}
