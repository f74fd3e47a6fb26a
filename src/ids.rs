//! Ids, and the times that they start with.

use crate::pg::call;
use crate::pg::time::{self, SqlTime, Timestamp};
use crate::pg::{Code, fail};
use agent_memory_search::Id;
use pgrx::{Uuid, pg_extern};
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

/// How far, in microseconds, ids may run ahead of a clock that was set back. Times of writing and expiry come from them.
const LONGEST_LEAD: i64 = 10_000_000;

/// Sorts after every id that this backend made before, unless the clock has since gone back by more than the lead.
pub fn next() -> Id {
    static LAST: AtomicI64 = AtomicI64::new(0);
    let (now, following) = (time::to_unix(time::now()), LAST.load(Relaxed) + 1);
    let micros = if following - now > LONGEST_LEAD { now } else { now.max(following) };
    LAST.store(micros, Relaxed);
    Id::new(micros, rand::random())
}

/// Also sorts after `earlier`, should the clock have gone back since.
pub fn next_after(earlier: Option<Id>) -> Id {
    let id = next();
    earlier
        .filter(|earlier| earlier.micros() >= id.micros())
        .map_or(id, |earlier| Id::new(earlier.micros() + 1, rand::random()))
}

pub fn time_of(id: Id) -> Timestamp {
    time::from_unix(id.micros())
}

fn at(time: Timestamp) -> Id {
    let micros = time::to_unix(time);
    if !(0..=Id::MAX_MICROS).contains(&micros) {
        let message = format!(
            "{} is not a possible time of writing",
            time::date(time.min(time::from_unix(Id::MAX_MICROS)))
        );
        fail(Code::ERRCODE_DATETIME_FIELD_OVERFLOW, message, "Use a time from 1970 to now.");
    }
    Id::new(micros, rand::random())
}

#[pg_extern(sql = false)]
fn new_id(time: Option<SqlTime>) -> Uuid {
    Uuid::from_bytes(time.map(SqlTime::into_inner).map_or_else(next, at).0)
}

#[pg_extern(sql = false)]
fn id_time(id: Uuid) -> SqlTime {
    time::to_sql(time_of(call::id(id)))
}

#[pg_extern(sql = false)]
fn first_id(time: SqlTime) -> Uuid {
    Uuid::from_bytes(Id::new(time::to_unix(time.into_inner()), 0).0)
}
