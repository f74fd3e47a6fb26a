//! What ranking takes from a memory's row.

use super::wording::Wording;
use crate::Id;
use xxhash_rust::xxh3::xxh3_64;

#[derive(Clone, Default)]
pub enum Role {
    /// The user's own words in a conversation.
    Turn,
    /// A turn whose fact has been replaced; by this one, if that still stands.
    OutdatedTurn { newer_fact: Option<Id> },
    /// A statement that was extracted from these turns.
    Fact { turns: Vec<Id> },
    /// Any other memory.
    #[default]
    Note,
}

#[derive(Clone, Default)]
pub struct Profile {
    pub(super) role: Role,
    pub(super) session: Option<u64>,
    pub(super) occurred_at: i64,
    pub(super) wording: Wording,
}

impl Profile {
    pub fn new(content: &str, session: Option<&str>, occurred_at: i64, role: Role) -> Self {
        let session = session.map(|name| xxh3_64(name.as_bytes()));
        Self { role, session, occurred_at, wording: Wording::of(content) }
    }

    pub(super) fn turns(&self) -> &[Id] {
        if let Role::Fact { turns } = &self.role { turns } else { &[] }
    }

    pub(super) fn newer_fact(&self) -> Option<Id> {
        if let Role::OutdatedTurn { newer_fact } = self.role { newer_fact } else { None }
    }
}
