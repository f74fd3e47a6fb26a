//! Rule 5: a source's trust and times, and the expiry that follows from them.

use crate::input::{self, invalid};
use crate::pg::call::{Call, export};
use crate::pg::snapshot::Snapshot;
use crate::pg::table::Table;
use crate::pg::time::Timestamp;
use crate::pg::value::{Interval, Value, values};
use crate::pg::{Code, fail};
use crate::tenant::ALL_TENANTS;

const DEFAULT_TTL: Interval = Interval::days(30);
/// '1000 years', as PostgreSQL compares intervals.
const FOR_EVER: Interval = Interval::days(360_000);
const BUILT_IN: i64 = -1;

pub struct Source {
    ttl: Interval,
    max_ttl: Interval,
    pub trusted: bool,
}

impl Source {
    pub fn find(tenant: i64, name: &str, snapshot: &Snapshot) -> Option<Self> {
        let table = Table::read(c"source");
        let mut scan = table.scan(c"source_pkey", snapshot);
        let (mut ttl, mut max_ttl, mut trusted, mut known) = (None, None, None, false);
        for level in [tenant, ALL_TENANTS, BUILT_IN] {
            scan.seek(&values![level, name]).for_each(|row| {
                ttl = ttl.or(row.optional(c"ttl"));
                max_ttl = max_ttl.or(row.optional(c"max_ttl"));
                trusted = trusted.or(row.optional(c"trusted"));
                known = true;
            });
        }
        let ttl = ttl.unwrap_or(DEFAULT_TTL);
        let max_ttl = max_ttl.unwrap_or(std::cmp::max_by_key(ttl, DEFAULT_TTL, |one| one.span()));
        known.then(|| Self {
            ttl: std::cmp::min_by_key(ttl, max_ttl, |one| one.span()),
            max_ttl,
            trusted: trusted == Some(true),
        })
    }

    pub fn get(tenant: i64, name: &str, snapshot: &Snapshot) -> Self {
        Self::find(tenant, name, snapshot).unwrap_or_else(|| {
            fail(
                Code::ERRCODE_UNDEFINED_OBJECT,
                format!("unknown source \"{name}\""),
                "Use user_message, tool_output, web_page, model_output or operator, or have an admin add it with set_source.",
            )
        })
    }

    /// `None` is for ever.
    pub fn expiry(&self, name: &str, start: Timestamp, asked: Option<Interval>) -> Option<Timestamp> {
        let ttl = asked.unwrap_or(self.ttl);
        let end = expiry(start, ttl);
        let ends_later = expiry(start, self.max_ttl).is_some_and(|latest| end.is_none_or(|end| end > latest));
        // 720 hours are 30 days, even where the clocks change. Mixed signs could hide any length that way.
        let is_no_longer =
            ttl.span() <= self.max_ttl.span() && ttl.micros.min(ttl.days.min(ttl.months).into()) >= 0;
        if ends_later && !is_no_longer {
            invalid(
                format!("ttl {ttl} is longer than the max_ttl of source \"{name}\", {}", self.max_ttl),
                "Ask for less, or have an admin raise it with set_source.",
            );
        }
        end
    }
}

fn expiry(start: Timestamp, ttl: Interval) -> Option<Timestamp> {
    if ttl.span() >= FOR_EVER.span() {
        return None;
    }
    let end = (ttl.span() > 0).then(|| ttl.after(start)).filter(|end| *end > start);
    end.or_else(|| {
        invalid(format!("a ttl must be positive, not {ttl}"), "Pass an interval such as '7 days'.")
    })
}

fn describe(call: &Call) -> Value<'static> {
    let (tenant, name, snapshot) =
        (call.get(0), input::required_text("source", call.optional(1)), Snapshot::statement());
    let source = if call.get(2) {
        Source::find(tenant, name, &snapshot)
    } else {
        Some(Source::get(tenant, name, &snapshot))
    };
    source.map_or(Value::NULL, |source| call.row(&values![source.ttl, source.max_ttl, source.trusted]))
}

export! {
    am_source => describe,
    am_expiry => |call: &Call| expiry(call.get(0), call.get(1)),
}
