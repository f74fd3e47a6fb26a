//! Times are PostgreSQL's: microseconds since 2000.

use super::system::builtin;
use super::value::{Interval, Value, values};
use pgrx::pg_sys;
use std::ffi::CStr;

pub type Timestamp = i64;

pub const DAY: i64 = 86_400_000_000;
const UNIX_EPOCH: Timestamp = -10_957 * DAY;

pub fn now() -> Timestamp {
    // SAFETY: reads the clock.
    unsafe { pg_sys::GetCurrentTimestamp() }
}

pub fn statement_start() -> Timestamp {
    // SAFETY: a variable of this process.
    unsafe { pg_sys::GetCurrentStatementStartTimestamp() }
}

pub fn to_unix(time: Timestamp) -> i64 {
    time.saturating_sub(UNIX_EPOCH)
}

pub fn from_unix(micros: i64) -> Timestamp {
    micros + UNIX_EPOCH
}

/// The day in UTC, as 2027-01-31.
pub fn date(time: Timestamp) -> String {
    let (mut year, mut month, mut day) = (0, 0, 0);
    let julian = (time.div_euclid(DAY) + i64::from(pg_sys::POSTGRES_EPOCH_JDATE)).max(0);
    // SAFETY: arithmetic that writes three integers.
    unsafe { pg_sys::j2date(julian as i32, &mut year, &mut month, &mut day) };
    format!("{year:04}-{month:02}-{day:02}")
}

impl Interval {
    pub const fn days(days: i32) -> Self {
        Self { micros: 0, days, months: 0 }
    }

    /// As PostgreSQL compares intervals, with months of 30 days.
    pub fn span(self) -> i128 {
        (i128::from(self.months) * 30 + i128::from(self.days)) * i128::from(DAY) + i128::from(self.micros)
    }

    pub fn after(self, start: Timestamp) -> Timestamp {
        builtin(pg_sys::F_TIMESTAMPTZ_PL_INTERVAL, values![start, self])
    }
}

pub fn print(time: Timestamp) -> String {
    output(pg_sys::F_TIMESTAMPTZ_OUT, Value::of(time))
}

impl std::fmt::Display for Interval {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&output(pg_sys::F_INTERVAL_OUT, Value::of(*self)))
    }
}

fn output(function: u32, value: Value) -> String {
    // SAFETY: a type's output function takes a value of it and gives a C string.
    let text = unsafe {
        CStr::from_ptr(pg_sys::OidOutputFunctionCall(function.into(), value.datum.expect("a value")))
    };
    text.to_string_lossy().into_owned()
}
