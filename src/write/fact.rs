//! Facts that a model extracted from the user's own words, and what ties them to those words.

use super::parents::Parents;
use super::request::{Kind, Write};
use crate::pg::row::Row;
use crate::pg::time::{self, DAY, Timestamp};
use crate::pg::varlena::Text;

/// A fact needs a turn that was stored in its own session no longer ago than this.
const FRESH_FOR: i64 = DAY;

/// Whether the parents are the subject's own turns and facts, with a fresh turn among them.
pub fn is_grounded(write: &Write, parents: &Parents) -> bool {
    let has = |row: Row, column, value: Option<&str>| {
        value.is_some() && row.optional::<Text>(column).as_deref() == value
    };
    let is_fresh_turn = |row: Row| {
        Kind::of(row) == Kind::Turn
            && has(row, c"session", write.caller.session())
            && row.get::<Timestamp>(c"created_at") > time::statement_start() - FRESH_FOR
    };
    parents.rows().all(|row| Kind::of(row) != Kind::Plain && has(row, c"subject", write.subject()))
        && parents.rows().any(is_fresh_turn)
}

/// Whether it has an address, a number or the like that no parent has.
pub fn has_unsupported_value(write: &Write, parents: &Parents) -> bool {
    let texts: Vec<Text> = parents.rows().map(|row| row.get(c"content")).collect();
    let texts: Vec<&str> = texts.iter().map(|text| &**text).collect();
    agent_memory_conversation::unsupported_value(write.content, &texts).is_some()
}

/// When the newest of its turns was said.
pub fn time(parents: &Parents) -> Option<Timestamp> {
    parents.rows().filter(|row| Kind::of(*row) == Kind::Turn).map(|row| row.get(c"occurred_at")).max()
}
