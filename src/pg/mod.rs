//! The only code that touches PostgreSQL's C interface, behind types that cannot be misused.
//!
//! - Every value is checked against the SQL type of the column, key or parameter that it meets.
//! - Nothing that leaves this folder points into the current memory context. It borrows from a row or owns an `Arena`.
//! - A PostgreSQL error crosses Rust as a panic. Guards release nothing while unwinding: the abort that follows does.
#![allow(unsafe_code)]

mod arena;
pub mod call;
mod compiled;
pub mod error;
pub mod fetch;
pub mod holder;
pub mod hooks;
pub mod insert;
pub mod json;
pub mod lock;
pub mod memory;
pub mod owner;
pub mod policy;
pub mod row;
pub mod rows;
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
pub mod varlena;
pub mod version;
pub mod worker;

pub use error::{Code, fail};

/// Lets a cancel, a timeout or a shutdown take effect.
#[inline]
pub fn check_interrupts() {
    pgrx::check_for_interrupts!();
}

/// Runs a clean-up in a destructor, unless an error is on its way out.
fn unless_failing(release: impl FnOnce()) {
    if !std::thread::panicking() {
        release();
    }
}
