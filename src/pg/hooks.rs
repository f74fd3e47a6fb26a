//! Callbacks at the ends of transactions, savepoints and function calls.

use pgrx::pg_guard;
use pgrx::pg_sys::{self, FmgrHookEventType, SubXactEvent, XactEvent};
use std::ffi::c_void;
use std::sync::OnceLock;

/// Only `before_commit` may raise an error. After that point an error would restart the server.
pub struct Hooks {
    pub before_commit: fn(),
    /// Is told whether the transaction aborted.
    pub after_transaction: fn(bool),
    pub after_rollback_to: fn(u32),
    /// Around each function that is SECURITY DEFINER or has a SET clause.
    pub enter_function: fn(),
    pub leave_function: fn(),
}

static HOOKS: OnceLock<(Hooks, pg_sys::fmgr_hook_type)> = OnceLock::new();

pub fn install(hooks: Hooks) {
    // SAFETY: called once, while the postmaster loads the library.
    unsafe {
        HOOKS.get_or_init(|| (hooks, (&raw mut pg_sys::fmgr_hook).replace(Some(on_function))));
        pg_sys::RegisterXactCallback(Some(on_transaction), std::ptr::null_mut());
        pg_sys::RegisterSubXactCallback(Some(on_subtransaction), std::ptr::null_mut());
    }
}

#[pg_guard]
extern "C-unwind" fn on_transaction(event: XactEvent::Type, _argument: *mut c_void) {
    let Some((hooks, _)) = HOOKS.get() else { return };
    match event {
        XactEvent::XACT_EVENT_PRE_COMMIT | XactEvent::XACT_EVENT_PRE_PREPARE => (hooks.before_commit)(),
        XactEvent::XACT_EVENT_COMMIT | XactEvent::XACT_EVENT_PREPARE => (hooks.after_transaction)(false),
        XactEvent::XACT_EVENT_ABORT => (hooks.after_transaction)(true),
        _ => {}
    }
}

#[pg_guard]
extern "C-unwind" fn on_subtransaction(
    event: SubXactEvent::Type,
    number: u32,
    _parent: u32,
    _argument: *mut c_void,
) {
    if let (Some((hooks, _)), SubXactEvent::SUBXACT_EVENT_ABORT_SUB) = (HOOKS.get(), event) {
        (hooks.after_rollback_to)(number);
    }
}

/// Without a guard: the hook before ours may raise, and nothing here needs unwinding.
unsafe extern "C-unwind" fn on_function(
    event: FmgrHookEventType::Type,
    function: *mut pg_sys::FmgrInfo,
    private: *mut pg_sys::Datum,
) {
    let Some((hooks, earlier)) = HOOKS.get() else { return };
    if event != FmgrHookEventType::FHET_START {
        (hooks.leave_function)();
    }
    if let Some(earlier) = earlier {
        // SAFETY: passes the call on as it came.
        unsafe { earlier(event, function, private) }
    }
    if event == FmgrHookEventType::FHET_START {
        (hooks.enter_function)();
    }
}
