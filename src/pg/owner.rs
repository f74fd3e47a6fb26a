//! Acting as the extension's owner outside its definer functions: at commit, and in a worker.

use super::system::Role;
use pgrx::pg_sys::{self, GucAction, GucContext, GucSource, Oid};

/// Runs `work` as a definer function would run, with the search path pinned and the policies on.
pub fn as_owner<T>(work: impl FnOnce() -> T) -> T {
    let owner = Role::named(c"agent_memory_owner").expect("the role that owns the extension");
    let (mut user, mut context) = (Oid::INVALID, 0);
    // SAFETY: what fmgr_security_definer does. An abort restores the user, the settings and the snapshots.
    unsafe {
        pg_sys::GetUserIdAndSecContext(&mut user, &mut context);
        let restricted = pg_sys::SECURITY_LOCAL_USERID_CHANGE | pg_sys::SECURITY_RESTRICTED_OPERATION;
        pg_sys::SetUserIdAndSecContext(owner.0.into(), context | restricted as i32);
        let level = pg_sys::NewGUCNestLevel();
        let row_security = (!pg_sys::row_security).then_some((c"row_security", c"on"));
        for (name, value) in [(c"search_path", c"pg_catalog, pg_temp")].into_iter().chain(row_security) {
            let (by, source, action) =
                (GucContext::PGC_USERSET, GucSource::PGC_S_SESSION, GucAction::GUC_ACTION_SAVE);
            pg_sys::set_config_option(name.as_ptr(), value.as_ptr(), by, source, action, true, 0, false);
        }
        pg_sys::PushActiveSnapshot(pg_sys::GetTransactionSnapshot());
        let result = work();
        pg_sys::PopActiveSnapshot();
        pg_sys::AtEOXact_GUC(true, level);
        pg_sys::SetUserIdAndSecContext(user, context);
        result
    }
}

/// As `as_owner`, for writes that the transaction has put off. It may have made itself read-only since.
pub fn finish_writes(work: impl FnOnce()) {
    struct ReadOnly(bool);
    impl ReadOnly {
        fn swap(read_only: bool) -> bool {
            // SAFETY: a plain variable of this one-threaded process.
            unsafe { (&raw mut pg_sys::XactReadOnly).replace(read_only) }
        }
    }
    impl Drop for ReadOnly {
        fn drop(&mut self) {
            Self::swap(self.0);
        }
    }
    let _before = ReadOnly(ReadOnly::swap(false));
    as_owner(work);
}
