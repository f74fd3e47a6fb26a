//! Storing memories: call, caller, trust, table, index.

pub mod contention;
mod fact;
mod history;
pub mod known;
mod log;
mod messages;
pub mod observe;
pub mod parents;
mod remember;
mod request;
mod store;
mod trust;
