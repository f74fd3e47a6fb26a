//! The only code that touches PostgreSQL's C interface.
//!
//! A PostgreSQL error crosses Rust as a panic. Guards release nothing while unwinding: the abort that follows does.
//! Borrowed values live in the current memory context, which outlasts the SQL function that is running.
#![allow(unsafe_code)]

pub mod array;
pub mod call;
pub mod fetch;
pub mod hooks;
pub mod json;
pub mod lock;
pub mod row;
pub mod scan;
pub mod settings;
pub mod shared;
pub mod snapshot;
pub mod spi;
pub mod stem;
pub mod system;
pub mod table;
pub mod time;
pub mod value;
pub mod worker;

pub use pgrx::PgSqlErrorCode as Code;
use pgrx::pg_sys::panic::ErrorReport;
use pgrx::{PgLogLevel, pg_sys};
use std::thread::panicking;

#[track_caller]
#[cold]
pub fn fail(code: Code, message: impl Into<String>, hint: impl Into<String>) -> ! {
    ErrorReport::new(code, message.into(), "agent_memory").set_hint(hint).report(PgLogLevel::ERROR);
    unreachable!("an error does not return")
}

/// Errors cross Rust as panics, and with RUST_BACKTRACE set pgrx would send the client a backtrace with each.
/// Only a panic with a message of its own, which is a bug, goes on to its hook.
pub fn trace_only_bugs() {
    let hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if panic.payload_as_str().is_some() {
            hook(panic);
        }
    }));
}

/// Lets a cancel, a timeout or a shutdown take effect.
#[inline]
pub fn check_interrupts() {
    pgrx::check_for_interrupts!();
}

/// Frees what PostgreSQL allocates during `work`, whose result therefore borrows nothing.
pub fn with_scratch_memory<T: 'static>(work: impl FnOnce() -> T) -> T {
    // SAFETY: the context is a child of the current one, so an abort frees it too.
    unsafe {
        let name = c"agent_memory scratch".as_ptr();
        let scratch =
            pg_sys::AllocSetContextCreateInternal(pg_sys::CurrentMemoryContext, name, 0, 8 << 10, 8 << 20);
        let outer = pg_sys::MemoryContextSwitchTo(scratch);
        let result = work();
        pg_sys::MemoryContextSwitchTo(outer);
        pg_sys::MemoryContextDelete(scratch);
        result
    }
}

/// Runs a clean-up in a destructor, unless an error is on its way out.
fn unless_failing(release: impl FnOnce()) {
    if !panicking() {
        release();
    }
}
