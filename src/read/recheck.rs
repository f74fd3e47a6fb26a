//! The way from proposed ids to the rows that a caller receives: its criteria first, then the policy.

use super::criteria::Criteria;
use crate::caller::scope::Scope;
use crate::index::rows::{FETCH, is_live};
use crate::pg::call::Call;
use crate::pg::fetch::{self, Fetcher};
use crate::pg::row::Row;
use crate::pg::scan::{Compare, Condition, Scan};
use crate::pg::snapshot::Snapshot;
use crate::pg::spi::Rows;
use crate::pg::table::Table;
use crate::pg::value::{Tid, Value, values};
use crate::pg::varlena::{Slice, Text};
use agent_memory_search::Id;
use agent_memory_search::rank::{Profile, Recheck, Role};
use agent_memory_search::segment::Entry;
use foldhash::HashMap;
use std::cell::OnceCell;

/// A long run of facts or hidden memories in a session parts the ones on either side.
const FURTHEST_NEIGHBOUR: usize = 8;

/// How much of a row to prefetch: all but its long texts.
const ROW_BYTES: usize = 256;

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
    by_id: Scan<'a>,
    by_session: Option<Scan<'a>>,
    columns: OnceCell<ProfileColumns>,
    /// What the policy let through, and where in that each memory is.
    fetched: Vec<Rows>,
    admitted: HashMap<Id, (usize, usize)>,
}

impl<'a> RowCheck<'a> {
    /// `table` is `memory_row`.
    pub fn new(scope: &'a Scope, criteria: &'a Criteria, table: &'a Table, snapshot: &'a Snapshot) -> Self {
        let by_id = table.scan(c"memory_row_pkey", snapshot);
        Self {
            scope,
            criteria,
            table,
            snapshot,
            by_address: table.fetcher(snapshot, ROW_BYTES),
            by_id,
            by_session: None,
            columns: OnceCell::new(),
            fetched: Vec::new(),
            admitted: HashMap::default(),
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
        let (batch, place) = self.admitted[&id];
        self.fetched[batch].get(place).expect("a row that was fetched")
    }
}

impl Recheck for RowCheck<'_> {
    fn admit(&mut self, entries: &[Entry]) -> Vec<bool> {
        let (tenant, criteria, mut tids) = (self.scope.tenant, self.criteria, Vec::new());
        let [tenant_column, id_column] = [c"tenant_id", c"id"].map(|name| self.table.column(name));
        for batch in entries.chunks(fetch::BATCH) {
            let pinned = self.by_address.fetch(batch.iter().map(|entry| Tid(entry.row)));
            for (Entry { id, .. }, pinned) in batch.iter().copied().zip(&pinned) {
                let hinted =
                    pinned.row().filter(|row| (row.get(tenant_column), row.get(id_column)) == (tenant, id));
                if criteria.left_out.binary_search(&id).is_ok() {
                    continue;
                }
                let row = match hinted {
                    // The newest version of a row tends to have the last entry, behind any dead ones.
                    None => self.by_id.seek(&values![tenant, id]).previous(),
                    found => found,
                };
                tids.extend(row.filter(|row| criteria.pass(*row)).map(Row::tid));
            }
        }
        if !tids.is_empty() {
            let _scope = self.scope.enter();
            let rows = FETCH.read(self.snapshot, &values![&tids[..]]);
            let batch = self.fetched.len();
            self.admitted
                .extend(rows.iter().enumerate().map(|(place, row)| (row.get(c"id"), (batch, place))));
            self.fetched.push(rows);
        }
        entries.iter().map(|entry| self.admitted.contains_key(&{ entry.id })).collect()
    }

    fn profile(&mut self, id: Id) -> Profile {
        let (row, columns) = (self.row(id), self.columns.get_or_init(|| ProfileColumns::of(self.table)));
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

    fn around(&mut self, id: Id, reach: usize, micros: i64) -> [Vec<Id>; 2] {
        let row = self.row(id);
        let [Some(subject), Some(session)] =
            [c"subject", c"session"].map(|name| row.optional::<String>(name))
        else {
            return Default::default();
        };
        let prefix = values![self.scope.tenant, &*subject, &*session, row.get::<bool>(c"trusted")];
        let is_neighbour =
            |row: Row| is_live(row) && row.optional::<Text>(c"kind").as_deref() != Some("fact");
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
