//! Which rows a direct read sees.

use super::{table, unless_failing};
use pgrx::pg_sys;
use std::ffi::CStr;

/// A snapshot from before a table was rewritten, as by pg_repack, misses committed rows in it. So, as the executor
/// does, we take a snapshot only once we hold the tables' locks. These are what searches read.
const SEARCHED: &[&CStr] = &[c"memory_row", c"memory_embedding", c"index_segment", c"index_block"];
/// What writes and upkeep also go by.
const CONSULTED: &[&CStr] = &[c"observation", c"index_chore"];

pub struct Snapshot(Kind);

enum Kind {
    /// Registered until it is dropped.
    Consistent(pg_sys::Snapshot),
    Special(*mut pg_sys::SnapshotData),
}

impl Snapshot {
    /// What a statement that started now would see.
    pub fn statement() -> Self {
        table::lock_for_reading(SEARCHED);
        // SAFETY: we are in a transaction.
        Self::consistent(|| unsafe { pg_sys::GetTransactionSnapshot() })
    }

    /// All that is committed by now, at any isolation level.
    pub fn latest() -> Self {
        table::lock_for_reading(SEARCHED);
        table::lock_for_reading(CONSULTED);
        // SAFETY: we are in a transaction.
        Self::consistent(|| unsafe { pg_sys::GetLatestSnapshot() })
    }

    fn consistent(take: impl FnOnce() -> pg_sys::Snapshot) -> Self {
        // SAFETY: the copy is ours to advance past this transaction's own writes, and is the one that is popped.
        unsafe {
            pg_sys::CommandCounterIncrement();
            pg_sys::PushCopiedSnapshot(take());
            if !pg_sys::IsInParallelMode() {
                pg_sys::UpdateActiveSnapshotCommandId();
            }
            let registered = pg_sys::RegisterSnapshot(pg_sys::GetActiveSnapshot());
            pg_sys::PopActiveSnapshot();
            Self(Kind::Consistent(registered))
        }
    }

    /// Committed rows and our own, as of each read. It takes no predicate locks, so it causes no serialisation
    /// failures, but it can miss a row that another transaction is updating: see `Scan::until_stable`.
    pub fn moving() -> Self {
        Self::special(pg_sys::SnapshotType::SNAPSHOT_SELF)
    }

    /// As `moving`, with the uncommitted rows of others.
    pub fn dirty() -> Self {
        Self::special(pg_sys::SnapshotType::SNAPSHOT_DIRTY)
    }

    fn special(snapshot_type: pg_sys::SnapshotType::Type) -> Self {
        Self(Kind::Special(Box::into_raw(Box::new(pg_sys::SnapshotData {
            snapshot_type,
            ..Default::default()
        }))))
    }

    /// The open transaction that is writing the row just read. Only `dirty` reports one.
    pub fn writer(&self) -> Option<Writer> {
        let Kind::Special(snapshot) = self.0 else { return None };
        // SAFETY: the pointer is valid until `drop`.
        let (inserting, changing) = unsafe { ((*snapshot).xmin, (*snapshot).xmax) };
        [inserting, changing].into_iter().find(|xid| *xid != pg_sys::InvalidTransactionId).map(Writer)
    }

    /// The executor takes no other kind.
    pub(super) fn for_executor(&self) -> pg_sys::Snapshot {
        assert!(matches!(self.0, Kind::Consistent(_)), "a statement needs a consistent snapshot");
        self.pointer()
    }

    pub(super) fn pointer(&self) -> pg_sys::Snapshot {
        let (Kind::Consistent(pointer) | Kind::Special(pointer)) = self.0;
        pointer
    }
}

impl Drop for Snapshot {
    fn drop(&mut self) {
        match self.0 {
            // SAFETY: undoes `consistent`.
            Kind::Consistent(snapshot) => unless_failing(|| unsafe { pg_sys::UnregisterSnapshot(snapshot) }),
            // SAFETY: undoes `special`.
            Kind::Special(snapshot) => drop(unsafe { Box::from_raw(snapshot) }),
        }
    }
}

pub struct Writer(pub(super) pg_sys::TransactionId);

impl Writer {
    pub fn wait(self) {
        // SAFETY: without an operation to report, the call uses neither the relation nor the row.
        unsafe {
            pg_sys::XactLockTableWait(
                self.0,
                std::ptr::null_mut(),
                std::ptr::null_mut(),
                pg_sys::XLTW_Oper::XLTW_None,
            )
        }
    }
}
