//! The memories' own rows, to which the index points.

use super::Audience;
use crate::pg::json::Jsonb;
use crate::pg::row::Row;
use crate::pg::snapshot::Snapshot;
use crate::pg::spi::{self, Statement};
use crate::pg::table::Table;
use crate::pg::time::{self, Timestamp};
use crate::pg::value::values;
use agent_memory_search::Id;

/// The rows at these addresses, as far as the policy shows them.
pub static FETCH: Statement =
    Statement::new("SELECT * FROM agent_memory.memory_row WHERE ctid = ANY ($1)", &[spi::TIDS]);

/// Hidden memories are in no audience's index.
pub fn is_hidden(row: Row) -> bool {
    row.get(c"hidden")
}

pub fn is_live(row: Row) -> bool {
    !is_hidden(row)
        && row.optional::<Timestamp>(c"expires_at").is_none_or(|end| end > time::statement_start())
}

pub fn metadata(row: Row) -> serde_json::Value {
    // Stored metadata has passed the limits, so these only have to be wide enough.
    const ANY_LENGTH: usize = usize::MAX - 1;
    const ANY_DEPTH: usize = 64;
    row.get::<Jsonb>(c"metadata").read(ANY_LENGTH, ANY_DEPTH).unwrap_or_default()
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
