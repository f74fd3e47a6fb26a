//! Times are PostgreSQL's: microseconds since 2000.

pub use pgrx::datum::Interval;
/// As an argument or a result.
pub use pgrx::datum::TimestampWithTimeZone as SqlTime;
use pgrx::pg_sys;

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

/// The day in the session's time zone, counted from 1970.
pub fn local_day(time: Timestamp) -> i32 {
    pgrx::datum::Date::from(to_sql(time)).to_unix_epoch_days()
}

/// When a day that is counted from 1970 starts in the session's time zone.
pub fn local_midnight(day: i32) -> Timestamp {
    let date = pgrx::datum::Date::saturating_from_raw(day + (UNIX_EPOCH / DAY) as i32);
    SqlTime::from(date).into_inner()
}

/// The day in the session's time zone, as 2027-01-31.
pub fn local_date(time: Timestamp) -> String {
    let (mut west_of_utc, mut parts) = (0, pg_sys::pg_tm::default());
    // SAFETY: fills in what it is given, and without a zone of its own uses the session's.
    unsafe {
        pg_sys::timestamp2tm(
            time,
            &mut west_of_utc,
            &mut parts,
            &mut 0,
            std::ptr::null_mut(),
            std::ptr::null_mut(),
        )
    };
    date(time.saturating_sub(i64::from(west_of_utc) * 1_000_000))
}

/// As PostgreSQL reads a timestamptz.
pub fn parse(text: &str) -> Timestamp {
    let text = std::ffi::CString::new(text).expect("text without a zero byte");
    // SAFETY: timestamptz_in takes a C string, and gives its value in the datum itself.
    let time = unsafe {
        pg_sys::OidInputFunctionCall(
            pg_sys::F_TIMESTAMPTZ_IN.into(),
            text.as_ptr().cast_mut(),
            pg_sys::TIMESTAMPTZOID,
            -1,
        )
    };
    time.value() as Timestamp
}

pub fn to_sql(time: Timestamp) -> SqlTime {
    SqlTime::try_from(time).expect("a time that PostgreSQL can hold")
}

pub fn after(start: Timestamp, length: Interval) -> Timestamp {
    (to_sql(start) + length).into_inner()
}

pub fn print(time: Timestamp) -> String {
    to_sql(time).to_string()
}
