//! The search index, as rows of `index_segment`, `index_block` and `index_chore`.

mod admin;
mod build;
pub mod chore;
mod directory;
pub mod pending;
pub mod segments;
pub mod store;
pub mod upkeep;
pub mod verify;

use crate::pg::row::Row;
use crate::pg::stem::Snowball;
use crate::pg::value::{Value, values};
use crate::pg::{Code, fail};
use crate::scope::{Kind, Scope};
use crate::tenant::Tenant;
use agent_memory_search::segment::{Corrupt, Result};
use agent_memory_search::text::Analyzer;
use std::cell::Cell;
use std::ffi::CStr;

/// The memories that share one index, and one set of term statistics.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Audience {
    pub tenant: i64,
    /// Empty for the shared memories.
    subject: String,
    pub trusted: bool,
}

impl Audience {
    pub fn new(tenant: i64, subject: Option<&str>, trusted: bool) -> Self {
        Self { tenant, subject: subject.unwrap_or_default().to_owned(), trusted }
    }

    /// Of a memory, a segment or a chore.
    fn of(row: Row) -> Self {
        Self::new(row.get(c"tenant_id"), row.optional(c"subject"), row.get(c"trusted"))
    }

    pub fn seen_in(scope: &Scope) -> Vec<Self> {
        let mut audiences = vec![Self::new(scope.tenant, None, true)];
        if let Some(subject) = scope.subject.as_deref() {
            audiences.push(Self::new(scope.tenant, Some(subject), true));
            audiences
                .extend((scope.kind == Kind::Sandbox).then(|| Self::new(scope.tenant, Some(subject), false)));
        }
        audiences
    }

    /// The subject as `memory_row` has it.
    pub fn owner(&self) -> Option<&str> {
        Some(self.subject.as_str()).filter(|name| !name.is_empty())
    }

    /// The start of the keys of its segments and chores.
    fn key(&self) -> [Value<'static>; 3] {
        values![self.tenant, self.subject.as_str(), self.trusted]
    }

    fn columns(&self) -> impl Iterator<Item = (&'static CStr, Value<'static>)> {
        [c"tenant_id", c"subject", c"trusted"].into_iter().zip(self.key())
    }
}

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
