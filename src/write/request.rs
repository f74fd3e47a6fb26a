//! What a caller asks to have stored, once it has been checked.

use crate::caller::Caller;
use crate::pg::json::Jsonb;
use crate::pg::row::Row;
use crate::pg::time::{Interval, Timestamp};
use crate::pg::varlena::Text;
use crate::tenant::Tenant;
use crate::tenant::source::Source;
use agent_memory_search::Id;

/// How a text came in, where that decides its trust.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Plain,
    /// The user's own words, from a transcript.
    Turn,
    /// A message too long to be taken for those.
    Pasted,
    /// Extracted from turns and other facts alone.
    Fact,
}

impl Kind {
    /// As `memory_row.kind` has it.
    pub fn stored(self) -> Option<&'static str> {
        match self {
            Self::Turn => Some("turn"),
            Self::Fact => Some("fact"),
            Self::Plain | Self::Pasted => None,
        }
    }

    pub fn of(row: Row) -> Self {
        let stored = row.optional::<Text>(c"kind");
        [Self::Turn, Self::Fact]
            .into_iter()
            .find(|kind| kind.stored() == stored.as_deref())
            .unwrap_or(Self::Plain)
    }
}

pub struct Write<'a> {
    pub caller: &'a Caller,
    pub tenant: &'a Tenant,
    pub kind: Kind,
    pub content: &'a str,
    pub source: &'a Source,
    pub source_ref: Option<&'a str>,
    /// Of length 1.
    pub vector: Option<Vec<f32>>,
    pub key: Option<&'a str>,
    pub metadata: Jsonb<'a>,
    pub ttl: Option<Interval>,
    /// Sorted, without duplicates.
    pub parents: Vec<Id>,
    /// `None` for now.
    pub said_at: Option<Timestamp>,
    /// An earlier write of the same call has been logged.
    pub continues_call: bool,
}

impl Write<'_> {
    pub fn subject(&self) -> Option<&str> {
        self.caller.subject()
    }

    pub fn expiry(&self, start: Timestamp) -> Option<Timestamp> {
        self.source.expiry(start, self.ttl)
    }
}
