//! What a caller asks of the memories, beyond their rank.

use crate::index::rows::metadata;
use crate::pg::check_interrupts;
use crate::pg::error::invalid;
use crate::pg::row::Row;
use crate::pg::time::{self, Timestamp};
use crate::pg::varlena::Text;
use agent_memory_search::Id;
use agent_memory_search::filter::{Condition, Filter};
use agent_memory_search::term::{self, Field};
use serde_json::Value as Json;

#[derive(Default)]
pub struct Criteria<'a> {
    pub filter: Option<Filter<'a>>,
    pub sources: Option<Vec<&'a str>>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    pub expires_before: Option<Timestamp>,
    pub only_forgotten: bool,
    pub key: Option<&'a str>,
    pub key_prefix: Option<&'a str>,
    /// Sorted.
    pub left_out: Vec<Id>,
}

impl Criteria<'_> {
    pub fn pass(&self, row: Row) -> bool {
        let (said, key) = (|| row.get::<Timestamp>(c"occurred_at"), || row.optional::<Text>(c"key"));
        self.since.is_none_or(|since| said() >= since)
            && self.until.is_none_or(|until| said() < until)
            && self
                .expires_before
                .is_none_or(|time| row.optional(c"expires_at").is_some_and(|end: Timestamp| end < time))
            && (!self.only_forgotten || row.get(c"forgotten"))
            && self.sources.as_ref().is_none_or(|sources| sources.contains(&&*row.get::<Text>(c"source")))
            && self.key.is_none_or(|wanted| key().as_deref() == Some(wanted))
            && self.key_prefix.is_none_or(|prefix| key().is_some_and(|key| key.starts_with(prefix)))
            && self.filter.as_ref().is_none_or(|filter| filter.matches(&metadata(row), check_interrupts))
    }

    /// What the index can tell of them.
    pub fn conditions(&self) -> Vec<Condition> {
        let mut conditions = self.filter.as_ref().map(Filter::conditions).unwrap_or_default();
        let exactly =
            |name: &&str| Field::SOURCE.exact(name.as_bytes())..=Field::SOURCE.exact(name.as_bytes());
        conditions.extend(self.sources.as_ref().map(|names| names.iter().map(exactly).collect()));
        if self.since.or(self.until).is_some() {
            let [first, last] = [self.since.unwrap_or(i64::MIN), self.until.unwrap_or(i64::MAX)]
                .map(time::to_unix)
                .map(term::time);
            conditions.push(vec![first..=last]);
        }
        conditions
    }
}

pub fn parse_filter(filter: Option<&Json>) -> Option<Filter<'_>> {
    let hint = "A filter is an object that metadata must contain, with $eq, $ne, $gt, $gte, $lt, $lte, $in, $nin, $exists, $and or $or at any depth.";
    filter.map(|filter| Filter::parse(filter).unwrap_or_else(|cause| invalid(cause, hint)))
}
