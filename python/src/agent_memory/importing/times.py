"""Rewrites a time as ISO 8601, if there is only one way to read it."""

import re
from datetime import UTC, date, datetime

DATE_ORDERS = ("dmy", "mdy", "ymd")

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    name[:length]: number
    for number, name in enumerate(_MONTH_NAMES.split(), start=1)
    for length in (3, 4, None)
}
_ISO = re.compile(r"\d{4}-\d\d-\d\d|infinity$")
_UNIX_SECONDS = re.compile(r"\d{10}(\.\d+)?")
_UNIX_MILLISECONDS = re.compile(r"\d{13}")
# A weekday, the three parts of a date, and the time of day, which the server reads.
_DATE = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(\d{1,4}|[a-z]+)[-/. ]+(\d{1,2}|[a-z]+)[-/., ]+(\d{1,4})(?:,? (\d{1,2}:\d\d.*))?",
    re.IGNORECASE,
)
# As POSIX reads a year of two digits.
_FIRST_SHORT_YEAR = 1969


def to_iso(text: str, date_order: str | None) -> str:
    """Raises ValueError, with the rest of a sentence that starts with the value."""
    if _ISO.match(text):
        return text
    if _UNIX_SECONDS.fullmatch(text):
        return datetime.fromtimestamp(float(text), UTC).isoformat()
    if _UNIX_MILLISECONDS.fullmatch(text):
        return datetime.fromtimestamp(int(text) / 1000, UTC).isoformat()
    if not (match := _DATE.fullmatch(" ".join(text.split()))):
        raise ValueError("is not a time. Write it as 2026-03-04 or 2026-03-04T17:30:00Z")
    *parts, time_of_day = match.groups()
    readings = {order: day for order in _orders(parts, date_order) if (day := _date(parts, order))}
    days = sorted(set(readings.values()))
    if not days:
        raise ValueError("is not a date" + (f" in the order {date_order}" if date_order else ""))
    if len(days) > 1:
        raise ValueError(
            f"could be {' or '.join(map(str, days))}. Pass --date-order {' or '.join(readings)}"
        )
    return f"{days[0]} {time_of_day or ''}".rstrip()


def _orders(parts: list[str], date_order: str | None) -> tuple[str, ...]:
    if parts[0].isalpha():
        return ("mdy",)
    if len(parts[0]) == 4:
        return ("ymd",)
    if parts[1].isalpha() and date_order != "ymd":
        return ("dmy",)
    return (date_order,) if date_order else DATE_ORDERS


def _date(parts: list[str], order: str) -> date | None:
    part = dict(zip(order, parts, strict=True))
    if len(part["y"]) not in (2, 4):
        return None
    try:
        year = int(part["y"])
        if len(part["y"]) == 2:
            year = _FIRST_SHORT_YEAR + (year - _FIRST_SHORT_YEAR) % 100
        return date(year, _MONTHS.get(part["m"].lower()) or int(part["m"]), int(part["d"]))
    except ValueError:
        return None
