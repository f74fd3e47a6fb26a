//! The search index, as rows of `index_segment`, `index_block` and `index_chore`.

mod admin;
mod audience;
mod build;
pub mod chore;
mod delete;
mod directory;
pub mod pending;
pub mod rows;
pub mod search;
pub mod segments;
pub mod store;
pub mod upkeep;
pub mod verify;

use crate::pg::stem::Snowball;
use crate::pg::{Code, fail};
use crate::tenant::Tenant;
use agent_memory_search::segment::{Corrupt, Result};
use agent_memory_search::text::Analyzer;
use std::cell::Cell;

pub use audience::Audience;

#[track_caller]
pub fn or_raise_damage<T>(result: Result<T>) -> T {
    result.unwrap_or_else(|Corrupt(cause)| {
        fail(
            Code::ERRCODE_INDEX_CORRUPTED,
            format!("the search index is damaged: {cause}"),
            "An admin can call agent_memory.rebuild_index(tenant).",
        )
    })
}

/// The analyzer remembers the stems of recent words, so it is kept while the language stays the same.
pub fn with_analyzer<T>(tenant: &Tenant, work: impl FnOnce(&mut Analyzer<Snowball>) -> T) -> T {
    thread_local!(static KEPT: Cell<Option<(Option<String>, Analyzer<Snowball>)>> = const { Cell::new(None) });
    let fresh = || (tenant.language.clone(), Analyzer::new(Snowball::new(tenant.language.as_deref())));
    let mut kept = KEPT.take().filter(|(language, _)| *language == tenant.language).unwrap_or_else(fresh);
    let result = work(&mut kept.1);
    KEPT.set(Some(kept));
    result
}
