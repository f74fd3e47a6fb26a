//! Statements that the executor runs, with the policies, triggers, defaults and constraints.

use super::arena::scratch;
use super::compiled::only;
use super::snapshot::Snapshot;
use super::value::{Value, split};
use pgrx::pg_sys::{self, Oid};
use std::ffi::CStr;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

pub use super::rows::Rows;
pub use pg_sys::{
    BOOLOID as BOOL, BYTEAOID as BYTEA, FLOAT4ARRAYOID as REALS, FLOAT8OID as FLOAT, INT4OID as INT,
    INT8ARRAYOID as BIGINTS, INT8OID as BIGINT, JSONBOID as JSONB, TEXTARRAYOID as TEXTS, TEXTOID as TEXT,
    TIDARRAYOID as TIDS, TIMESTAMPTZOID as TIMESTAMP, UUIDARRAYOID as UUIDS, UUIDOID as UUID,
};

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
        let (_by_address, plan) = (self.by_address(), self.plan());
        // SAFETY: there is an argument of each parameter's type, in SPI's memory. The result is taken from SPI before
        // that is freed.
        unsafe {
            pg_sys::SPI_connect();
            let (mut datums, nulls) = split(self.datums(arguments).map(|(datum, _)| datum));
            let nulls: Vec<u8> = nulls.into_iter().map(|is_null| if is_null { b'n' } else { b' ' }).collect();
            let (datums, nulls) = (datums.as_mut_ptr(), nulls.as_ptr().cast());
            let status =
                pg_sys::SPI_execute_snapshot(plan, datums, nulls, snapshot, null_mut(), read_only, true, 0);
            assert!(status > 0, "{:?}", CStr::from_ptr(pg_sys::SPI_result_code_string(status)));
            let count = pg_sys::SPI_processed as usize;
            let rows =
                pg_sys::SPI_tuptable.as_ref().map_or(Rows::changed(count), |table| Rows::adopt(table, count));
            pg_sys::SPI_finish();
            rows
        }
    }

    pub(super) fn parameter_count(&self) -> usize {
        self.parameters.len()
    }

    /// Each argument with its parameter's type.
    pub(super) fn datums(&self, arguments: &[Value]) -> impl Iterator<Item = (Option<pg_sys::Datum>, Oid)> {
        assert_eq!(arguments.len(), self.parameters.len());
        arguments.iter().zip(self.parameters).map(|(value, kind)| (value.datum(*kind), *kind))
    }

    /// Locks the statement's tables, and shows the plan that is valid now.
    pub(super) fn with_plan<T>(&self, read: impl FnOnce(&pg_sys::CachedPlan) -> T) -> T {
        let _by_address = self.by_address();
        // SAFETY: the plan is held until it is released, or until an abort.
        unsafe {
            let source = only(pg_sys::SPI_plan_get_plan_sources(self.plan())).expect("one statement");
            let plan = scratch(|| {
                pg_sys::GetCachedPlan(source, null_mut(), pg_sys::CurrentResourceOwner, null_mut())
            });
            let result = read(&*plan);
            pg_sys::ReleaseCachedPlan(plan, pg_sys::CurrentResourceOwner);
            result
        }
    }

    fn by_address(&self) -> Option<ByAddress> {
        self.parameters.contains(&TIDS).then(ByAddress::prefer)
    }

    fn plan(&self) -> pg_sys::SPIPlanPtr {
        if self.plan.load(Relaxed).is_null() {
            let sql = std::ffi::CString::new(self.sql).expect("SQL without a zero byte");
            let (count, types) = (self.parameters.len() as i32, self.parameters.as_ptr().cast_mut());
            // SAFETY: the call copies both. A kept plan is planned again when its tables change.
            unsafe {
                pg_sys::SPI_connect();
                let generic = pg_sys::CURSOR_OPT_GENERIC_PLAN as i32;
                let plan = pg_sys::SPI_prepare_cursor(sql.as_ptr(), count, types, generic);
                assert_eq!(pg_sys::SPI_keepplan(plan), 0);
                self.plan.store(plan, Relaxed);
                pg_sys::SPI_finish();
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
