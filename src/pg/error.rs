//! Raising errors. Each has a SQLSTATE, a message that names the cause, and a hint.

pub use pgrx::PgSqlErrorCode as Code;
use pgrx::pg_sys::panic::{CaughtError, ErrorReport};
use pgrx::{PgLogLevel, PgTryBuilder};
use std::panic::AssertUnwindSafe;

#[track_caller]
#[cold]
pub fn fail(code: Code, message: impl Into<String>, hint: impl Into<String>) -> ! {
    ErrorReport::new(code, message.into(), "agent_memory").set_hint(hint).report(PgLogLevel::ERROR);
    unreachable!("an error does not return")
}

#[track_caller]
pub fn invalid(message: impl Into<String>, hint: impl Into<String>) -> ! {
    fail(Code::ERRCODE_INVALID_PARAMETER_VALUE, message, hint)
}

#[track_caller]
pub fn deny(message: impl Into<String>, hint: impl Into<String>) -> ! {
    fail(Code::ERRCODE_INSUFFICIENT_PRIVILEGE, message, hint)
}

#[track_caller]
pub fn past_limit(message: impl Into<String>, hint: impl Into<String>) -> ! {
    fail(Code::ERRCODE_PROGRAM_LIMIT_EXCEEDED, message, hint)
}

/// Says which part of a larger input an error is about. `check` must hold nothing that an abort would have to release.
pub fn prefixed<T>(part: impl Fn() -> String, check: impl FnOnce() -> T) -> T {
    let part = AssertUnwindSafe(&part);
    PgTryBuilder::new(AssertUnwindSafe(check))
        .catch_others(move |caught| match &caught {
            CaughtError::PostgresError(error) | CaughtError::ErrorReport(error) => {
                let message = format!("{}: {}", (*part)(), error.message());
                fail(error.sql_error_code(), message, error.hint().unwrap_or("Nothing was stored."))
            }
            CaughtError::RustPanic { .. } => caught.rethrow(),
        })
        .execute()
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
