//! The transactions and sessions that hold a lock on a row.

use super::snapshot::Writer;
use pgrx::pg_sys::{self, TransactionId};

/// Another open transaction, which has locked or changed a row.
pub struct Holder {
    transaction: TransactionId,
    /// `FOR KEY SHARE`, which lets others update the row.
    only_shares_key: bool,
}

impl Holder {
    /// # Safety
    /// The slot holds a row in a buffer.
    pub(super) unsafe fn all(slot: *mut pg_sys::TupleTableSlot) -> Vec<Self> {
        // SAFETY: by the caller. The buffer's lock keeps the header from changing while it is copied.
        unsafe {
            let slot = &*slot.cast::<pg_sys::BufferHeapTupleTableSlot>();
            pg_sys::LockBuffer(slot.buffer, pg_sys::BUFFER_LOCK_SHARE as _);
            let header = (*slot.base.tuple).t_data.read();
            pg_sys::LockBuffer(slot.buffer, pg_sys::BUFFER_LOCK_UNLOCK as _);

            let (transaction, flags) = (header.t_choice.t_heap.t_xmax, u32::from(header.t_infomask));
            let mut holders = if flags & pg_sys::HEAP_XMAX_INVALID != 0 {
                Vec::new()
            } else if flags & pg_sys::HEAP_XMAX_IS_MULTI == 0 {
                let only_shares_key = flags & pg_sys::HEAP_LOCK_MASK == pg_sys::HEAP_XMAX_KEYSHR_LOCK;
                vec![Self { transaction, only_shares_key }]
            } else {
                let (mut members, only_locks) =
                    (std::ptr::null_mut(), flags & pg_sys::HEAP_XMAX_LOCK_ONLY != 0);
                let count = pg_sys::GetMultiXactIdMembers(transaction, &mut members, false, only_locks);
                let holder = |member: pg_sys::MultiXactMember| Self {
                    transaction: member.xid,
                    only_shares_key: member.status == pg_sys::MultiXactStatus::MultiXactStatusForKeyShare,
                };
                (0..count.max(0) as usize).map(|at| holder(*members.add(at))).collect()
            };
            holders.retain(|one| {
                !pg_sys::TransactionIdIsCurrentTransactionId(one.transaction)
                    && pg_sys::TransactionIdIsInProgress(one.transaction)
            });
            holders
        }
    }

    /// `Some` if an update of the row would have to wait for it.
    pub fn as_writer(&self) -> Option<Writer> {
        (!self.only_shares_key).then_some(Writer(self.transaction))
    }

    /// `None` for a prepared transaction.
    pub fn backend(&self) -> Option<Backend> {
        // SAFETY: the transaction was open a moment ago, so its parent is still on record.
        let pid =
            unsafe { pg_sys::BackendXidGetPid(pg_sys::SubTransGetTopmostTransaction(self.transaction)) };
        (pid > 0).then_some(Backend(pid))
    }
}

/// A server process.
#[derive(Clone, Copy, PartialEq)]
pub struct Backend(i32);

impl Backend {
    pub fn own() -> Self {
        // SAFETY: a variable of this process.
        Self(unsafe { pg_sys::MyProcPid })
    }

    pub fn pid(self) -> i32 {
        self.0
    }

    /// As pg_terminate_backend does.
    pub fn terminate(self) {
        unsafe extern "C" {
            safe fn kill(pid: i32, signal: i32) -> i32;
        }
        kill(self.0, pg_sys::SIGTERM as i32);
    }
}
