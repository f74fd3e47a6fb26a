//! A memory context that a Rust value owns.

use super::unless_failing;
use pgrx::pg_sys::{self, MemoryContext};

/// It is a child of the transaction's context, so an abort frees it too.
pub(super) struct Arena(MemoryContext);

impl Arena {
    #[inline]
    pub fn new() -> Self {
        // SAFETY: we are in a transaction. With the default sizes PostgreSQL recycles the context.
        Self(unsafe {
            pg_sys::AllocSetContextCreateInternal(
                pg_sys::CurTransactionContext,
                c"agent_memory".as_ptr(),
                pg_sys::ALLOCSET_DEFAULT_MINSIZE as usize,
                pg_sys::ALLOCSET_DEFAULT_INITSIZE as usize,
                pg_sys::ALLOCSET_DEFAULT_MAXSIZE as usize,
            )
        })
    }

    /// # Safety
    /// Nothing else will delete the context.
    pub unsafe fn adopt(context: MemoryContext) -> Self {
        // SAFETY: by the caller.
        unsafe { pg_sys::MemoryContextSetParent(context, pg_sys::CurTransactionContext) };
        Self(context)
    }

    /// What PostgreSQL allocates during `work` lasts as long as the arena.
    #[inline]
    pub fn hold<T>(&self, work: impl FnOnce() -> T) -> T {
        // SAFETY: the context is live. After an error, whoever catches it chooses the context.
        unsafe {
            let outer = pg_sys::MemoryContextSwitchTo(self.0);
            let result = work();
            pg_sys::MemoryContextSwitchTo(outer);
            result
        }
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        // SAFETY: the context is ours, and is current only inside `hold`.
        unless_failing(|| unsafe { pg_sys::MemoryContextDelete(self.0) });
    }
}

/// Frees what PostgreSQL allocates during `work`.
pub(super) fn scratch<T>(work: impl FnOnce() -> T) -> T {
    Arena::new().hold(work)
}
