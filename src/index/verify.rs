//! Checking a tenant's index against its memories.

use super::admin::each_audience;
use super::chore::Chores;
use super::store::Storage;
use super::{Audience, pending, segments};
use crate::pg::call::{Call, export};
use crate::pg::snapshot::Snapshot;
use crate::pg::table::Table;
use crate::pg::value::values;
use crate::pg::with_scratch_memory;
use agent_memory_search::Id;
use agent_memory_search::segment::Corrupt;
use foldhash::{HashMap, HashSet};

/// Reports each problem, with the audience and the memory that it concerns.
pub fn problems(tenant: i64, snapshot: &Snapshot, report: impl Fn(&Audience, Option<Id>, &str)) {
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
        with_scratch_memory(|| compare(audience, &[], snapshot, |id, problem| report(audience, id, problem)));
    }
}

/// Compares an audience's segments with the memories that belong in them.
fn compare(audience: &Audience, ids: &[Id], snapshot: &Snapshot, report: impl Fn(Option<Id>, &str)) {
    let (storage, table) = (Storage::open(), Table::read(c"index_segment"));
    let mut reader = storage.reader(audience.tenant, snapshot);
    let mut entries: HashMap<Id, (u32, bool)> = HashMap::default();
    table.scan(c"index_segment_pkey", snapshot).seek(&audience.key()).for_each(|row| {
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
    let awaited = Chores::read(audience, snapshot).stale;
    for id in ids {
        match entries.remove(id) {
            None => report(Some(*id), "the memory is not in the index"),
            Some(_) if awaited.contains(id) => {}
            Some((2.., _)) => report(Some(*id), "the memory is in the index more than once"),
            Some((_, coded)) if coded != with_scratch_memory(|| reader.hint(*id).is_some()) => {
                report(Some(*id), "the index is wrong about whether the memory has an embedding");
            }
            Some(_) => {}
        }
    }
    for id in entries.keys().filter(|id| !awaited.contains(id)) {
        report(Some(*id), "the index has a memory that is hidden or gone");
    }
}

fn verify(call: &Call) {
    pending::flush(false);
    let rows = call.rows();
    problems(call.get(0), &Snapshot::latest(), |audience, id, problem| {
        with_scratch_memory(|| rows.push(&values![audience.owner(), id, problem]));
    });
}

export! {
    am_index_verify => verify,
}
