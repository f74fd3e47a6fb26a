//! Callbacks at the ends of transactions and savepoints.

use pgrx::pg_guard;
use pgrx::pg_sys::{self, SubXactEvent, XactEvent};
use std::ffi::c_void;
use std::sync::OnceLock;

/// Only `before_commit` and `before_prepare` may raise an error. After that point an error would restart the server.
pub struct Hooks {
    pub before_commit: fn(),
    /// `before_commit` follows it.
    pub before_prepare: fn(),
    /// Is told whether the transaction aborted.
    pub after_transaction: fn(bool),
    pub after_rollback_to: fn(u32),
}

static HOOKS: OnceLock<Hooks> = OnceLock::new();

fn hooks() -> Option<&'static Hooks> {
    HOOKS.get().filter(|_| !super::memory::is_exhausted())
}

pub fn install(hooks: Hooks) {
    HOOKS.get_or_init(|| hooks);
    // SAFETY: called once, while the postmaster loads the library.
    unsafe {
        pg_sys::RegisterXactCallback(Some(on_transaction), std::ptr::null_mut());
        pg_sys::RegisterSubXactCallback(Some(on_subtransaction), std::ptr::null_mut());
    }
}

#[pg_guard]
extern "C-unwind" fn on_transaction(event: XactEvent::Type, _argument: *mut c_void) {
    let Some(hooks) = hooks() else { return };
    match event {
        XactEvent::XACT_EVENT_PRE_COMMIT => (hooks.before_commit)(),
        XactEvent::XACT_EVENT_PRE_PREPARE => {
            (hooks.before_prepare)();
            (hooks.before_commit)();
        }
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
    if let (Some(hooks), SubXactEvent::SUBXACT_EVENT_ABORT_SUB) = (hooks(), event) {
        (hooks.after_rollback_to)(number);
    }
}
