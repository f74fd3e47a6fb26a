//! Memories as the result of a call that SQL has carried out.

use crate::index::rows::BY_ID;
use crate::pg::call::Call;
use crate::pg::snapshot::Snapshot;
use crate::pg::value::values;
use crate::pg::varlena::Slice;
use agent_memory_search::Id;
use pgrx::pg_extern;

/// Bounds the rows that are in memory at once.
const BATCH: usize = 1000;

#[pg_extern(sql = false)]
fn as_memories<'a>(call: Call<'a>, tenant: i64, ids: Option<Slice<'a, Id>>) {
    let (mut result, snapshot) = (call.rows(), Snapshot::statement());
    for batch in ids.as_deref().unwrap_or_default().chunks(BATCH) {
        BY_ID.read(&snapshot, &values![tenant, batch]).iter().for_each(|row| result.push_row(row, &[]));
    }
}
