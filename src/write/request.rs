//! What a caller asks to have stored, once it has been checked.

use crate::caller::Caller;
use crate::pg::json::Jsonb;
use crate::pg::time::{Interval, Timestamp};
use crate::tenant::Tenant;
use crate::tenant::source::Source;
use agent_memory_search::Id;

pub struct Write<'a> {
    pub caller: &'a Caller,
    pub tenant: &'a Tenant,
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
}

impl Write<'_> {
    pub fn subject(&self) -> Option<&str> {
        self.caller.subject()
    }

    pub fn expiry(&self, start: Timestamp) -> Option<Timestamp> {
        self.source.expiry(start, self.ttl)
    }
}
