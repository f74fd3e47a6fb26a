//! Reading a table through one of its B-tree indexes.

use super::arena::Arena;
use super::holder::Holder;
use super::row::{Columns, Row};
use super::snapshot::Snapshot;
use super::table::{Table, oid};
use super::value::{Tid, Value};
use super::{check_interrupts, unless_failing};
use pgrx::pg_sys::{self, Datum, Oid};
use std::cell::RefCell;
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
    /// Holds the slot, the state and the keys' values.
    arena: Arena,
    state: pg_sys::IndexScanDesc,
    keys: Vec<pg_sys::ScanKeyData>,
    /// The keys' values that have memory of their own.
    allocated: Vec<Datum>,
    /// A hash of the entries that led to no visible row.
    dead_entries: u64,
    dead_count: usize,
}

impl Table {
    pub fn scan<'a>(&'a self, index: &CStr, snapshot: &'a Snapshot) -> Scan<'a> {
        // SAFETY: the table is open, and the assertion checks that the index is one of its own.
        unsafe {
            let index = pg_sys::index_open(oid(index), pg_sys::AccessShareLock as _);
            assert_eq!((*(*index).rd_index).indrelid, (*self.0).rd_id);
            let arena = Arena::new();
            let slot = arena.hold(|| pg_sys::table_slot_create(self.0, null_mut()));
            let (state, keys, allocated) = (null_mut(), Vec::new(), Vec::new());
            Scan {
                table: self,
                snapshot,
                index,
                slot,
                arena,
                state,
                keys,
                allocated,
                dead_entries: 0,
                dead_count: 0,
            }
        }
    }
}

/// Our indexes use built-in operators, whose functions never move, so a backend looks each up once.
fn blank_key(family: Oid, kind: Oid, compare: Compare) -> pg_sys::ScanKeyData {
    type Operator = (Oid, Oid, Compare);
    thread_local!(static KNOWN: RefCell<Vec<(Operator, pg_sys::ScanKeyData)>> = RefCell::default());
    let name = (family, kind, compare);
    let known =
        KNOWN.with_borrow(|known| known.iter().find(|(known, _)| *known == name).map(|(_, key)| *key));
    let mut key = known.unwrap_or_default();
    // SAFETY: catalog lookups, which raise for an operator that does not exist.
    unsafe {
        if known.is_none() {
            let function =
                pg_sys::get_opcode(pg_sys::get_opfamily_member(family, kind, kind, compare as i16));
            pg_sys::ScanKeyInit(&mut key, 0, compare as u16, function, Datum::null());
            KNOWN.with_borrow_mut(|known| known.push((name, key)));
        }
        key.sk_func.fn_mcxt = pg_sys::CurrentMemoryContext;
    }
    key
}

impl Scan<'_> {
    /// Starts over, at the rows whose leading columns equal `prefix`.
    pub fn seek(&mut self, prefix: &[Value]) -> &mut Self {
        self.seek_where(prefix, &[])
    }

    /// As `seek`, with conditions on later columns, in the order of the columns.
    pub fn seek_where(&mut self, prefix: &[Value], rest: &[Condition]) -> &mut Self {
        let count = prefix.len() + rest.len();
        let equal = (1..).zip(prefix).map(|(column, value)| (column, Compare::Equal, *value));
        if count != self.keys.len() {
            self.end();
            self.keys = vec![pg_sys::ScanKeyData::default(); count];
        }
        // SAFETY: the index is open, and the assertion keeps to its columns. The scan owns the keys' values, and
        // reads the old ones no more once it starts over.
        self.arena.hold(|| unsafe {
            if self.state.is_null() {
                let (table, snapshot) = (self.table.0, self.snapshot.pointer());
                #[cfg(feature = "pg18")]
                let state = pg_sys::index_beginscan(table, self.index, snapshot, null_mut(), count as i32, 0);
                #[cfg(not(feature = "pg18"))]
                let state = pg_sys::index_beginscan(table, self.index, snapshot, count as i32, 0);
                self.state = state;
            }
            self.allocated.drain(..).for_each(|old| pg_sys::pfree(old.cast_mut_ptr()));
            for (key, (column, compare, value)) in self.keys.iter_mut().zip(equal.chain(rest.iter().copied()))
            {
                assert!((1..=(*(*self.index).rd_index).indnkeyatts).contains(&column));
                let at = column as usize - 1;
                let (family, kind) =
                    (*(*self.index).rd_opfamily.add(at), *(*self.index).rd_opcintype.add(at));
                if (key.sk_attno, key.sk_strategy) != (column, compare as u16) {
                    *key = pg_sys::ScanKeyData { sk_attno: column, ..blank_key(family, kind, compare) };
                }
                let datum = value.datum(kind);
                match value {
                    Value::Null | Value::Bool(_) | Value::Int(_) | Value::Long(_) => {}
                    Value::Id(_) | Value::Text(_) | Value::Bytes(_) => self.allocated.extend(datum),
                    _ => panic!("no index has a key of this type"),
                }
                key.sk_argument = datum.unwrap_or(Datum::null());
                key.sk_flags =
                    if datum.is_none() { (pg_sys::SK_ISNULL | pg_sys::SK_SEARCHNULL) as i32 } else { 0 };
            }
            pg_sys::index_rescan(self.state, self.keys.as_mut_ptr(), count as i32, null_mut(), 0);
        });
        self
    }

    #[inline]
    pub fn next(&mut self) -> Option<Row<'_>> {
        self.step(true)
    }

    /// From the last row backwards.
    #[inline]
    pub fn previous(&mut self) -> Option<Row<'_>> {
        self.step(false)
    }

    #[inline]
    pub fn step(&mut self, forward: bool) -> Option<Row<'_>> {
        assert!(!self.state.is_null(), "a scan starts with seek");
        check_interrupts();
        // SAFETY: the scan has begun. Its slot pins the row until the next step, which the borrow forbids till then.
        self.arena.hold(|| unsafe {
            // This is index_getnext_slot, but it notes the entries that lead to no visible row.
            loop {
                let is_new_entry = !(*self.state).xs_heap_continue;
                if is_new_entry
                    && pg_sys::index_getnext_tid(self.state, if forward { 1 } else { -1 }).is_null()
                {
                    return None;
                }
                let entry = Tid::from((*self.state).xs_heaptid);
                if pg_sys::index_fetch_heap(self.state, self.slot) {
                    let tuple = *pg_sys::ExecFetchSlotHeapTuple(self.slot, false, null_mut());
                    return Some(Row::new(tuple, self.table.columns()));
                }
                if is_new_entry {
                    self.dead_count += 1;
                    self.dead_entries = xxh3_64_with_seed(&entry.0, self.dead_entries);
                }
            }
        })
    }

    /// Those who hold the row that the last step gave.
    pub fn holders(&self) -> Vec<Holder> {
        // SAFETY: a slot of a heap's scan that is not empty has a row in a buffer.
        unsafe {
            assert_eq!(u32::from((*self.slot).tts_flags) & pg_sys::TTS_FLAG_EMPTY, 0);
            Holder::all(self.slot)
        }
    }

    /// For a snapshot that moves. An update that commits during a walk can hide a row: the old version is dead when
    /// it is reached, and the new one's entry came too late. Such an update adds a dead entry, so the walk is repeated
    /// until two in a row have met the same dead entries.
    pub fn until_stable<T>(&mut self, mut walk: impl FnMut(&mut Self) -> T) -> T {
        self.dead_entries = 0;
        loop {
            let before = std::mem::take(&mut self.dead_entries);
            let result = walk(self);
            if self.dead_entries == before {
                return result;
            }
        }
    }

    /// How many entries have led to no visible row since this was last asked.
    pub fn take_dead_count(&mut self) -> usize {
        std::mem::take(&mut self.dead_count)
    }

    /// One `bigint` column of the first `most` index entries, and their rows' addresses. The rows are not looked at,
    /// so they may be dead or uncommitted.
    pub fn entries(&mut self, column: usize, forward: bool, most: usize) -> Vec<(i64, Tid)> {
        assert!(!self.state.is_null(), "a scan starts with seek");
        const MOST_COLUMNS: usize = pg_sys::INDEX_MAX_KEYS as usize;
        let (mut datums, mut nulls) = ([Datum::null(); MOST_COLUMNS], [false; MOST_COLUMNS]);
        // SAFETY: the scan has begun. Once told that entries are wanted and started again, a B-tree provides each.
        self.arena.hold(|| unsafe {
            assert_eq!(Columns::new((*self.index).rd_att).attributes[column - 1].atttypid, pg_sys::INT8OID);
            (*self.state).xs_want_itup = true;
            pg_sys::index_rescan(self.state, self.keys.as_mut_ptr(), self.keys.len() as i32, null_mut(), 0);
            let next = || {
                let tid = *pg_sys::index_getnext_tid(self.state, if forward { 1 } else { -1 }).as_ref()?;
                let (entry, columns) = ((*self.state).xs_itup, (*self.state).xs_itupdesc);
                pg_sys::index_deform_tuple(entry, columns, datums.as_mut_ptr(), nulls.as_mut_ptr());
                Some((datums[column - 1].value() as i64, Tid::from(tid)))
            };
            std::iter::from_fn(next).take(most).collect()
        })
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
