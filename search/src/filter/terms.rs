//! Metadata as terms, and a filter as conditions on them. The conditions admit all that the filter passes and
//! a little more, so the filter itself still decides.

use super::{Filter, Test};
use crate::term::{Field, Term, Terms, rank_of};
use serde_json::Value;
use std::cmp::Ordering;

/// Met by a memory that has a term in any of the ranges.
pub type Condition = Vec<Terms>;

/// Each costs a lookup in every segment, and the first few leave little to narrow down.
const MOST_CONDITIONS: usize = 32;
/// The conditions that one `$or` gives. Each is as long as all of its branches together.
const MOST_UNIONS: usize = 3;

pub fn metadata_terms(metadata: &Value) -> Vec<Term> {
    let mut terms = Vec::new();
    leaves(metadata, Field::METADATA, &mut terms);
    terms
}

fn leaves(value: &Value, field: Field, terms: &mut Vec<Term>) {
    match value {
        Value::Object(members) => {
            members.iter().for_each(|(name, value)| leaves(value, field.member(name), terms))
        }
        Value::Array(elements) => elements.iter().for_each(|value| leaves(value, field.element(), terms)),
        _ => terms.extend(scalar(value, field)),
    }
}

fn scalar(value: &Value, field: Field) -> Option<Term> {
    match value {
        Value::Null => Some(field.exact(&[0xff])),
        Value::Bool(value) => Some(field.exact(&[0xff, u8::from(*value)])),
        Value::String(text) => Some(field.exact(text.as_bytes())),
        Value::Number(number) => Some(field.ranked(rank_of(number.as_str().parse().ok()?))),
        Value::Array(_) | Value::Object(_) => None,
    }
}

impl Filter<'_> {
    pub fn conditions(&self) -> Vec<Condition> {
        let mut conditions = Vec::new();
        self.0.require(Field::METADATA, &mut conditions);
        conditions.truncate(MOST_CONDITIONS);
        conditions
    }
}

impl Test<'_> {
    fn require(&self, field: Field, conditions: &mut Vec<Condition>) {
        match self {
            Self::Members(members) => {
                members.iter().for_each(|(name, t)| t.require(field.member(name), conditions))
            }
            Self::Elements(tests) => tests.iter().for_each(|test| test.require(field.element(), conditions)),
            Self::All(tests) => {
                // The two ends of a range make one short walk over the terms, not two long ones.
                let (mut low, mut high, mut bounded) = (field.ranked(0), field.ranked(u32::MAX), false);
                for test in tests {
                    match test {
                        Self::Beyond { bound, side, .. } if bound.is_number() => {
                            let Some(term) = scalar(bound, field) else { continue };
                            (low, high) = if *side == Ordering::Greater {
                                (low.max(term), high)
                            } else {
                                (low, high.min(term))
                            };
                            bounded = true;
                        }
                        _ => test.require(field, conditions),
                    }
                }
                conditions.extend(bounded.then(|| vec![low..=high]));
            }
            Self::Equal(value) => {
                let mut terms = Vec::new();
                leaves(value, field, &mut terms);
                conditions.extend(terms.into_iter().map(|term| vec![term..=term]));
            }
            Self::OneOf(values, _) => conditions.extend(
                values
                    .iter()
                    .map(|value| scalar(value, field).map(|term| term..=term))
                    .collect::<Option<Condition>>(),
            ),
            Self::Any(tests) => conditions.extend(required_by_any(tests, field)),
            Self::Not(_) | Self::Exists | Self::Beyond { .. } => {}
        }
    }
}

/// Whatever passes one branch meets all of that branch's conditions, so it meets any union that takes one
/// condition from each branch. A branch with no condition admits everything.
fn required_by_any(branches: &[Test], field: Field) -> Vec<Condition> {
    let mut unions = vec![Condition::new(); MOST_UNIONS];
    let mut distinct = 1;
    for branch in branches {
        let mut conditions = Vec::new();
        branch.require(field, &mut conditions);
        if conditions.is_empty() {
            return Vec::new();
        }
        distinct = distinct.max(conditions.len());
        for (union, condition) in unions.iter_mut().zip(conditions.iter().cycle()) {
            union.extend_from_slice(condition);
        }
    }
    unions.into_iter().take(distinct).map(without_overlaps).collect()
}

/// Merges ranges that overlap, so that no term is walked twice.
fn without_overlaps(mut ranges: Condition) -> Condition {
    ranges.retain(|range| !range.is_empty());
    ranges.sort_unstable_by_key(|range| *range.start());
    ranges.dedup_by(|next, kept| {
        let overlaps = next.start() <= kept.end();
        if overlaps {
            *kept = *kept.start()..=*kept.end().max(next.end());
        }
        overlaps
    });
    ranges
}

/// An array's elements by their terms, so that matching two long arrays costs their sum and not their product.
pub(super) struct ByTerm<'a>(Vec<(Term, &'a Value)>);

impl<'a> ByTerm<'a> {
    pub fn new(elements: &'a [Value]) -> Self {
        let with_terms = |element| metadata_terms(element).into_iter().map(move |term| (term, element));
        let mut entries: Vec<_> = elements.iter().flat_map(with_terms).collect();
        entries.sort_unstable_by_key(|(term, _)| *term);
        Self(entries)
    }

    /// Whether any passes, of the elements that meet the test's rarest condition. `None` if it has no condition.
    pub fn any(&self, test: &Test, passes: impl Fn(&'a Value) -> bool) -> Option<bool> {
        let mut conditions = Vec::new();
        test.require(Field::METADATA, &mut conditions);
        let within = |terms: &Terms| {
            let rest = &self.0[self.0.partition_point(|(term, _)| term < terms.start())..];
            &rest[..rest.partition_point(|(term, _)| term <= terms.end())]
        };
        let rarest = conditions
            .iter()
            .min_by_key(|ranges| ranges.iter().map(|terms| within(terms).len()).sum::<usize>())?;
        Some(rarest.iter().flat_map(within).any(|(_, element)| passes(element)))
    }
}
