//! Checking a tenant's index against its memories.

use super::chore::Chores;
use super::rows::each_audience;
use super::segments::{self, Listing, Size};
use super::store::Storage;
use super::{Audience, pending};
use crate::pg::call::Call;
use crate::pg::snapshot::Snapshot;
use crate::pg::table::Table;
use crate::pg::value::values;
use crate::pg::varlena::Bytes;
use agent_memory_search::Id;
use agent_memory_search::segment::Corrupt;
use foldhash::{HashMap, HashSet};
use pgrx::pg_extern;

/// Reports each problem, with the audience and the memory that it concerns.
pub fn problems(tenant: i64, snapshot: &Snapshot, mut report: impl FnMut(&Audience, Option<Id>, &str)) {
    let mut unvisited = HashSet::default();
    let table = Table::read(c"index_segment");
    table
        .scan(c"index_segment_pkey", snapshot)
        .seek(&values![tenant])
        .for_each(|row| _ = unvisited.insert(Audience::of(row)));
    each_audience(tenant, snapshot, usize::MAX, |audience, ids| {
        unvisited.remove(audience);
        compare(audience, &ids, snapshot, |id, problem| report(audience, id, problem));
    });
    for audience in &unvisited {
        compare(audience, &[], snapshot, |id, problem| report(audience, id, problem));
    }
}

/// Compares an audience's segments with the memories that belong in them.
fn compare(audience: &Audience, ids: &[Id], snapshot: &Snapshot, mut report: impl FnMut(Option<Id>, &str)) {
    let awaited = Chores::read(audience, snapshot).stale;
    if segments::read(audience, snapshot, segments::is_current).contains(&false) {
        return compare_sizes(audience, ids, awaited.len(), snapshot)
            .into_iter()
            .for_each(|problem| report(None, problem));
    }
    let (storage, table) = (Storage::open(), Table::read(c"index_segment"));
    let mut reader = storage.reader(audience.tenant, snapshot);
    let mut entries: HashMap<Id, (u32, bool)> = HashMap::default();
    Listing::new(&table, snapshot).each(audience, |row| {
        let checked = segments::open(row).and_then(|segment| {
            segment.entries(&mut reader, 0..segment.memories(), |ordinal, entry| {
                if !segment.is_removed(ordinal) {
                    entries.entry(entry.id).or_insert((0, segment.has_vector(ordinal))).0 += 1;
                }
            })?;
            segment.verify(&mut reader)
        });
        if let Err(Corrupt(cause)) = checked {
            report(None, cause);
        }
    });
    for id in ids {
        match entries.remove(id) {
            None => report(Some(*id), "the memory is not in the index"),
            Some(_) if awaited.contains(id) => {}
            Some((2.., _)) => report(Some(*id), "the memory is in the index more than once"),
            Some((_, coded)) if coded != reader.hint(*id).is_some() => {
                report(Some(*id), "the index is wrong about whether the memory has an embedding");
            }
            Some(_) => {}
        }
    }
    for id in entries.keys().filter(|id| !awaited.contains(id)) {
        report(Some(*id), "the index has a memory that is hidden or gone");
    }
}

/// All that can be checked of segments in another format. It is enough to notice a restore that is not finished.
fn compare_sizes(
    audience: &Audience,
    ids: &[Id],
    awaited: usize,
    snapshot: &Snapshot,
) -> Option<&'static str> {
    /// In every format the header starts with its version, and its numbers of memories and of vectors.
    const VECTORS: std::ops::Range<usize> = 8..12;
    let sizes = segments::read(audience, snapshot, |row| {
        let has_vectors = row.get::<Bytes>(c"header").get(VECTORS).is_some_and(|count| count != [0; 4]);
        (Size::of(row), has_vectors)
    });
    let indexed: usize = sizes.iter().map(|(size, _)| size.remaining()).sum();
    if !(ids.len()..=ids.len() + awaited).contains(&indexed) {
        return Some("the index has another number of memories");
    }
    let needs_embeddings =
        awaited == 0 && sizes.iter().any(|(size, has_vectors)| *has_vectors && size.removed == 0);
    let table = Table::read(c"memory_embedding");
    let has_embeddings =
        table.scan(c"memory_embedding_pkey", snapshot).seek(&values![audience.tenant]).any(|_| true);
    (needs_embeddings && !has_embeddings).then_some("the embeddings are missing")
}

#[pg_extern(sql = false)]
fn index_verify(call: Call<'_>, tenant: i64) {
    pending::flush(pending::Occasion::Read);
    let mut rows = call.rows();
    problems(tenant, &Snapshot::latest(), |audience, id, problem| {
        rows.push(&values![audience.owner(), id, problem])
    });
}
