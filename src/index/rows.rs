//! The memories' own rows, to which the index points.

use super::Audience;
use crate::pg::json::{Jsonb, Limits};
use crate::pg::row::Row;
use crate::pg::snapshot::Snapshot;
use crate::pg::spi::{self, Statement};
use crate::pg::table::Table;
use crate::pg::time::{self, Timestamp};
use crate::pg::value::values;
use agent_memory_search::Id;

/// The rows with these ids, in their order, as far as the policy shows them.
pub static BY_ID: Statement = Statement::new(
    "SELECT m.* FROM unnest($2) named (id),
         LATERAL (SELECT * FROM agent_memory.memory_row m WHERE m.tenant_id = $1 AND m.id = named.id OFFSET 0) m",
    &[spi::BIGINT, spi::UUIDS],
);

/// Whether the running transaction was the last to change this memory.
pub fn is_own(tenant: i64, id: Id) -> bool {
    Table::read(c"memory_row")
        .scan(c"memory_row_pkey", &Snapshot::latest())
        .seek(&values![tenant, id])
        .any(|row| row.is_own())
}

/// Hidden memories are in no audience's index.
pub fn is_hidden(row: Row) -> bool {
    row.get(c"hidden")
}

pub fn is_live(row: Row) -> bool {
    !is_hidden(row) && is_unexpired(row)
}

pub fn is_unexpired(row: Row) -> bool {
    row.optional::<Timestamp>(c"expires_at").is_none_or(|end| end > time::statement_start())
}

pub fn metadata(row: Row) -> serde_json::Value {
    // Stored metadata has passed the limits, so these only have to be wide enough.
    const ANY: Limits = Limits { bytes: usize::MAX - 1, depth: 64, values: usize::MAX };
    row.get::<Jsonb>(c"metadata").read(ANY).unwrap_or_default()
}

/// The memories that belong in an audience's index.
pub(super) fn members(audience: &Audience, snapshot: &Snapshot) -> Vec<Id> {
    let mut ids = Vec::new();
    Table::read(c"memory_row")
        .scan(c"memory_row_newest", snapshot)
        .seek(&values![audience.tenant, audience.owner(), audience.trusted])
        .for_each(|row| ids.push(row.get(c"id")));
    ids
}

/// Shows the `members` of each of a tenant's audiences, in batches of at most `most`.
pub(super) fn each_audience(
    tenant: i64,
    snapshot: &Snapshot,
    most: usize,
    mut visit: impl FnMut(&Audience, Vec<Id>),
) {
    let (mut current, mut ids) = (Audience::new(tenant, None, true), Vec::new());
    Table::read(c"memory_row").scan(c"memory_row_newest", snapshot).seek(&values![tenant]).for_each(|row| {
        let audience = Audience::of(row);
        if !ids.is_empty() && (audience != current || ids.len() == most) {
            visit(&current, std::mem::take(&mut ids));
        }
        current = audience;
        ids.push(row.get(c"id"));
    });
    if !ids.is_empty() {
        visit(&current, ids);
    }
}
