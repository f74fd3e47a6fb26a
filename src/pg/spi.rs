//! Statements that the executor runs, with the policies, triggers, defaults and constraints.

use super::arena::Arena;
use super::row::{Columns, Row};
use super::snapshot::Snapshot;
use super::value::{Value, split};
use pgrx::pg_sys::{self, Oid};
use std::ffi::CStr;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

pub use pg_sys::{
    BOOLOID as BOOL, BYTEAOID as BYTEA, FLOAT4ARRAYOID as REALS, FLOAT8OID as FLOAT, INT4OID as INT,
    INT8ARRAYOID as BIGINTS, INT8OID as BIGINT, JSONBOID as JSONB, TEXTARRAYOID as TEXTS, TEXTOID as TEXT,
    TIDARRAYOID as TIDS, TIMESTAMPTZOID as TIMESTAMP, UUIDARRAYOID as UUIDS, UUIDOID as UUID,
};

/// A statement's result.
pub struct Rows {
    /// How many rows it gave or changed.
    pub count: usize,
    table: Option<(*const pg_sys::SPITupleTable, Arena)>,
}

impl Rows {
    pub fn get(&self, place: usize) -> Option<Row<'_>> {
        let (table, _) = self.table.as_ref().filter(|_| place < self.count)?;
        // SAFETY: the arena holds the table, which has `count` rows.
        Some(unsafe { Row::new(**(**table).vals.add(place), Columns::new((**table).tupdesc)) })
    }

    pub fn iter(&self) -> impl Iterator<Item = Row<'_>> {
        (0..self.count).filter_map(|place| self.get(place))
    }

    /// Of a statement that always gives one.
    pub fn only(&self) -> Row<'_> {
        self.get(0).expect("a row")
    }
}

/// Planned once for each backend. It runs only where the search path is pinned: in a definer function, or `as_owner`.
pub struct Statement {
    sql: &'static str,
    parameters: &'static [Oid],
    plan: AtomicPtr<pg_sys::_SPI_plan>,
}

impl Statement {
    pub const fn new(sql: &'static str, parameters: &'static [Oid]) -> Self {
        Self { sql, parameters, plan: AtomicPtr::new(null_mut()) }
    }

    pub fn read(&self, snapshot: &Snapshot, arguments: &[Value]) -> Rows {
        self.execute(snapshot.for_executor(), arguments, true)
    }

    /// May write, and sees what any statement of this transaction would now.
    pub fn run(&self, arguments: &[Value]) -> Rows {
        self.execute(null_mut(), arguments, false)
    }

    /// May write, and sees the rows of `snapshot`.
    pub fn run_in(&self, snapshot: &Snapshot, arguments: &[Value]) -> Rows {
        self.execute(snapshot.for_executor(), arguments, false)
    }

    fn execute(&self, snapshot: pg_sys::Snapshot, arguments: &[Value], read_only: bool) -> Rows {
        assert_eq!(arguments.len(), self.parameters.len());
        let _by_address = self.parameters.contains(&TIDS).then(ByAddress::prefer);
        // SAFETY: there is an argument of each parameter's type, in SPI's memory. The result is taken from SPI before
        // that is freed.
        unsafe {
            pg_sys::SPI_connect();
            let (mut datums, nulls) =
                split(arguments.iter().zip(self.parameters).map(|(value, kind)| value.datum(*kind)));
            let nulls: Vec<u8> = nulls.into_iter().map(|is_null| if is_null { b'n' } else { b' ' }).collect();
            let (datums, nulls) = (datums.as_mut_ptr(), nulls.as_ptr().cast());
            let status = pg_sys::SPI_execute_snapshot(
                self.plan(),
                datums,
                nulls,
                snapshot,
                null_mut(),
                read_only,
                true,
                0,
            );
            assert!(status > 0, "{:?}", CStr::from_ptr(pg_sys::SPI_result_code_string(status)));
            let table =
                pg_sys::SPI_tuptable.as_ref().map(|table| (&raw const *table, Arena::adopt(table.tuptabcxt)));
            let rows = Rows { count: pg_sys::SPI_processed as usize, table };
            pg_sys::SPI_finish();
            rows
        }
    }

    /// # Safety
    /// SPI is connected.
    unsafe fn plan(&self) -> pg_sys::SPIPlanPtr {
        if self.plan.load(Relaxed).is_null() {
            let sql = std::ffi::CString::new(self.sql).expect("SQL without a zero byte");
            let (count, types) = (self.parameters.len() as i32, self.parameters.as_ptr().cast_mut());
            // SAFETY: the call copies both. A kept plan is planned again when its tables change.
            unsafe {
                let plan = pg_sys::SPI_prepare_cursor(
                    sql.as_ptr(),
                    count,
                    types,
                    pg_sys::CURSOR_OPT_GENERIC_PLAN as i32,
                );
                assert_eq!(pg_sys::SPI_keepplan(plan), 0);
                self.plan.store(plan, Relaxed);
            }
        }
        self.plan.load(Relaxed)
    }
}

/// A statement that is given row addresses must use them, however small the table or the tenant looked when it
/// was planned, and whatever the session has switched off.
struct ByAddress([bool; 4]);

impl ByAddress {
    fn prefer() -> Self {
        Self(Self::swap([true, false, false, false]))
    }

    fn swap([tid, sequential, index, bitmap]: [bool; 4]) -> [bool; 4] {
        // SAFETY: the planner's switches are plain variables of this one-threaded process.
        unsafe {
            [
                (&raw mut pg_sys::enable_tidscan).replace(tid),
                (&raw mut pg_sys::enable_seqscan).replace(sequential),
                (&raw mut pg_sys::enable_indexscan).replace(index),
                (&raw mut pg_sys::enable_bitmapscan).replace(bitmap),
            ]
        }
    }
}

impl Drop for ByAddress {
    fn drop(&mut self) {
        Self::swap(self.0);
    }
}
