//! The sessions that hold a lock on a row.

use super::row::Row;
use pgrx::pg_sys::{self, TransactionId};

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

    /// Those whose open transactions have locked or changed this version of a table's row.
    pub fn holding(row: Row) -> Vec<Self> {
        // SAFETY: the row is pinned. Its header may change meanwhile, which at worst names a transaction that has ended.
        unsafe {
            let header = row.header().read_volatile();
            let (holder, flags) = (header.t_choice.t_heap.t_xmax, u32::from(header.t_infomask));
            let transactions: Vec<TransactionId> = if flags & pg_sys::HEAP_XMAX_INVALID != 0 {
                Vec::new()
            } else if flags & pg_sys::HEAP_XMAX_IS_MULTI == 0 {
                vec![holder]
            } else {
                let (mut members, only_locks) =
                    (std::ptr::null_mut(), flags & pg_sys::HEAP_XMAX_LOCK_ONLY != 0);
                let count = pg_sys::GetMultiXactIdMembers(holder, &mut members, false, only_locks);
                (0..count.max(0) as usize).map(|at| (*members.add(at)).xid).collect()
            };
            let open = transactions.into_iter().filter(|one| pg_sys::TransactionIdIsInProgress(*one));
            let pids = open.map(|one| pg_sys::BackendXidGetPid(pg_sys::SubTransGetTopmostTransaction(one)));
            pids.filter(|pid| *pid > 0).map(Self).filter(|backend| *backend != Self::own()).collect()
        }
    }

    /// As pg_terminate_backend does.
    pub fn terminate(self) {
        unsafe extern "C" {
            safe fn kill(pid: i32, signal: i32) -> i32;
        }
        kill(self.0, pg_sys::SIGTERM as i32);
    }
}
