//! The rows of an audience's segments.

use super::{Audience, or_raise_damage};
use crate::pg::row::Row;
use crate::pg::snapshot::Snapshot;
use crate::pg::table::Table;
use crate::pg::value::{Tid, Value, values};
use crate::pg::with_scratch_memory;
use agent_memory_search::segment::{Built, Segment};

/// The stamp of a segment that upkeep should build again.
pub const UNFINISHED: i64 = 0;

#[derive(Clone, Copy)]
pub struct Size {
    pub memories: i32,
    pub removed: i32,
    weight: i32,
}

impl Size {
    fn of(row: Row) -> Self {
        Self { memories: row.get(c"memories"), removed: row.get(c"removed"), weight: row.get(c"weight") }
    }

    /// Of what a rebuild would keep.
    pub fn weight(self) -> usize {
        (self.weight as u64 * (self.memories - self.removed) as u64).div_ceil(self.memories.max(1) as u64)
            as usize
    }
}

pub struct Stored {
    tid: Tid,
    id: i64,
    /// This transaction made it.
    pub is_own: bool,
    pub stamp: i64,
    pub size: Size,
    header: Vec<u8>,
    pub segment: Segment,
}

fn read<T>(audiences: &[Audience], snapshot: &Snapshot, convert: impl Fn(Row) -> T) -> Vec<T> {
    let (table, mut found) = (Table::read(c"index_segment"), Vec::new());
    let mut scan = table.scan(c"index_segment_pkey", snapshot);
    for audience in audiences {
        scan.seek(&audience.key()).for_each(|row| found.push(convert(row)));
    }
    found
}

pub fn open(row: Row) -> agent_memory_search::segment::Result<Segment> {
    Segment::open(row.get(c"id"), row.get(c"header"), row.optional(c"removals"))
}

pub fn open_all(audiences: &[Audience], snapshot: &Snapshot) -> Vec<Segment> {
    read(audiences, snapshot, |row| or_raise_damage(open(row)))
}

pub fn sizes(audience: &Audience) -> Vec<Size> {
    read(std::slice::from_ref(audience), &Snapshot::moving(), Size::of)
}

pub fn weights(audience: &Audience) -> Vec<usize> {
    sizes(audience).into_iter().map(Size::weight).collect()
}

pub fn stored(audience: &Audience, snapshot: &Snapshot) -> Vec<Stored> {
    read(std::slice::from_ref(audience), snapshot, |row| Stored {
        tid: row.tid(),
        id: row.get(c"id"),
        is_own: row.is_own(),
        stamp: row.get(c"stamp"),
        size: Size::of(row),
        header: row.get::<&[u8]>(c"header").to_vec(),
        segment: or_raise_damage(open(row)),
    })
}

pub fn insert(audience: &Audience, built: Built, stamp: i64) {
    let id: i64 = rand::random();
    let size = Size { memories: built.memories as i32, removed: 0, weight: built.weight as i32 };
    insert_row(
        audience,
        id,
        if built.wants_clusters { UNFINISHED } else { stamp },
        size,
        &built.header,
        None,
    );
    for (part, (key, data)) in (0i32..).zip(built.blocks) {
        with_scratch_memory(|| {
            let row = [c"tenant_id", c"segment", c"key", c"part", c"data"].into_iter();
            Table::write(c"index_block")
                .insert(&row.zip(values![audience.tenant, id, key, part, &data[..]]).collect::<Vec<_>>());
        });
    }
}

fn insert_row(audience: &Audience, id: i64, stamp: i64, size: Size, header: &[u8], removals: Option<&[u8]>) {
    let names = [c"id", c"stamp", c"memories", c"removed", c"weight", c"header", c"removals"];
    let own =
        names.into_iter().zip(values![id, stamp, size.memories, size.removed, size.weight, header, removals]);
    Table::write(c"index_segment").insert(&audience.columns().chain(own).collect::<Vec<_>>());
}

/// Deletes the rows of a table whose key starts with `prefix`.
pub fn delete_all(table: &std::ffi::CStr, index: &std::ffi::CStr, prefix: &[Value], snapshot: &Snapshot) {
    let table = Table::write(table);
    table.scan(index, snapshot).seek(prefix).for_each(|row| table.delete(row.tid()));
}

impl Stored {
    /// Deletes its row, which makes it ours to replace. False if another transaction is replacing it.
    pub fn claim(&self) -> bool {
        Table::write(c"index_segment").claim(self.tid)
    }

    /// After `claim`: stores it again, with its present removals.
    pub fn put_back(&self, audience: &Audience) {
        insert_row(
            audience,
            self.id,
            self.stamp,
            self.size,
            &self.header,
            self.segment.removals.as_ref().map(|bits| bits.as_bytes()),
        );
    }

    /// After `claim`.
    pub fn discard(&self, audience: &Audience, snapshot: &Snapshot) {
        delete_all(c"index_block", c"index_block_pkey", &values![audience.tenant, self.id], snapshot);
    }
}
