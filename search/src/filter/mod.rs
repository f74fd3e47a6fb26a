//! Filters on metadata: containment, with comparison and logical operators at any depth.

mod compare;
mod terms;

use compare::{Set, equal, order};
use serde_json::{Map, Value};
use std::cmp::Ordering;
use terms::ByTerm;

pub use terms::{Condition, metadata_terms};

#[derive(Debug)]
pub struct Filter<'a>(Test<'a>);

#[derive(Debug)]
enum Test<'a> {
    Members(Vec<(&'a str, Test<'a>)>),
    /// Each test is passed by some element.
    Elements(Vec<Test<'a>>),
    All(Vec<Test<'a>>),
    Any(Vec<Test<'a>>),
    Not(Box<Test<'a>>),
    Exists,
    Equal(&'a Value),
    OneOf(&'a [Value], Set<'a>),
    Beyond {
        bound: &'a Value,
        side: Ordering,
        inclusive: bool,
    },
}

impl<'a> Filter<'a> {
    /// Fails with the cause.
    pub fn parse(filter: &'a Value) -> Result<Self, String> {
        if filter.is_object() { parse(filter).map(Self) } else { Err(wanted("filter", "an object", filter)) }
    }

    /// `check_interrupts` is called during long comparisons, and may cancel them by panicking.
    pub fn matches(&self, metadata: &Value, check_interrupts: fn()) -> bool {
        self.0.passes(Some(metadata), check_interrupts)
    }
}

fn parse(pattern: &Value) -> Result<Test<'_>, String> {
    Ok(match pattern {
        Value::Object(members) if members.keys().any(|name| name.starts_with('$')) => operators(members)?,
        Value::Object(members) => Test::Members(
            members
                .iter()
                .map(|(name, value)| Ok((name.as_str(), parse(value)?)))
                .collect::<Result<_, String>>()?,
        ),
        Value::Array(elements) => Test::Elements(elements.iter().map(parse).collect::<Result<_, _>>()?),
        scalar => Test::Equal(scalar),
    })
}

fn operators(members: &Map<String, Value>) -> Result<Test<'_>, String> {
    // A comparison is about the whole value, so a key beside one is most likely a misplaced brace.
    let compares = members.keys().any(|name| name.starts_with('$') && name != "$and" && name != "$or");
    let not = |test| Test::Not(Box::new(test));
    let tests = members.iter().map(|(name, operand)| {
        let beyond = |side, inclusive| match operand {
            Value::Number(_) | Value::String(_) => Ok(Test::Beyond { bound: operand, side, inclusive }),
            _ => Err(wanted(name, "a number or a string", operand)),
        };
        let array = || operand.as_array().ok_or_else(|| wanted(name, "an array", operand));
        let one_of = || array().map(|all| Test::OneOf(all, Set::new(all)));
        let branches = || {
            let branch = |filter| match filter {
                &Value::Object(_) => parse(filter),
                _ => Err(wanted(&format!("each element of {name}"), "an object", filter)),
            };
            array()?.iter().map(branch).collect::<Result<_, _>>()
        };
        match name.as_str() {
            "$eq" => Ok(Test::Equal(operand)),
            "$ne" => Ok(not(Test::Equal(operand))),
            "$gt" => beyond(Ordering::Greater, false),
            "$gte" => beyond(Ordering::Greater, true),
            "$lt" => beyond(Ordering::Less, false),
            "$lte" => beyond(Ordering::Less, true),
            "$in" => one_of(),
            "$nin" => one_of().map(not),
            "$exists" => match operand {
                Value::Bool(true) => Ok(Test::Exists),
                Value::Bool(false) => Ok(not(Test::Exists)),
                _ => Err(wanted(name, "true or false", operand)),
            },
            "$and" => branches().map(Test::All),
            "$or" => branches().map(Test::Any),
            _ if name.starts_with('$') => Err(format!("unknown filter operator \"{name:.80}\"")),
            _ if compares => Err(format!("filter has the key \"{name:.80}\" beside an operator")),
            _ => Ok(Test::Members(vec![(name, parse(operand)?)])),
        }
    });
    tests.collect::<Result<_, _>>().map(Test::All)
}

fn wanted(what: &str, kind: &str, found: &Value) -> String {
    format!("{what} must be {kind}, not {:.80}", found.to_string())
}

impl Test<'_> {
    /// `value` is `None` where the metadata has nothing at this place.
    fn passes(&self, value: Option<&Value>, check_interrupts: fn()) -> bool {
        match self {
            Self::Members(members) if members.is_empty() => value.is_some_and(Value::is_object),
            Self::Members(members) => members
                .iter()
                .all(|(name, test)| test.passes(value.and_then(|v| v.get(name)), check_interrupts)),
            Self::Elements(tests) => value.and_then(Value::as_array).is_some_and(|all| {
                let by_term = (tests.len() > 4).then(|| ByTerm::new(all));
                tests.iter().all(|test| {
                    check_interrupts();
                    let passes = |one| test.passes(Some(one), check_interrupts);
                    by_term
                        .as_ref()
                        .and_then(|index| index.any(test, passes))
                        .unwrap_or_else(|| all.iter().any(passes))
                })
            }),
            Self::All(tests) => tests.iter().all(|test| test.passes(value, check_interrupts)),
            Self::Any(tests) => {
                check_interrupts();
                tests.iter().any(|test| test.passes(value, check_interrupts))
            }
            Self::Not(test) => !test.passes(value, check_interrupts),
            Self::Exists => value.is_some(),
            Self::Equal(other) => value.is_some_and(|value| equal(value, other)),
            Self::OneOf(_, set) => value.is_some_and(|value| set.contains(value)),
            Self::Beyond { bound, side, inclusive } => value
                .and_then(|value| order(value, bound))
                .is_some_and(|found| found == *side || (*inclusive && found.is_eq())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn json(text: &str) -> Value {
        serde_json::from_str(text).unwrap()
    }

    #[test]
    fn filters_match_and_the_index_agrees() {
        let metadata = json(
            r#"{"n": 9, "big": 9007199254740993, "z": 0, "s": "b", "a": [1, {"x": -2.50}], "o": {"p": null}}"#,
        );
        let passing = [
            r#"{}"#,
            r#"{"n": 9.0, "s": "b", "z": -0.0}"#,
            r#"{"n": {"$lt": 10, "$gte": 9}}"#,
            r#"{"big": {"$gt": 9007199254740992}}"#,
            r#"{"a": [{"x": {"$lte": -2.5}}, 1]}"#,
            r#"{"a": {"$eq": [1, {"x": -2.5}]}}"#,
            r#"{"a": [1, 1.0, 1.00, {}, {"x": -2.5}]}"#,
            r#"{"s": {"$in": [1, "b"], "$gt": "a"}}"#,
            r#"{"o": {"$in": [1, {"p": null}]}}"#,
            r#"{"no": {"where": {"$ne": 1}}, "o": {"p": null}, "a": []}"#,
            r#"{"$and": [{"n": 9}, {"$or": [{"s": "a"}, {"s": "b", "z": 0}]}], "z": 0}"#,
            r#"{"$or": [{"n": 1}, {"no": {"$exists": false}}]}"#,
            r#"{"n": {"$or": [{"$lt": 0}, {"$gt": 1, "$lt": 3}, {"$gt": 2}]}}"#,
            r#"{"a": [{"$or": [{"x": 1}, {"x": -2.5}]}], "o": {"p": {"$exists": true}}}"#,
            r#"{"n": {"$nin": [1, "9"]}, "no": {"$nin": [null]}, "$and": []}"#,
        ];
        let failing = [
            r#"{"n": "9"}"#,
            r#"{"n": {"$gt": 9}}"#,
            r#"{"n": {"$lt": "a"}}"#,
            r#"{"big": 9007199254740992}"#,
            r#"{"a": 1}"#,
            r#"{"a": {"$eq": [1]}}"#,
            r#"{"s": {"$in": []}}"#,
            r#"{"no": null}"#,
            r#"{"no": {}}"#,
            r#"{"$or": []}"#,
            r#"{"$or": [{"n": 9}], "s": "a"}"#,
            r#"{"n": {"$nin": [9.0]}}"#,
            r#"{"o": {"p": {"$exists": false}}}"#,
        ];
        let terms = metadata_terms(&metadata);
        for text in passing {
            let value = json(text);
            let filter = Filter::parse(&value).unwrap();
            assert!(filter.matches(&metadata, || ()), "{text}");
            for condition in filter.conditions() {
                assert!(
                    condition.iter().any(|range| terms.iter().any(|term| range.contains(term))),
                    "{text}"
                );
            }
        }
        for text in failing {
            assert!(!Filter::parse(&json(text)).unwrap().matches(&metadata, || ()), "{text}");
        }
    }

    #[test]
    fn long_arrays_match_element_by_element() {
        let items =
            |item: fn(i32) -> Value| serde_json::json!({"a": (0..20_000).map(item).collect::<Vec<_>>()});
        let metadata = items(|n| serde_json::json!({"kind": "part", "n": n, "twice": 2 * n}));
        let passes = |filter: Value| Filter::parse(&filter).unwrap().matches(&metadata, || ());
        assert!(passes(items(|n| serde_json::json!({"kind": "part", "n": 19_999 - n}))));
        assert!(passes(items(|n| serde_json::json!({"twice": {"$gt": n - 2, "$lte": n}}))));
        assert!(!passes(items(|n| serde_json::json!({"n": n, "twice": 2 * n.min(19_998)}))));
    }

    #[test]
    fn bad_filters_name_the_cause() {
        for (text, cause) in [
            (r#"[1]"#, "filter must be an object, not [1]"),
            (r#"{"a": [{"$like": 1}]}"#, "unknown filter operator \"$like\""),
            (r#"{"a": {"$in": 1}}"#, "$in must be an array, not 1"),
            (r#"{"$or": [1]}"#, "each element of $or must be an object, not 1"),
            (r#"{"a": {"$exists": 1}}"#, "$exists must be true or false, not 1"),
            (r#"{"a": {"$gt": 1, "b": 1}}"#, "filter has the key \"b\" beside an operator"),
        ] {
            assert_eq!(Filter::parse(&json(text)).unwrap_err(), cause);
        }
    }
}
