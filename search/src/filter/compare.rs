//! JSON values compared as jsonb compares them: numbers by their exact value.

use foldhash::HashSet;
use serde_json::Value;
use std::cmp::Ordering;

type Decimal<'a> = (i8, (usize, &'a str, &'a str));

/// Finds a scalar among many at once, for `$in`.
#[derive(Debug)]
pub struct Set<'a> {
    numbers: HashSet<Decimal<'a>>,
    strings: HashSet<&'a str>,
    others: Vec<&'a Value>,
}

impl<'a> Set<'a> {
    pub fn new(values: &'a [Value]) -> Self {
        Self {
            numbers: values.iter().filter_map(|value| Some(decimal(value.as_number()?.as_str()))).collect(),
            strings: values.iter().filter_map(Value::as_str).collect(),
            others: values.iter().filter(|value| !value.is_number() && !value.is_string()).collect(),
        }
    }

    pub fn contains(&self, value: &Value) -> bool {
        match value {
            Value::Number(number) => self.numbers.contains(&decimal(number.as_str())),
            Value::String(text) => self.strings.contains(text.as_str()),
            _ => self.others.iter().any(|other| equal(value, other)),
        }
    }
}

pub fn equal(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(_), _) => order(a, b) == Some(Ordering::Equal),
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| equal(a, b)),
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(name, a)| b.get(name).is_some_and(|b| equal(a, b)))
        }
        _ => a == b,
    }
}

/// Numbers have an order, and strings have, by code point.
pub fn order(a: &Value, b: &Value) -> Option<Ordering> {
    match (a, b) {
        (Value::String(a), Value::String(b)) => Some(a.cmp(b)),
        (Value::Number(a), Value::Number(b)) => {
            let ((a_sign, a), (b_sign, b)) = (decimal(a.as_str()), decimal(b.as_str()));
            Some(a_sign.cmp(&b_sign).then(if a_sign < 0 { b.cmp(&a) } else { a.cmp(&b) }))
        }
        _ => None,
    }
}

/// The sign, and a key that sorts by magnitude. jsonb writes numbers without an exponent.
fn decimal(number: &str) -> Decimal<'_> {
    let digits = number.trim_start_matches('-');
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let (whole, fraction) = (whole.trim_start_matches('0'), fraction.trim_end_matches('0'));
    let sign = if number.starts_with('-') { -1 } else { 1 };
    (if whole.is_empty() && fraction.is_empty() { 0 } else { sign }, (whole.len(), whole, fraction))
}
