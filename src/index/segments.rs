//! The rows of an audience's segments.
//!
//! Rows are only inserted and deleted, and each takes the next position in its audience. While an old snapshot is
//! open, as during a dump, deleted rows pile up and a scan would have to pass them all. The worker then adds a
//! bookmark: a row that lists the earlier positions still in use, at which a scan from the newest can stop.

use super::delete::{BLOCKS, SEGMENTS};
use super::{Audience, or_raise_damage};
use crate::pg::insert::Insert;
use crate::pg::lock::{Class, Lock};
use crate::pg::row::Row;
use crate::pg::scan::Scan;
use crate::pg::snapshot::Snapshot;
use crate::pg::spi::{self, BIGINT, BOOL, BYTEA, INT, TEXT};
use crate::pg::system;
use crate::pg::table::Table;
use crate::pg::value::{Tid, Value, values};
use crate::pg::varlena::{Bytes, Slice};
use agent_memory_search::segment::{self, Built, Segment};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// The stamp of a segment that upkeep should build again.
const UNFINISHED: i64 = 0;
/// Passing more dead rows than this costs a recall more than following a bookmark does.
const MOST_DEAD_ROWS: usize = 8;
/// The place of `position` in the primary key.
const POSITION: usize = 4;

#[derive(Clone, Copy, Default)]
pub struct Size {
    pub memories: i32,
    pub removed: i32,
    weight: i32,
}

impl Size {
    pub fn of(row: Row) -> Self {
        Self { memories: row.get(c"memories"), removed: row.get(c"removed"), weight: row.get(c"weight") }
    }

    pub fn remaining(self) -> usize {
        (self.memories - self.removed) as usize
    }

    /// Of what a rebuild would keep.
    pub fn weight(self) -> usize {
        (self.weight as usize * self.remaining()).div_ceil(self.memories.max(1) as usize)
    }
}

/// False for a segment in another format, or stemmed by another version of PostgreSQL. It is never opened.
pub fn is_current(row: Row) -> bool {
    row.get::<i32>(c"format_version") == segment::VERSION as i32
        && row.get::<i32>(c"server_version") == system::MAJOR_VERSION
}

pub fn open(row: Row) -> segment::Result<Segment> {
    Segment::open(row.get(c"id"), &row.get::<Bytes>(c"header"), row.optional::<Bytes>(c"removals").as_deref())
}

/// An audience's rows, newest first.
pub struct Listing<'a> {
    scan: Scan<'a>,
    snapshot: &'a Snapshot,
}

impl<'a> Listing<'a> {
    pub fn new(table: &'a Table, snapshot: &'a Snapshot) -> Self {
        Self { scan: table.scan(c"index_segment_pkey", snapshot), snapshot }
    }

    /// Shows each segment, and gives the bookmarks that it met.
    pub fn each(&mut self, audience: &Audience, mut visit: impl FnMut(Row)) -> Vec<Tid> {
        let (mut bookmarks, mut earlier) = (Vec::new(), Vec::new());
        self.scan.seek(&audience.key());
        while let Some(row) = self.scan.previous() {
            let Some(positions) = row.optional::<Slice<i64>>(c"earlier") else {
                visit(row);
                continue;
            };
            bookmarks.push(row.tid());
            // A bookmark leaves out what was deleted before it, which only those who see it committed can rely on.
            if !row.is_own() && self.snapshot.writer().is_none() {
                earlier = positions.to_vec();
                break;
            }
        }
        let [tenant, subject, trusted] = audience.key();
        for position in earlier {
            self.scan.seek(&[tenant, subject, trusted, position.into()]).for_each(&mut visit);
        }
        bookmarks
    }
}

pub fn read<T>(audience: &Audience, snapshot: &Snapshot, convert: impl Fn(Row) -> T) -> Vec<T> {
    let mut found = Vec::new();
    Listing::new(&Table::read(c"index_segment"), snapshot).each(audience, |row| found.push(convert(row)));
    found
}

pub fn sizes(audience: &Audience) -> Vec<Size> {
    read(audience, &Snapshot::moving(), Size::of)
}

pub fn weights(audience: &Audience) -> Vec<usize> {
    sizes(audience).into_iter().map(Size::weight).collect()
}

/// Holds others' inserts off for a moment, so that no row appears below a position that has been given out.
fn at_next_position(audience: &Audience, insert: impl FnOnce(i64)) {
    let name = xxh3_64_with_seed(audience.owner().unwrap_or_default().as_bytes(), audience.tenant as u64);
    // The table's lock comes first, so that nobody waits for it while holding the turn.
    let (table, turn) =
        (Table::read_to_write(c"index_segment"), Lock::new(Class::Position, name as i64, true));
    turn.acquire();
    let last = table
        .scan(c"index_segment_pkey", &Snapshot::moving())
        .seek(&audience.key())
        .entries(POSITION, false, 1);
    insert(last.first().map_or(1, |(position, _)| position + 1));
    turn.release();
}

#[derive(Default)]
struct NewRow<'a> {
    id: i64,
    stamp: i64,
    size: Size,
    header: &'a [u8],
    removals: Option<&'a [u8]>,
    earlier: Option<&'a [i64]>,
}

impl NewRow<'_> {
    fn insert(&self, audience: &Audience, position: i64) {
        static INSERT: Insert = Insert::new(
            c"index_segment",
            "INSERT INTO agent_memory.index_segment (tenant_id, subject, trusted, position, id, stamp, memories, removed,
                 weight, header, removals, earlier, format_version, server_version)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)",
            &[BIGINT, TEXT, BOOL, BIGINT, BIGINT, BIGINT, INT, INT, INT, BYTEA, BYTEA, spi::BIGINTS, INT, INT],
        );
        let (Size { memories, removed, weight }, [tenant, subject, trusted]) = (self.size, audience.key());
        let _scope = audience.enter();
        INSERT.run(&values![
            tenant,
            subject,
            trusted,
            position,
            self.id,
            self.stamp,
            memories,
            removed,
            weight,
            self.header,
            self.removals,
            self.earlier,
            segment::VERSION as i32,
            system::MAJOR_VERSION
        ]);
    }
}

pub fn insert(audience: &Audience, built: Built, stamp: i64) {
    static BLOCK: Insert = Insert::new(
        c"index_block",
        "INSERT INTO agent_memory.index_block (tenant_id, segment, key, part, data) VALUES ($1, $2, $3, $4, $5)",
        &[BIGINT, BIGINT, BIGINT, INT, BYTEA],
    );
    let row = NewRow {
        id: rand::random(),
        stamp: if built.wants_clusters { UNFINISHED } else { stamp },
        size: Size { memories: built.memories as i32, removed: 0, weight: built.weight as i32 },
        header: &built.header,
        ..NewRow::default()
    };
    at_next_position(audience, |position| row.insert(audience, position));
    for (part, (key, data)) in (0i32..).zip(built.blocks) {
        let _scope = audience.enter();
        BLOCK.run(&values![audience.tenant, row.id, key, part, &data[..]]);
    }
}

/// For the worker, in a transaction that has deleted nothing.
pub fn bookmark_if_cluttered(audience: &Audience) {
    let (table, snapshot) = (Table::read(c"index_segment"), Snapshot::dirty());
    let mut listing = Listing::new(&table, &snapshot);
    // The first scan takes the rows that nobody can see any more out of the way. The second counts the rest.
    let mut dead_rows = || {
        listing.each(audience, |_| ());
        listing.scan.take_dead_count()
    };
    if dead_rows() <= MOST_DEAD_ROWS || dead_rows() <= MOST_DEAD_ROWS {
        return;
    }
    at_next_position(audience, |position| {
        let mut earlier = Vec::new();
        let replaced = listing.each(audience, |row| earlier.push(row.get(c"position")));
        NewRow { earlier: Some(&earlier), ..NewRow::default() }.insert(audience, position);
        let _scope = audience.enter();
        SEGMENTS.claim(&replaced, &Snapshot::latest());
    });
}

/// A segment's row, which upkeep may replace.
pub struct Claimable {
    tid: Tid,
    id: i64,
}

impl Claimable {
    pub fn of(row: Row) -> Self {
        Self { tid: row.tid(), id: row.get(c"id") }
    }

    /// Deletes its row, which makes it ours to replace. False if another transaction is replacing it.
    pub fn claim(&self, audience: &Audience, snapshot: &Snapshot) -> bool {
        let _scope = audience.enter();
        SEGMENTS.claim(&[self.tid], snapshot)
    }

    /// After `claim`.
    pub fn discard(&self, audience: &Audience, snapshot: &Snapshot) {
        let _scope = audience.enter();
        BLOCKS.delete_all(&[Value::from(audience.tenant), self.id.into()], snapshot);
    }
}

pub struct Stored {
    pub row: Claimable,
    /// This transaction made it.
    pub is_own: bool,
    pub stamp: i64,
    pub size: Size,
    header: Vec<u8>,
    pub segment: Segment,
}

/// `None` if any of them is not current.
pub fn stored(audience: &Audience, snapshot: &Snapshot) -> Option<Vec<Stored>> {
    let stored = |row: Row| Stored {
        row: Claimable::of(row),
        is_own: row.is_own(),
        stamp: row.get(c"stamp"),
        size: Size::of(row),
        header: row.get::<Bytes>(c"header").to_vec(),
        segment: or_raise_damage(open(row)),
    };
    read(audience, snapshot, |row| is_current(row).then(|| stored(row))).into_iter().collect()
}

impl Stored {
    /// After `claim`: stores it again, with its present removals.
    pub fn put_back(&self, audience: &Audience) {
        let removals = self.segment.removals.as_ref().map(|bits| bits.as_bytes());
        let row = NewRow {
            id: self.row.id,
            stamp: self.stamp,
            size: self.size,
            header: &self.header,
            removals,
            earlier: None,
        };
        at_next_position(audience, |position| row.insert(audience, position));
    }
}
