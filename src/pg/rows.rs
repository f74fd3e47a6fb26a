//! Rows that a Rust value owns.

use super::arena::Arena;
use super::row::{Columns, Row};
use pgrx::pg_sys::{self, HeapTupleData, TupleDesc};

/// A statement's result.
pub struct Rows {
    /// How many rows it gave or changed.
    pub count: usize,
    tuples: Vec<HeapTupleData>,
    /// The arena holds their descriptor and their data.
    memory: Option<(TupleDesc, Arena)>,
}

impl Rows {
    pub(super) fn changed(count: usize) -> Self {
        Self { count, tuples: Vec::new(), memory: None }
    }

    /// Takes a result over from SPI.
    ///
    /// # Safety
    /// It has so many rows, and SPI has not finished.
    pub(super) unsafe fn adopt(table: &pg_sys::SPITupleTable, count: usize) -> Self {
        // SAFETY: by the caller.
        unsafe {
            let tuples = (0..count).map(|at| **table.vals.add(at)).collect();
            Self { count, tuples, memory: Some((table.tupdesc, Arena::adopt(table.tuptabcxt))) }
        }
    }

    pub(super) fn copy_of(row: Row) -> Self {
        let arena = Arena::new();
        // SAFETY: the row lives while it is copied.
        let descriptor = arena.hold(|| unsafe { pg_sys::CreateTupleDescCopy(row.columns.descriptor) });
        Self { count: 1, tuples: vec![copy(row, &arena)], memory: Some((descriptor, arena)) }
    }

    pub fn get(&self, place: usize) -> Option<Row<'_>> {
        let (tuple, (descriptor, _)) = self.tuples.get(place).zip(self.memory.as_ref())?;
        // SAFETY: the arena holds both.
        Some(unsafe { Row::new(*tuple, Columns::new(*descriptor)) })
    }

    pub fn iter(&self) -> impl Iterator<Item = Row<'_>> {
        (0..self.count).filter_map(|place| self.get(place))
    }

    /// Of a statement that always gives one.
    pub fn only(&self) -> Row<'_> {
        self.get(0).expect("a row")
    }
}

/// Rows of one open table, which outlast the scans that found them.
pub struct Copies<'a> {
    columns: Columns<'a>,
    tuples: Vec<HeapTupleData>,
    arena: Arena,
}

impl<'a> Copies<'a> {
    pub fn of(table: &'a super::table::Table) -> Self {
        Self { columns: table.columns(), tuples: Vec::with_capacity(32), arena: Arena::new() }
    }

    /// Gives its place.
    pub fn push(&mut self, row: Row) -> usize {
        assert_eq!(row.columns.descriptor, self.columns.descriptor);
        self.tuples.push(copy(row, &self.arena));
        self.tuples.len() - 1
    }

    pub fn get(&self, place: usize) -> Row<'_> {
        // SAFETY: `push` checked its columns, and the arena holds it.
        unsafe { Row::new(self.tuples[place], self.columns) }
    }
}

fn copy(row: Row, arena: &Arena) -> HeapTupleData {
    // SAFETY: the row lives while it is copied.
    arena.hold(|| unsafe { *pg_sys::heap_copytuple(&mut row.tuple()) })
}
