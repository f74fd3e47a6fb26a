//! Storing memories: call, caller, trust, table, index.

mod history;
mod log;
pub mod observe;
mod parents;
mod remember;
mod request;
mod trust;
