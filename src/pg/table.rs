//! The extension's tables, for reading without the executor and so without their policies. Writes are `Statement`s and `Insert`s.

use super::row::{Column, Columns};
use super::{Code, fail, unless_failing};
use foldhash::HashMap;
use pgrx::pg_sys::{self, Oid};
use std::cell::RefCell;
use std::ffi::CStr;

pub struct Table(pub(super) pg_sys::Relation);

// A call opens about ten tables and indexes, and looking each up by name would take a twentieth of its time.
thread_local!(static KNOWN: RefCell<HashMap<Box<CStr>, Oid>> = RefCell::default());

/// Has the known oids forgotten whenever a relation or a schema is made, renamed or dropped.
pub fn watch_names() {
    extern "C-unwind" fn forget(_argument: pg_sys::Datum, _cache: i32, _hash: u32) {
        KNOWN.with(|known| known.try_borrow_mut().map(|mut known| known.clear()).ok());
    }
    for cache in [pg_sys::SysCacheIdentifier::RELNAMENSP, pg_sys::SysCacheIdentifier::NAMESPACENAME] {
        // SAFETY: called while the postmaster loads the library, so every backend inherits the callback.
        unsafe { pg_sys::CacheRegisterSyscacheCallback(cache as i32, Some(forget), pg_sys::Datum::null()) };
    }
}

pub(super) fn oid(name: &CStr) -> Oid {
    // Commits and workers come here without a `Call`.
    super::memory::keep_reserve();
    KNOWN.with_borrow(|known| known.get(name).copied()).unwrap_or_else(|| {
        let oid = look_up(name);
        KNOWN.with_borrow_mut(|known| known.insert(name.into(), oid));
        oid
    })
}

fn look_up(name: &CStr) -> Oid {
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

/// Until the transaction ends.
pub(super) fn lock_for_reading(names: &[&CStr]) {
    // SAFETY: we are in a transaction.
    names.iter().for_each(|name| unsafe { pg_sys::LockRelationOid(oid(name), pg_sys::AccessShareLock as _) });
}

impl Table {
    pub fn read(name: &CStr) -> Self {
        // SAFETY: the call raises unless the oid is a table's.
        Self(unsafe { pg_sys::table_open(oid(name), pg_sys::AccessShareLock as _) })
    }

    /// As `read`, with the lock that a statement which writes to it is going to need.
    pub fn read_to_write(name: &CStr) -> Self {
        // SAFETY: as in `read`.
        Self(unsafe { pg_sys::table_open(oid(name), pg_sys::RowExclusiveLock as _) })
    }

    #[inline]
    pub(super) fn columns(&self) -> Columns<'_> {
        // SAFETY: the table is open.
        unsafe { Columns::new((*self.0).rd_att) }
    }

    pub fn column(&self, name: &CStr) -> usize {
        name.place(self.columns())
    }

    /// Changes when the table is rewritten, and its rows' addresses with it.
    pub fn file(&self) -> u32 {
        // SAFETY: the table is open.
        unsafe { (*(*self.0).rd_rel).relfilenode.to_u32() }
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        // SAFETY: it is open. Its lock stays to the end of the transaction.
        unless_failing(|| unsafe { pg_sys::table_close(self.0, pg_sys::NoLock as _) });
    }
}
