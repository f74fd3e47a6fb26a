//! Statements that the executor runs, under the policies.

use super::row::Row;
use super::value::{Value, split};
use pgrx::pg_sys::{self, Oid};
use std::ffi::CStr;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

pub use pg_sys::{
    BOOLOID as BOOL, INT8OID as BIGINT, JSONBOID as JSONB, TEXTARRAYOID as TEXTS, TEXTOID as TEXT,
    TIDARRAYOID as TIDS, TIMESTAMPTZOID as TIMESTAMP, UUIDARRAYOID as UUIDS, UUIDOID as UUID,
};

/// Planned once for each backend. It runs only where the search path is pinned.
pub struct Statement {
    sql: &'static str,
    parameters: &'static [Oid],
    plan: AtomicPtr<pg_sys::_SPI_plan>,
}

impl Statement {
    pub const fn new(sql: &'static str, parameters: &'static [Oid]) -> Self {
        Self { sql, parameters, plan: AtomicPtr::new(null_mut()) }
    }

    /// Under the snapshot that is active.
    pub fn read<'a>(&self, arguments: &[Value]) -> Vec<Row<'a>> {
        self.execute(arguments, true)
    }

    /// Under a new snapshot.
    pub fn run<'a>(&self, arguments: &[Value]) -> Vec<Row<'a>> {
        self.execute(arguments, false)
    }

    fn execute<'a>(&self, arguments: &[Value], read_only: bool) -> Vec<Row<'a>> {
        assert_eq!(arguments.len(), self.parameters.len());
        let (mut datums, nulls) = split(arguments);
        let nulls: Vec<u8> = nulls.into_iter().map(|is_null| if is_null { b'n' } else { b' ' }).collect();
        let _by_address = self.parameters.contains(&TIDS).then(ByAddress::prefer);
        // SAFETY: there is an argument of each parameter's type. The rows are copied out before SPI frees them.
        unsafe {
            let outer = pg_sys::CurrentMemoryContext;
            pg_sys::SPI_connect();
            let status = pg_sys::SPI_execute_plan(
                self.plan(),
                datums.as_mut_ptr(),
                nulls.as_ptr().cast(),
                read_only,
                0,
            );
            assert!(status > 0, "{:?}", CStr::from_ptr(pg_sys::SPI_result_code_string(status)));
            let mut rows = Vec::new();
            if let Some(result) = pg_sys::SPI_tuptable.as_ref() {
                pg_sys::MemoryContextSwitchTo(outer);
                let columns = pg_sys::CreateTupleDescCopy(result.tupdesc);
                let copy = |at| Row::new(*pg_sys::heap_copytuple(*result.vals.add(at)), columns);
                rows.extend((0..result.numvals as usize).map(copy));
            }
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
