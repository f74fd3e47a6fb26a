//! How much each of a question's tokens counts.

use super::{Kind, Token};
use crate::term::{self, Term};

/// A word of a script without spaces makes several terms, which together should count as one word does.
const GRAM: f32 = 0.4;
const FRAGMENT: f32 = 0.4;
/// Joined words count once more, for their order; in a code the order is all that matters.
const LINK: f32 = 0.4;
const LOOSE: f32 = 0.5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct QueryTerm {
    pub term: Term,
    pub weight: f32,
    /// Not what was typed, but another spelling or a part of it. No match of it is exact.
    pub is_loose: bool,
    pub is_code: bool,
}

/// Stop words count only if the question has no other words.
pub fn terms(tokens: &[Token]) -> Vec<QueryTerm> {
    let only_stops = !tokens.iter().any(|token| token.kind.adds_length());
    let weighed = tokens.iter().filter_map(|token| {
        let weight = match token.kind {
            Kind::Word | Kind::Name => 1.0,
            Kind::Stop if only_stops => 1.0,
            Kind::Stop | Kind::Piece => return None,
            Kind::Gram => GRAM,
            Kind::Fragment => FRAGMENT,
            Kind::Link | Kind::Loose if token.is_code => 1.0,
            Kind::Link => LINK,
            Kind::Loose => LOOSE,
        };
        let is_loose = token.kind == Kind::Loose;
        Some(QueryTerm { term: term::strict(token.term), weight, is_loose, is_code: token.is_code })
    });
    let mut terms: Vec<QueryTerm> = weighed.collect();
    terms.sort_by(|a, b| (a.term, a.is_loose).cmp(&(b.term, b.is_loose)).then(b.weight.total_cmp(&a.weight)));
    terms.dedup_by_key(|one| one.term);
    terms
}
