//! Indexing memories from their rows. Every segment is made here, for a commit, a merge or a rebuild.

use super::rows::{is_hidden, metadata};
use super::store::Storage;
use super::{Audience, chore, segments, with_analyzer};
use crate::pg::memory::require_room;
use crate::pg::snapshot::Snapshot;
use crate::pg::table::Table;
use crate::pg::time;
use crate::pg::value::values;
use crate::pg::varlena::{Bytes, Text};
use crate::tenant::Tenant;
use agent_memory_search::Id;
use agent_memory_search::filter::metadata_terms;
use agent_memory_search::segment::merge::MAX_WEIGHT;
use agent_memory_search::segment::{Builder, Built, Memory};
use agent_memory_search::term::{self, Field};

/// About the most that building a segment takes for each unit of its weight.
const BYTES_PER_WEIGHT: usize = 1000;

/// Stores the `segments` of these memories.
pub fn index(tenant: &Tenant, audience: &Audience, ids: Vec<Id>, snapshot: &Snapshot, may_cluster: bool) {
    segments(tenant, audience, ids, snapshot, may_cluster, |built| {
        if built.wants_clusters {
            chore::leave(audience, &[], false);
        }
        segments::insert(audience, built, Storage::open().stamp());
    });
}

/// Indexes those of `ids` that are in the audience and not hidden. Expired ones are the reaper's to remove: a
/// repeat that has not committed yet may be extending one.
pub fn segments(
    tenant: &Tenant,
    audience: &Audience,
    mut ids: Vec<Id>,
    snapshot: &Snapshot,
    may_cluster: bool,
    mut keep: impl FnMut(Built),
) {
    ids.sort_unstable();
    ids.dedup();
    let (storage, table) = (Storage::open(), Table::read(c"memory_row"));
    let (mut reader, mut rows) =
        (storage.reader(tenant.id, snapshot), table.scan(c"memory_row_pkey", snapshot));
    let mut ids = ids.into_iter().peekable();
    while ids.peek().is_some() {
        let mut builder = Builder::new(tenant.dimensions.unwrap_or(0) as usize);
        let mut room_for = 0;
        with_analyzer(tenant, |analyzer| {
            while let Some(id) = ids.next_if(|_| builder.weight() < MAX_WEIGHT) {
                if builder.weight() >= room_for {
                    room_for = (2 * builder.weight() + 1).min(MAX_WEIGHT);
                    require_room(room_for * BYTES_PER_WEIGHT);
                }
                let Some(row) = rows.seek(&values![tenant.id, id]).next() else { continue };
                if is_hidden(row) || row.get::<bool>(c"trusted") != audience.trusted {
                    continue;
                }
                let mut labels = metadata_terms(&metadata(row));
                labels.extend([
                    Field::SOURCE.exact(&row.get::<Bytes>(c"source")),
                    term::time(time::to_unix(row.get(c"occurred_at"))),
                ]);
                let memory = Memory {
                    id,
                    row: row.tid().0,
                    embedding: reader.hint(id),
                    has_session: row.optional::<Bytes>(c"session").is_some(),
                };
                builder.add(memory, &analyzer.tokens(&row.get::<Text>(c"content")), &labels);
            }
        });
        if builder.weight() > 0 {
            keep(builder.finish(&mut reader, may_cluster));
        }
    }
}
