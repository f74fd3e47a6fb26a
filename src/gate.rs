//! The way from proposed ids to the rows that a caller receives: its criteria first, then the policy.

use crate::pg::array::List;
use crate::pg::call::Call;
use crate::pg::fetch::{self, Fetcher};
use crate::pg::json::Jsonb;
use crate::pg::row::Row;
use crate::pg::scan::{Compare, Condition, Scan};
use crate::pg::snapshot::Snapshot;
use crate::pg::spi::{self, Statement};
use crate::pg::table::Table;
use crate::pg::time::{self, Timestamp};
use crate::pg::value::{Tid, Value, values};
use crate::pg::{check_interrupts, with_scratch_memory};
use crate::scope::Scope;
use agent_memory_search::Id;
use agent_memory_search::filter::Filter;
use agent_memory_search::rank::{Recheck, Turn};
use agent_memory_search::segment::Entry;
use foldhash::HashMap;

/// The columns of the type `memory`.
macro_rules! memory_columns {
    () => {
        "id, content, source, source_ref, subject, session, written_by, key, metadata, created_at, expires_at,
         trusted, reviewed, held_because, NULL::float8, NULL::float8"
    };
}
pub(crate) use memory_columns;

pub static FETCH: Statement = Statement::new(
    concat!("SELECT ", memory_columns!(), " FROM agent_memory.memory_row WHERE ctid = ANY ($1)"),
    &[spi::TIDS],
);

/// A long run of hidden memories in a session parts the ones on either side.
const FURTHEST_NEIGHBOUR: usize = 8;

/// Hidden memories are in no audience's index.
pub fn is_hidden(row: Row) -> bool {
    [c"forgotten", c"superseded", c"blocked"].into_iter().any(|state| row.get(state))
}

pub fn is_live(row: Row) -> bool {
    !is_hidden(row)
        && row.optional::<Timestamp>(c"expires_at").is_none_or(|end| end > time::statement_start())
}

/// Stored metadata has passed the limits.
pub fn metadata(row: Row) -> serde_json::Value {
    row.get::<Jsonb>(c"metadata").read(usize::MAX - 1, 64).unwrap_or_default()
}

#[derive(Default)]
pub struct Criteria<'a> {
    pub filter: Option<Filter<'a>>,
    pub sources: Option<Vec<&'a str>>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    pub key: Option<&'a str>,
    pub key_prefix: Option<&'a str>,
    /// Sorted.
    pub left_out: Vec<Id>,
}

impl Criteria<'_> {
    pub fn pass(&self, row: Row) -> bool {
        let (written, key) = (|| row.get::<Timestamp>(c"created_at"), || row.optional::<&str>(c"key"));
        self.since.is_none_or(|since| written() >= since)
            && self.until.is_none_or(|until| written() < until)
            && self.sources.as_ref().is_none_or(|sources| sources.contains(&row.get(c"source")))
            && self.key.is_none_or(|wanted| key() == Some(wanted))
            && self.key_prefix.is_none_or(|prefix| key().is_some_and(|key| key.starts_with(prefix)))
            && self
                .filter
                .as_ref()
                .is_none_or(|filter| with_scratch_memory(|| filter.matches(&metadata(row), check_interrupts)))
    }
}

pub struct Gate<'a> {
    scope: &'a Scope,
    criteria: &'a Criteria<'a>,
    table: &'a Table,
    snapshot: &'a Snapshot,
    by_address: Fetcher<'a>,
    by_id: Scan<'a>,
    by_session: Option<Scan<'a>>,
    admitted: HashMap<Id, Row<'a>>,
}

impl<'a> Gate<'a> {
    /// `table` is `memory_row`, and `snapshot` is the active one.
    pub fn new(scope: &'a Scope, criteria: &'a Criteria, table: &'a Table, snapshot: &'a Snapshot) -> Self {
        let by_id = table.scan(c"memory_row_pkey", snapshot);
        Self {
            scope,
            criteria,
            table,
            snapshot,
            by_address: table.fetcher(snapshot, 256),
            by_id,
            by_session: None,
            admitted: HashMap::default(),
        }
    }

    /// Makes admitted memories the call's result, each with its score and similarity.
    pub fn show(&self, call: &Call, memories: impl Iterator<Item = (Id, Option<f32>, Option<f32>)>) {
        let rows = call.rows();
        for (id, score, similarity) in memories {
            let mut columns = self.admitted[&id].values();
            columns.truncate(columns.len() - 2);
            columns.extend([score, similarity].map(|number| Value::of(number.map(f64::from))));
            rows.push(&columns);
        }
    }
}

impl Recheck for Gate<'_> {
    fn admit(&mut self, entries: &[Entry]) -> Vec<bool> {
        let (tenant, criteria, mut tids) = (self.scope.tenant, self.criteria, Vec::new());
        let [tenant_column, id_column] = [c"tenant_id", c"id"].map(|name| self.table.column(name));
        for batch in entries.chunks(fetch::BATCH) {
            let pinned = self.by_address.fetch(batch.iter().map(|entry| Tid(entry.row)));
            with_scratch_memory(|| {
                for (Entry { id, .. }, pinned) in batch.iter().copied().zip(&pinned) {
                    let hinted = pinned
                        .row()
                        .filter(|row| (row.get(tenant_column), row.get(id_column)) == (tenant, id));
                    if criteria.left_out.binary_search(&id).is_ok() {
                        continue;
                    }
                    let row = match hinted {
                        None => self.by_id.seek(&values![tenant, id]).next(),
                        found => found,
                    };
                    tids.extend(row.filter(|row| criteria.pass(*row)).map(Row::tid));
                }
            });
        }
        if !tids.is_empty() {
            let rows = self.scope.during(|| FETCH.read(&values![List(&tids)]));
            self.admitted.extend(rows.into_iter().map(|row| (row.get(1), row)));
        }
        entries.iter().map(|entry| self.admitted.contains_key(&{ entry.id })).collect()
    }

    fn turn(&mut self, id: Id) -> Turn {
        let row = self.admitted[&id];
        with_scratch_memory(|| Turn::new(row.optional(c"session"), row.get(c"content")))
    }

    fn around(&mut self, id: Id, reach: usize, micros: i64) -> [Vec<Id>; 2] {
        let row = self.admitted[&id];
        let prefix = [
            Value::of(self.scope.tenant),
            row.value(c"subject"),
            row.value(c"session"),
            row.value(c"trusted"),
        ];
        if prefix.iter().any(|value| value.is_null()) {
            return Default::default();
        }
        let scan =
            self.by_session.get_or_insert_with(|| self.table.scan(c"memory_row_session", self.snapshot));
        // A B-tree scan reads its page to the end of its range, so a narrow range is tried first.
        [(Compare::Below, Compare::AtLeast, -micros), (Compare::Above, Compare::AtMost, micros)].map(
            |(side, within, reaching)| {
                let range = [
                    (5, side, Value::of(id)),
                    (5, within, Value::of(Id::new(id.micros().saturating_add(reaching), 0))),
                ];
                let mut nearest = |range: &[Condition]| -> Vec<Id> {
                    scan.seek_where(&prefix, range);
                    let step =
                        || scan.step(side == Compare::Above).map(|row| is_live(row).then(|| row.get(c"id")));
                    std::iter::from_fn(step).take(FURTHEST_NEIGHBOUR).flatten().take(reach).collect()
                };
                Some(nearest(&range))
                    .filter(|near| near.len() == reach)
                    .unwrap_or_else(|| nearest(&range[..1]))
            },
        )
    }
}
