//! Reading a table through one of its B-tree indexes.

use super::row::Row;
use super::snapshot::Snapshot;
use super::table::{Table, oid};
use super::value::{Tid, Value};
use super::{check_interrupts, unless_failing};
use pgrx::pg_sys::{self, Datum};
use std::ffi::CStr;
use std::ptr::null_mut;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// B-tree strategies.
#[derive(Clone, Copy, PartialEq)]
pub enum Compare {
    Below = 1,
    AtMost = 2,
    Equal = 3,
    AtLeast = 4,
    Above = 5,
}

/// A condition on an index's column, counted from 1. Equal to NULL means IS NULL.
pub type Condition<'a> = (i16, Compare, Value<'a>);

pub struct Scan<'a> {
    table: &'a Table,
    snapshot: &'a Snapshot,
    index: pg_sys::Relation,
    slot: *mut pg_sys::TupleTableSlot,
    /// Where the scan keeps its state, whatever scratch memory is current when it is used.
    memory: pg_sys::MemoryContext,
    state: pg_sys::IndexScanDesc,
    keys: Vec<pg_sys::ScanKeyData>,
    /// A hash of the entries that led to no visible row.
    passed: u64,
}

impl Table {
    pub fn scan<'a>(&'a self, index: &CStr, snapshot: &'a Snapshot) -> Scan<'a> {
        // SAFETY: the table is open, and the assertion checks that the index is one of its own.
        unsafe {
            let index = pg_sys::index_open(oid(index), pg_sys::AccessShareLock as _);
            assert_eq!((*(*index).rd_index).indrelid, (*self.0).rd_id);
            let (slot, memory) =
                (pg_sys::table_slot_create(self.0, null_mut()), pg_sys::CurrentMemoryContext);
            Scan {
                table: self,
                snapshot,
                index,
                slot,
                memory,
                state: null_mut(),
                keys: Vec::new(),
                passed: 0,
            }
        }
    }
}

impl Scan<'_> {
    /// Starts over, at the rows whose leading columns equal `prefix`. The values must outlast the scan.
    pub fn seek(&mut self, prefix: &[Value]) -> &mut Self {
        self.seek_where(prefix, &[])
    }

    /// As `seek`, with conditions on later columns, in the order of the columns.
    pub fn seek_where(&mut self, prefix: &[Value], rest: &[Condition]) -> &mut Self {
        let count = prefix.len() + rest.len();
        let conditions = (1..)
            .zip(prefix)
            .map(|(column, value)| (column, Compare::Equal, *value))
            .chain(rest.iter().copied());
        // SAFETY: the index is open, the assertion keeps to its columns, and each value has its column's type.
        unsafe {
            let outer = pg_sys::MemoryContextSwitchTo(self.memory);
            if self.state.is_null() || count != self.keys.len() {
                self.end();
                self.keys = vec![pg_sys::ScanKeyData::default(); count];
                let (table, snapshot) = (self.table.0, self.snapshot.pointer());
                #[cfg(feature = "pg18")]
                let state = pg_sys::index_beginscan(table, self.index, snapshot, null_mut(), count as i32, 0);
                #[cfg(not(feature = "pg18"))]
                let state = pg_sys::index_beginscan(table, self.index, snapshot, count as i32, 0);
                self.state = state;
            }
            for (key, (column, compare, value)) in self.keys.iter_mut().zip(conditions) {
                if (key.sk_attno, key.sk_strategy) != (column, compare as u16) {
                    assert!((1..=(*(*self.index).rd_index).indnkeyatts).contains(&column));
                    let at = column as usize - 1;
                    let (family, kind) =
                        (*(*self.index).rd_opfamily.add(at), *(*self.index).rd_opcintype.add(at));
                    let function =
                        pg_sys::get_opcode(pg_sys::get_opfamily_member(family, kind, kind, compare as i16));
                    pg_sys::ScanKeyInit(key, column, compare as u16, function, Datum::null());
                }
                key.sk_argument = value.datum.unwrap_or(Datum::null());
                key.sk_flags = if value.datum.is_none() {
                    (pg_sys::SK_ISNULL | pg_sys::SK_SEARCHNULL) as i32
                } else {
                    0
                };
            }
            pg_sys::index_rescan(self.state, self.keys.as_mut_ptr(), count as i32, null_mut(), 0);
            pg_sys::MemoryContextSwitchTo(outer);
        }
        self
    }

    #[inline]
    pub fn next(&mut self) -> Option<Row<'_>> {
        self.step(true)
    }

    #[inline]
    pub fn step(&mut self, forward: bool) -> Option<Row<'_>> {
        assert!(!self.state.is_null(), "a scan starts with seek");
        check_interrupts();
        // SAFETY: the scan has begun. Its slot pins the row until the next step, which the borrow forbids till then.
        unsafe {
            let outer = pg_sys::MemoryContextSwitchTo(self.memory);
            // index_getnext_slot, with a note of what it passes over.
            let found = loop {
                let is_new_entry = !(*self.state).xs_heap_continue;
                if is_new_entry
                    && pg_sys::index_getnext_tid(self.state, if forward { 1 } else { -1 }).is_null()
                {
                    break false;
                }
                let entry = Tid::from((*self.state).xs_heaptid);
                if pg_sys::index_fetch_heap(self.state, self.slot) {
                    break true;
                }
                if is_new_entry {
                    self.passed = xxh3_64_with_seed(&entry.0, self.passed);
                }
            };
            let tuple = found.then(|| *pg_sys::ExecFetchSlotHeapTuple(self.slot, false, null_mut()));
            pg_sys::MemoryContextSwitchTo(outer);
            tuple.map(|tuple| Row::new(tuple, self.table.columns()))
        }
    }

    /// For a snapshot that moves. An update that commits during a walk can hide a row: the old version is dead when
    /// it is reached, and the new one's entry came too late. So it walks until it has passed the same dead twice.
    pub fn until_steady<T>(&mut self, mut walk: impl FnMut(&mut Self) -> T) -> T {
        self.passed = 0;
        loop {
            let before = std::mem::take(&mut self.passed);
            let result = walk(self);
            if self.passed == before {
                return result;
            }
        }
    }

    /// One `bigint` column of each remaining index entry, and its row's address. The rows are not looked at, so
    /// they may be dead.
    pub fn addresses(&mut self, column: usize) -> Vec<(i64, Tid)> {
        let mut found = Vec::new();
        let (mut datums, mut nulls) =
            ([Datum::null(); pg_sys::INDEX_MAX_KEYS as usize], [false; pg_sys::INDEX_MAX_KEYS as usize]);
        // SAFETY: the scan has begun. Once told that entries are wanted and started again, a B-tree provides each.
        unsafe {
            let outer = pg_sys::MemoryContextSwitchTo(self.memory);
            (*self.state).xs_want_itup = true;
            pg_sys::index_rescan(self.state, self.keys.as_mut_ptr(), self.keys.len() as i32, null_mut(), 0);
            while let Some(tid) = pg_sys::index_getnext_tid(self.state, 1).as_ref() {
                pg_sys::index_deform_tuple(
                    (*self.state).xs_itup,
                    (*self.state).xs_itupdesc,
                    datums.as_mut_ptr(),
                    nulls.as_mut_ptr(),
                );
                found.push((datums[column - 1].value() as i64, Tid::from(*tid)));
            }
            pg_sys::MemoryContextSwitchTo(outer);
        }
        found
    }

    /// Whether any of the remaining rows passes.
    pub fn any(&mut self, mut passes: impl FnMut(Row) -> bool) -> bool {
        while let Some(row) = self.next() {
            if passes(row) {
                return true;
            }
        }
        false
    }

    pub fn for_each(&mut self, mut visit: impl FnMut(Row)) {
        while let Some(row) = self.next() {
            visit(row);
        }
    }

    fn end(&mut self) {
        if !self.state.is_null() {
            // SAFETY: the scan has begun, and is not used again.
            unsafe { pg_sys::index_endscan(std::mem::replace(&mut self.state, null_mut())) }
        }
    }
}

impl Drop for Scan<'_> {
    fn drop(&mut self) {
        unless_failing(|| {
            self.end();
            // SAFETY: `Table::scan` made both.
            unsafe {
                pg_sys::ExecDropSingleTupleTableSlot(self.slot);
                pg_sys::index_close(self.index, pg_sys::NoLock as _);
            }
        });
    }
}
