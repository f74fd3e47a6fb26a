//! The days that a question names, in English or as ISO dates.
//!
//! Crates for such dates parse a string that is a date and nothing else. Here one must be found in a sentence,
//! where "may" and "march" are mostly verbs.

use jiff::civil::{Date, Weekday, date};
use jiff::{Span, ToSpan};
use std::ops::Range;

const MOST_PERIODS: usize = 4;
/// Other numbers of four digits are no years.
const YEARS: Range<i16> = 1970..2100;
const EPOCH: Date = date(YEARS.start, 1, 1);
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const COUNTS: [&str; 12] =
    ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"];
/// A month or a year alone is a date only after one of these.
const PREPOSITIONS: [&str; 13] = [
    "in", "during", "of", "since", "from", "between", "before", "after", "until", "last", "this", "early",
    "late",
];

type Days = Range<Date>;

#[derive(Clone, Copy)]
enum Unit {
    Day,
    Week,
    Weekend,
    Month,
    Year,
}

/// Days count from 1970-01-01. "Yesterday" beside a date is read as relative to that date, and adds nothing.
pub fn named_in(question: &str, today: i32) -> Vec<Range<i32>> {
    let Some(today) = Span::new().try_days(today).ok().and_then(|days| EPOCH.checked_add(days).ok()) else {
        return Vec::new();
    };
    let lower = question.to_ascii_lowercase();
    let words: Vec<&str> =
        lower.split(|c: char| !c.is_alphanumeric() && c != '-').filter(|w| !w.is_empty()).collect();
    let mut periods = dates(&words, today);
    if periods.is_empty() {
        periods.extend((0..words.len()).find_map(|at| relative(&words[at..], today)));
    }
    let number = |day: Date| (day - EPOCH).get_days();
    periods.into_iter().map(|days| number(days.start)..number(days.end)).collect()
}

fn dates(words: &[&str], today: Date) -> Vec<Days> {
    let (mut periods, mut at, mut last_end) = (Vec::<Days>::new(), 0, 0);
    while at < words.len() && periods.len() < MOST_PERIODS {
        let before = at.checked_sub(1).map_or("", |before| words[before]);
        let joins = !periods.is_empty()
            && at == last_end + 1
            && (matches!(before, "to" | "until" | "through" | "-")
                || (before == "and" && words.contains(&"between")));
        // In "between May and June 2024" the year comes last.
        let year_ahead = || words[at..].iter().take(6).find_map(|word| year(word));
        let Some((days, length)) =
            absolute(&words[at..], joins || PREPOSITIONS.contains(&before), year_ahead, today)
        else {
            at += 1;
            continue;
        };
        let is_one_day = days.start.tomorrow().is_ok_and(|next| next == days.end);
        let days = match before {
            _ if joins => periods.pop().map_or(days.start, |first| first.start)..days.end,
            "since" => days.start..Date::MAX,
            // "The week before 4 March" is told of on that day.
            "after" if !is_one_day => days.end..Date::MAX,
            "before" if !is_one_day => EPOCH..days.start,
            _ => days,
        };
        periods.push(days);
        at += length;
        last_end = at;
    }
    periods
}

/// The date at the start of `words`, and how many of them it takes.
fn absolute(
    words: &[&str],
    expected: bool,
    year_ahead: impl Fn() -> Option<i16>,
    today: Date,
) -> Option<(Days, usize)> {
    let word = |at: usize| words.get(at).copied().unwrap_or_default();
    let (month, day, length) = if let Some(first) = month(word(0)) {
        let day = day(word(1));
        (expected || day.is_some() || year(word(1)).is_some()).then_some((
            first,
            day,
            1 + usize::from(day.is_some()),
        ))?
    } else if let Some(first) = day(word(0)) {
        let at = 1 + usize::from(word(1) == "of");
        (month(word(at))?, Some(first), at + 1)
    } else if let Some(year) = year(word(0)) {
        return expected.then(|| Unit::Year.around(date(year, 1, 1)))?.map(|days| (days, 1));
    } else {
        return iso(word(0)).map(|days| (days, 1));
    };
    let in_year = |year| Date::new(year, month, day.unwrap_or(1)).ok();
    let latest =
        || in_year(today.year()).filter(|start| *start <= today).or_else(|| in_year(today.year() - 1));
    let start = year_ahead().map_or_else(latest, in_year)?;
    let unit = if day.is_some() { Unit::Day } else { Unit::Month };
    Some((unit.around(start)?, length + usize::from(year(word(length)).is_some())))
}

/// `2027-03` or `2027-03-04`, which a time may follow.
fn iso(word: &str) -> Option<Days> {
    let (first, rest) = word.split_once('-')?;
    let (year, mut numbers) = (year(first)?, rest.split('t').next()?.split('-').map(str::parse::<i8>));
    match (numbers.next()?.ok()?, numbers.next(), numbers.next()) {
        (month, None, _) => Unit::Month.around(Date::new(year, month, 1).ok()?),
        (month, Some(Ok(day)), None) => Unit::Day.around(Date::new(year, month, day).ok()?),
        _ => None,
    }
}

fn relative(words: &[&str], today: Date) -> Option<Days> {
    let ago = |unit: Unit, count| unit.around(unit.before(today, count)?);
    let within = |unit: Unit, count| Some(unit.before(today, count)?..today.tomorrow().ok()?);
    match *words {
        ["day", "before", "yesterday", ..] => ago(Unit::Day, 2),
        ["yesterday", ..] | ["last", "night", ..] => ago(Unit::Day, 1),
        ["today" | "tonight", ..] | ["this", "morning" | "afternoon" | "evening", ..] => ago(Unit::Day, 0),
        [number, unit, "ago", ..] => ago(Unit::named(unit)?, count(number)?),
        ["last" | "past", number, unit, ..] if count(number).is_some() => {
            within(Unit::named(unit)?, count(number)?)
        }
        ["past", unit, ..] | ["the", "last", unit, ..] if Unit::named(unit).is_some() => {
            within(Unit::named(unit)?, 1)
        }
        ["last" | "on" | "this", name, ..] if WEEKDAYS.contains(&name) => {
            let weekday =
                Weekday::from_monday_zero_offset(WEEKDAYS.iter().position(|day| *day == name)? as i8).ok()?;
            let is_today = words[0] != "last" && today.weekday() == weekday;
            Unit::Day.around(if is_today { today } else { today.nth_weekday(-1, weekday).ok()? })
        }
        ["last" | "previous", unit, ..] => ago(Unit::named(unit)?, 1),
        ["this", unit, ..] => ago(Unit::named(unit)?, 0),
        _ => None,
    }
}

impl Unit {
    fn named(word: &str) -> Option<Self> {
        match word.strip_suffix('s').unwrap_or(word) {
            "day" => Some(Self::Day),
            "week" => Some(Self::Week),
            "weekend" => Some(Self::Weekend),
            "month" => Some(Self::Month),
            "year" => Some(Self::Year),
            _ => None,
        }
    }

    fn before(self, day: Date, count: u8) -> Option<Date> {
        let count = i32::from(count);
        let span = match self {
            Self::Day => count.days(),
            Self::Week | Self::Weekend => count.weeks(),
            Self::Month => count.months(),
            Self::Year => count.years(),
        };
        day.checked_sub(span).ok()
    }

    /// The one that has this day. Weeks start on Monday.
    fn around(self, day: Date) -> Option<Days> {
        let monday = || day.checked_sub(day.weekday().to_monday_zero_offset().days()).ok();
        let (start, length) = match self {
            Self::Day => (day, 1.day()),
            Self::Week => (monday()?, 1.week()),
            Self::Weekend => (monday()?.nth_weekday(1, Weekday::Saturday).ok()?, 2.days()),
            Self::Month => (day.first_of_month(), 1.month()),
            Self::Year => (day.first_of_year(), 1.year()),
        };
        Some(start..start.checked_add(length).ok()?)
    }
}

fn year(word: &str) -> Option<i16> {
    word.parse().ok().filter(|year| YEARS.contains(year))
}

fn month(word: &str) -> Option<i8> {
    let is_named =
        |name: &&str| *name == word || name[..3] == *word || (word, *name) == ("sept", "september");
    MONTHS.iter().position(is_named).map(|at| at as i8 + 1)
}

fn day(word: &str) -> Option<i8> {
    let number = ["st", "nd", "rd", "th"].iter().find_map(|ending| word.strip_suffix(ending));
    number.unwrap_or(word).parse().ok().filter(|day| (1..=31).contains(day))
}

fn count(word: &str) -> Option<u8> {
    let spelled = COUNTS.iter().position(|count| *count == word).map(|at| at as u8 + 1);
    spelled.or((word == "a").then_some(1)).or_else(|| word.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// First and last days, when asked on Wednesday, 10 March 2027.
    fn read(question: &str) -> String {
        let periods = named_in(question, (date(2027, 3, 10) - EPOCH).get_days());
        let show =
            |days: &Range<i32>| format!("{} {}", EPOCH + days.start.days(), EPOCH + (days.end - 1).days());
        periods.iter().map(show).collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn dates_and_periods_are_found_in_a_question() {
        for (question, days) in [
            ("What happened in June 2024?", "2024-06-01 2024-06-30"),
            ("on 2027-03-04", "2027-03-04 2027-03-04"),
            ("at 2027-03-04T10:00", "2027-03-04 2027-03-04"),
            ("report for 2024-02", "2024-02-01 2024-02-29"),
            ("the 8th of Dec, 2023", "2023-12-08 2023-12-08"),
            ("on December 1,2023", "2023-12-01 2023-12-01"),
            ("on May 5", "2026-05-05 2026-05-05"),
            ("in March", "2027-03-01 2027-03-31"),
            ("trips in 2023", "2023-01-01 2023-12-31"),
            ("between August 11 and August 15 2023", "2023-08-11 2023-08-15"),
            ("in May 2023 or July 2024", "2023-05-01 2023-05-31, 2024-07-01 2024-07-31"),
            ("before 2020", "1970-01-01 2019-12-31"),
            ("last week, as told on 6 November 2023", "2023-11-06 2023-11-06"),
            ("Yesterday's lunch", "2027-03-09 2027-03-09"),
            ("the day before yesterday", "2027-03-08 2027-03-08"),
            ("three days ago", "2027-03-07 2027-03-07"),
            ("last week", "2027-03-01 2027-03-07"),
            ("last weekend", "2027-03-06 2027-03-07"),
            ("last Wednesday", "2027-03-03 2027-03-03"),
            ("this month", "2027-03-01 2027-03-31"),
            ("last year", "2026-01-01 2026-12-31"),
            ("in the last week", "2027-03-03 2027-03-10"),
            ("over the past 2 months", "2027-01-10 2027-03-10"),
        ] {
            assert_eq!(read(question), days, "{question}");
        }
    }

    #[test]
    fn other_numbers_and_words_are_no_dates() {
        for question in
            ["May I march?", "room 2024", "555-0142", "2027-13-45", "my last name", "999 years ago"]
        {
            assert_eq!(read(question), "", "{question}");
        }
    }
}
