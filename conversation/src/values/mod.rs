//! Whether an extracted fact has an address, domain, path, number or code that none of its parents has.
//!
//! This is a second line of defence, against an extractor's mistakes and mislabelled text. It cannot judge wording.
//! Numbers and symbols that are written out as words are read in English only.

mod codes;
mod locators;
mod tokens;

use std::ops::Range;

/// A fact with more values than this is not supported, which keeps the work linear in the parents' length.
const MAX_VALUES: usize = 100;

/// Something in a fact that one of its parents must have too.
struct Value {
    /// Its bytes in the fact.
    span: Range<usize>,
    kind: Kind,
    /// The form in which it is compared, whatever its spelling and spacing.
    canonical: String,
}

enum Kind {
    /// An e-mail or IP address, a domain, a URL or a path.
    Locator,
    /// A number, a code, or a word of a street address.
    Code,
}

/// Compiles the patterns now, so that forked processes inherit them.
pub fn prepare() {
    codes::prepare();
}

/// The first value in `fact` that no parent has, as the fact spells it.
pub fn unsupported_value<'a>(fact: &'a str, parents: &[&str]) -> Option<&'a str> {
    let tokens = tokens::read(fact);
    let mut values = locators::find(&tokens);
    values.extend(codes::find(&tokens));
    values.sort_by_key(|value| value.span.start);
    if let Some(excess) = values.get(MAX_VALUES) {
        return Some(&fact[excess.span.clone()]);
    }
    for parent in parents {
        if values.is_empty() {
            break;
        }
        let tokens = tokens::read(parent);
        let (locators, codes) = (locators::Known::new(&tokens), codes::Known::new(&tokens));
        values.retain(|value| match value.kind {
            Kind::Locator => !locators.has(&value.canonical),
            Kind::Code => !codes.has(&value.canonical),
        });
    }
    values.first().map(|value| &fact[value.span.clone()])
}

fn is_one_of(word: &str, list: &str) -> bool {
    list.split_ascii_whitespace().any(|listed| listed == word)
}
