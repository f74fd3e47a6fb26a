//! The extension's tables, read and written without the executor and so without their policies.

use super::row::{Column, Columns};
use super::value::{Tid, Value};
use super::{Code, fail, unless_failing};
use pgrx::pg_sys::{self, Datum, Oid};
use std::ffi::CStr;
use std::ptr::null_mut;

pub struct Table(pub(super) pg_sys::Relation);

pub(super) fn oid(name: &CStr) -> Oid {
    // SAFETY: catalog lookups by name.
    let oid = unsafe {
        pg_sys::get_relname_relid(name.as_ptr(), pg_sys::get_namespace_oid(c"agent_memory".as_ptr(), false))
    };
    if oid == Oid::INVALID {
        let message = format!("relation \"agent_memory.{}\" does not exist", name.to_string_lossy());
        fail(Code::ERRCODE_UNDEFINED_TABLE, message, "Restore the database from a backup.");
    }
    oid
}

impl Table {
    pub fn read(name: &CStr) -> Self {
        // SAFETY: the call raises unless the oid is a table's.
        Self(unsafe { pg_sys::table_open(oid(name), pg_sys::AccessShareLock as _) })
    }

    pub fn write(name: &CStr) -> Self {
        // SAFETY: as in `read`.
        Self(unsafe { pg_sys::table_open(oid(name), pg_sys::RowExclusiveLock as _) })
    }

    pub(super) fn columns(&self) -> pg_sys::TupleDesc {
        // SAFETY: the table is open.
        unsafe { (*self.0).rd_att }
    }

    pub fn column(&self, name: &CStr) -> i32 {
        name.number(Columns(self.columns()))
    }

    /// Changes when the table is rewritten, and its rows' addresses with it.
    pub fn file(&self) -> u32 {
        // SAFETY: the table is open.
        unsafe { (*(*self.0).rd_rel).relfilenode.to_u32() }
    }

    /// Columns that are not named are NULL.
    pub fn insert(&self, row: &[(&CStr, Value)]) -> Tid {
        // SAFETY: the table is open for writing, and each value has its column's type. Our tables have no triggers.
        unsafe {
            let state = pg_sys::CreateExecutorState();
            let outer = pg_sys::MemoryContextSwitchTo((*state).es_query_cxt);
            let slot = pg_sys::MakeSingleTupleTableSlot(self.columns(), &raw const pg_sys::TTSOpsVirtual);
            pg_sys::ExecStoreAllNullTuple(slot);
            for (name, value) in row {
                let at = self.column(name) as usize - 1;
                *(*slot).tts_values.add(at) = value.datum.unwrap_or(Datum::null());
                *(*slot).tts_isnull.add(at) = value.datum.is_none();
            }
            let mut target = pg_sys::ResultRelInfo::default();
            pg_sys::InitResultRelInfo(&mut target, self.0, 0, null_mut(), 0);
            pg_sys::ExecOpenIndices(&mut target, false);
            pg_sys::simple_table_tuple_insert(self.0, slot);
            #[cfg(feature = "pg15")]
            pg_sys::ExecInsertIndexTuples(&mut target, slot, state, false, false, null_mut(), null_mut());
            #[cfg(not(feature = "pg15"))]
            pg_sys::ExecInsertIndexTuples(
                &mut target,
                slot,
                state,
                false,
                false,
                null_mut(),
                null_mut(),
                false,
            );
            let tid = (*slot).tts_tid;
            pg_sys::ExecCloseIndices(&mut target);
            pg_sys::ExecDropSingleTupleTableSlot(slot);
            pg_sys::MemoryContextSwitchTo(outer);
            pg_sys::FreeExecutorState(state);
            tid.into()
        }
    }

    /// Deletes a row that a scan has just seen. False if another transaction got there first.
    pub fn claim(&self, tid: Tid) -> bool {
        let mut failure = pg_sys::TM_FailureData::default();
        // SAFETY: the table is open for writing, and the scan's snapshot keeps the row from being vacuumed.
        unsafe {
            let command = pg_sys::GetCurrentCommandId(true);
            // heap_delete insists on waiting, so the row is locked first, which need not.
            let mut tuple = pg_sys::HeapTupleData { t_self: tid.pointer(), ..Default::default() };
            let (mode, skip) =
                (pg_sys::LockTupleMode::LockTupleExclusive, pg_sys::LockWaitPolicy::LockWaitSkip);
            let mut buffer = 0;
            let locked = pg_sys::heap_lock_tuple(
                self.0,
                &mut tuple,
                command,
                mode,
                skip,
                false,
                &mut buffer,
                &mut failure,
            );
            pg_sys::ReleaseBuffer(buffer);
            if locked == pg_sys::TM_Result::TM_Ok {
                self.delete(tid);
            }
            locked == pg_sys::TM_Result::TM_Ok
        }
    }

    /// Deletes a row that a scan has just seen, and that nobody else may be changing.
    pub fn delete(&self, tid: Tid) {
        // SAFETY: as in `claim`.
        unsafe { pg_sys::simple_heap_delete(self.0, &mut tid.pointer()) }
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        // SAFETY: it is open. Its lock stays to the end of the transaction.
        unless_failing(|| unsafe { pg_sys::table_close(self.0, pg_sys::NoLock as _) });
    }
}
