//! The memories that share one index, and one set of term statistics.

use crate::caller::scope::{Entered, Scope};
use crate::pg::row::Row;
use crate::pg::value::{Value, values};
use crate::pg::varlena::Text;
use std::rc::Rc;

/// One subject's trusted memories, its held ones, or one side of the shared ones.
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
    pub(super) fn of(row: Row) -> Self {
        Self::new(row.get(c"tenant_id"), row.optional::<Text>(c"subject").as_deref(), row.get(c"trusted"))
    }

    /// Where a reader's memories are indexed. The policy still decides which of them it gets.
    pub fn searched_in(scope: &Scope) -> Vec<Self> {
        let mut audiences = vec![Self::new(scope.tenant, None, true)];
        if let Some(subject) = scope.subject.as_deref() {
            audiences.push(Self::new(scope.tenant, Some(subject), true));
            audiences.extend(scope.shows.held.then(|| Self::new(scope.tenant, Some(subject), false)));
        }
        audiences
    }

    /// The subject as `memory_row` has it.
    pub fn owner(&self) -> Option<&str> {
        Some(self.subject.as_str()).filter(|name| !name.is_empty())
    }

    /// The start of the keys of its segments and chores.
    pub(super) fn key(&self) -> [Value<'_>; 3] {
        values![self.tenant, self.subject.as_str(), self.trusted]
    }

    /// The scope in which its segments and chores can be written.
    pub(super) fn enter(&self) -> Entered {
        Scope::writer(self.tenant, self.owner().map(Rc::from)).enter()
    }
}
