//! Rule 5: a source's trust and times, and the expiry that follows from them.

use super::ALL_TENANTS;
use crate::pg::error::invalid;
use crate::pg::snapshot::Snapshot;
use crate::pg::table::Table;
use crate::pg::time::{self, DAY, Interval, SqlTime, Timestamp};
use crate::pg::value::values;
use crate::pg::{Code, fail};
use pgrx::pg_extern;

pub const OPERATOR: &str = "operator";
pub const USER_MESSAGE: &str = "user_message";
pub const TOOL_OUTPUT: &str = "tool_output";
const EXTRACTED: &str = "extracted";

/// Of a source that an admin has added.
const DEFAULT_DAYS: i32 = 30;
const FOR_EVER_YEARS: i32 = 1000;
/// PostgreSQL compares intervals with months of 30 days.
const FOR_EVER_MICROS: i128 = FOR_EVER_YEARS as i128 * 12 * 30 * DAY as i128;
const BUILT_IN: i64 = -1;

pub struct Source {
    pub name: String,
    ttl: Interval,
    max_ttl: Interval,
    pub trusted: bool,
    /// It is the built-in `extracted`, whose writes have rules of their own.
    pub is_for_facts: bool,
}

impl Source {
    pub fn find(tenant: i64, name: &str, snapshot: &Snapshot) -> Option<Self> {
        let table = Table::read(c"source");
        let mut scan = table.scan(c"source_pkey", snapshot);
        let (mut ttl, mut max_ttl, mut trusted, mut known) = (None, None, None, false);
        let mut is_for_facts = name == EXTRACTED;
        for level in [tenant, ALL_TENANTS, BUILT_IN] {
            // An admin's source that had this name before the built-in one keeps its own rules.
            if level == BUILT_IN && name == EXTRACTED && !is_for_facts {
                break;
            }
            scan.seek(&values![level, name]).for_each(|row| {
                ttl = ttl.or(row.optional(c"ttl"));
                max_ttl = max_ttl.or(row.optional(c"max_ttl"));
                trusted = trusted.or(row.optional(c"trusted"));
                known = true;
                is_for_facts &= level == BUILT_IN || !row.get::<bool>(c"predates_facts");
            });
        }
        let default = Interval::from_days(DEFAULT_DAYS);
        let ttl = ttl.unwrap_or(default);
        let max_ttl = max_ttl.unwrap_or(std::cmp::max_by_key(ttl, default, |one| one.as_micros()));
        known.then(|| Self {
            name: name.to_owned(),
            ttl: std::cmp::min_by_key(ttl, max_ttl, |one| one.as_micros()),
            max_ttl,
            trusted: trusted == Some(true),
            is_for_facts,
        })
    }

    pub fn get(tenant: i64, name: &str, snapshot: &Snapshot) -> Self {
        Self::find(tenant, name, snapshot).unwrap_or_else(|| {
            fail(
                Code::ERRCODE_UNDEFINED_OBJECT,
                format!("unknown source \"{name}\""),
                "Use user_message, extracted, tool_output, web_page, model_output or operator, or have an admin add it with set_source.",
            )
        })
    }

    /// The furthest that a write may ask for. `None` is for ever.
    pub fn latest_expiry(&self, start: Timestamp) -> Option<Timestamp> {
        expiry(start, self.max_ttl)
    }

    /// `None` is for ever.
    pub fn expiry(&self, start: Timestamp, asked: Option<Interval>) -> Option<Timestamp> {
        let ttl = asked.unwrap_or(self.ttl);
        let end = expiry(start, ttl);
        let ends_later = self.latest_expiry(start).is_some_and(|latest| end.is_none_or(|end| end > latest));
        // 720 hours are 30 days, even where the clocks change. Mixed signs could hide any length that way.
        let is_no_longer = ttl.as_micros() <= self.max_ttl.as_micros()
            && ttl.micros().min(ttl.days().min(ttl.months()).into()) >= 0;
        if ends_later && !is_no_longer {
            invalid(
                format!("ttl {ttl} is longer than the max_ttl of source \"{}\", {}", self.name, self.max_ttl),
                "Ask for less, or have an admin raise it with set_source.",
            );
        }
        end
    }
}

fn expiry(start: Timestamp, ttl: Interval) -> Option<Timestamp> {
    if ttl.as_micros() >= FOR_EVER_MICROS {
        return None;
    }
    let end = (ttl.as_micros() > 0).then(|| time::after(start, ttl)).filter(|end| *end > start);
    end.or_else(|| {
        invalid(format!("a ttl must be positive, not {ttl}"), "Pass an interval such as '7 days'.")
    })
}

#[pg_extern(sql = false)]
fn source_ttl(tenant: i64, name: &str) -> Interval {
    Source::get(tenant, name, &Snapshot::statement()).ttl
}

#[pg_extern(sql = false)]
fn source_max_ttl(tenant: i64, name: &str) -> Option<Interval> {
    Source::find(tenant, name, &Snapshot::statement()).map(|source| source.max_ttl)
}

#[pg_extern(sql = false)]
fn expiry_of(start: SqlTime, ttl: Interval) -> Option<SqlTime> {
    expiry(start.into_inner(), ttl).map(time::to_sql)
}

#[pg_extern(sql = false)]
fn for_ever() -> Interval {
    Interval::from_years(FOR_EVER_YEARS)
}
