//! Numbers, codes and street addresses. They are compared by their letters and digits, without spaces or dashes.

use super::tokens::{Class, Token};
use super::{Kind, Value, is_one_of};
use regex::Regex;
use std::sync::LazyLock;

/// No parent vouches for a longer code, which bounds the cost of looking for one.
const MAX_CODE_BYTES: usize = 256;
/// A word in capitals of this length is more likely a code than an abbreviation.
const CODE_WORD_CHARS: usize = 6;
/// The most words that a street's name has before "Street".
const STREET_NAME_WORDS: usize = 3;

/// After these, even a small number or a year identifies something.
const LABELS: &str = "account acct iban swift bic card wallet code pin otp id number ext extension port phone
    ticket invoice order reference ref token key #";
/// After these and "is" or a colon, any word is a value.
const SECRETS: &str = "password passcode passphrase";
/// Letters that follow a number without making a code of it.
const UNITS: &str =
    "st nd rd th s am pm h hr hrs min mins k m km cm mm mi ft in kg g mg lb lbs oz l ml d x y yo
    kb mb gb tb mph kph usd eur gbp";
const STREETS: &str =
    "street st avenue ave road rd lane ln boulevard blvd drive court square place way terrace";
/// The symbols that may stand between the groups of one code.
const SEPARATORS: &str = "-./_:()·•*|";

/// A date, a time of day or a small count, each of which an extractor may work out for itself.
static DATE_OR_COUNT: LazyLock<Regex> = LazyLock::new(|| {
    let (year, month, day) = ("(19|20)[0-9]{2}", "(0?[1-9]|1[0-2])", "(0?[1-9]|[12][0-9]|3[01])");
    let time = "([01]?[0-9]|2[0-4]):[0-5][0-9](:[0-5][0-9])?";
    let day_and_month = format!("({day}[-./]{month}|{month}[-./]{day})");
    let date = format!(
        "{year}([-./]{month}([-./]{day})?)?|{day_and_month}[-./]{year}|({day}/{month}|{month}/{day})(/[0-9]{{2}})?|({day} |{month}/){year}"
    );
    let count = r"100|\d{1,2}(\.[0-9])?|0[0-9]";
    let pattern =
        format!("^(({date})([ t]{time}z?)?|{year}[-/]{year}|({day} )?{time}(-{time})?|{count}|24/7)$");
    Regex::new(&pattern).expect("a valid pattern")
});

pub fn prepare() {
    LazyLock::force(&DATE_OR_COUNT);
}

pub fn find(tokens: &[Token]) -> Vec<Value> {
    let mut values = Vec::new();
    let mut at = 0;
    while at < tokens.len() {
        let (before, length) = (&tokens[..at], run_length(tokens, at));
        let run = &tokens[at..at + length.max(1)];
        if (length > 0 && is_code(run, before)) || is_secret(&run[0], before) {
            values.extend(parts(run).map(value));
        }
        if let Some(address) = street_address(&tokens[at..]) {
            values.extend(address.chunks(1).map(value));
        }
        at += run.len();
    }
    values
}

/// A parent's letters and digits, run together.
pub struct Known {
    text: String,
    /// For each offset in `text`, whether a token begins or ends there.
    is_boundary: Vec<bool>,
}

impl Known {
    pub fn new(tokens: &[Token]) -> Self {
        let mut known = Self { text: String::new(), is_boundary: vec![true] };
        for (at, token) in tokens.iter().enumerate() {
            // "30 to 60" vouches for "30-60".
            let in_range = is_one_of(&token.text, "to and or") && is_between_digits(tokens, at);
            if !in_range && is_significant(tokens, at) {
                known.text.push_str(&token.text);
                known.is_boundary.resize(known.text.len(), false);
                known.is_boundary.push(true);
            }
        }
        known
    }

    /// Whole tokens only: 19990 does not vouch for 999.
    pub fn has(&self, code: &str) -> bool {
        let (text, code) = (self.text.as_bytes(), code.as_bytes());
        code.len() <= MAX_CODE_BYTES
            && memchr::memchr_iter(code[0], text).any(|start| {
                self.is_boundary[start]
                    && text[start..].starts_with(code)
                    && self.is_boundary[start + code.len()]
            })
    }
}

fn value(tokens: &[Token]) -> Value {
    let significant = (0..tokens.len()).filter(|at| is_significant(tokens, *at));
    Value {
        span: tokens[0].span.start..tokens[tokens.len() - 1].span.end,
        kind: Kind::Code,
        canonical: significant.map(|at| tokens[at].text.as_str()).collect(),
    }
}

fn is_between_digits(tokens: &[Token], at: usize) -> bool {
    let is_digits = |at: usize| tokens.get(at).is_some_and(|token| token.class == Class::Digits);
    at > 0 && is_digits(at - 1) && is_digits(at + 1)
}

/// Whether the token counts when codes are compared. Of the symbols, a decimal point does, since 10.50 is not 1050,
/// and so does a word of a script without spaces. Cents that are zero do not.
fn is_significant(tokens: &[Token], at: usize) -> bool {
    let is_point = |at: usize| {
        let is_dot =
            |at: usize| tokens.get(at).is_some_and(|dot| dot.text == ".") && is_between_digits(tokens, at);
        let is_only_dot = || !is_dot(at + 2) && !at.checked_sub(2).is_some_and(is_dot);
        is_dot(at) && !tokens[at + 1].after_space && tokens[at + 1].text.len() < 3 && is_only_dot()
    };
    let is_zero_cents = |at: usize| is_point(at) && tokens[at + 1].text == "00";
    match tokens[at].class {
        Class::Letters => true,
        Class::Digits => !(at > 0 && is_zero_cents(at - 1)),
        Class::Symbol => {
            (is_point(at) && !is_zero_cents(at)) || tokens[at].text.starts_with(char::is_alphabetic)
        }
    }
}

/// Whether the token could be a group of a code: digits, or letters that do not read as a word.
fn is_group(tokens: &[Token], at: usize) -> bool {
    let Some(token) = tokens.get(at) else { return false };
    if token.class != Class::Letters {
        return token.class == Class::Digits;
    }
    let previous = at.checked_sub(1).map(|at| &tokens[at]);
    let after_digits = previous.is_some_and(|previous| previous.class == Class::Digits);
    let next = tokens.get(at + 1);
    if next.is_some_and(|next| next.class == Class::Digits && !next.after_space) {
        return true;
    }
    let is_letter = token.text.chars().count() == 1;
    let before_digits = next.is_some_and(|next| next.class == Class::Digits);
    let is_unit = after_digits && is_one_of(&token.text, UNITS) && !(is_letter && before_digits);
    let is_word = token.text == "i" || (token.text == "a" && !token.in_capitals);
    let after_apostrophe = previous.is_some_and(|previous| previous.text == "'") && !token.after_space;
    let touches_digits = after_digits && !token.after_space;
    !is_unit && (touches_digits || (!is_word && !after_apostrophe && (is_letter || token.in_capitals)))
}

/// How many tokens from `start` on are groups with only spaces and separators between them.
fn run_length(tokens: &[Token], start: usize) -> usize {
    if !is_group(tokens, start) {
        return 0;
    }
    let mut end = start + 1;
    loop {
        let is_single = |at: usize| tokens.get(at).is_some_and(|token| token.text.chars().count() == 1);
        let separates = |at: &usize| {
            let (Some(token), Some(next)) = (tokens.get(*at), tokens.get(at + 1)) else { return false };
            match token.text.as_str() {
                // These end a clause, unless single characters are being read out: "9, 9, 9".
                "," | "." | ":" if next.after_space => is_single(at - 1) && is_single(at + 1),
                "dash" | "hyphen" => true,
                text => token.class == Class::Symbol && SEPARATORS.contains(text),
            }
        };
        // Two, as in "(555)-0100".
        let next = end + (end..end + 2).take_while(separates).count();
        if !is_group(tokens, next) {
            return end - start;
        }
        end = next + 1;
    }
}

fn is_code(run: &[Token], before: &[Token]) -> bool {
    let groups: Vec<_> = run.iter().filter(|token| token.is_alphanumeric()).collect();
    let label = before.iter().rev().take(3).find(|token| !is_one_of(&token.text, "is was no . : = \" '"));
    let is_labelled = label.is_some_and(|token| is_one_of(&token.text, LABELS));
    let is_labelled = is_labelled || (groups.len() > 1 && is_one_of(&run[0].text, LABELS));
    if groups.iter().all(|group| group.class == Class::Letters) {
        let lengths = || groups.iter().map(|group| group.text.chars().count());
        let is_read_out = lengths().filter(|chars| *chars == 1).count() >= 3;
        let is_dashed = run.iter().any(|token| token.text == "-") && lengths().all(|chars| chars > 2);
        let is_long = lengths().any(|chars| chars >= CODE_WORD_CHARS);
        return is_read_out || is_dashed || is_long || (is_labelled && !is_one_of(&run[0].text, LABELS));
    }
    // An abbreviation beside a number, as in "2 NBA titles", does not make a code of it.
    let number = match run {
        [word, number] | [number, word] if word.class == Class::Letters && run[1].after_space => {
            std::slice::from_ref(number)
        }
        _ => run,
    };
    let mut written = String::new();
    for token in number {
        if token.after_space && !written.is_empty() {
            written.push(' ');
        }
        written.push_str(&token.text);
    }
    is_labelled || !DATE_OR_COUNT.is_match(&written)
}

/// An abbreviation before or after a number is compared apart from it: "my GPA is 3.85" vouches for "GPA 3.85".
fn parts(run: &[Token]) -> impl Iterator<Item = &[Token]> {
    let is_word = |token: &Token| token.class == Class::Letters && token.text.chars().count() > 2;
    run.chunk_by(move |left, right| !(right.after_space && (is_word(left) || is_word(right))))
        .filter(|part| part.iter().any(Token::is_alphanumeric))
        .filter(|part| !matches!(part, [word] if is_one_of(&word.text, LABELS) || is_one_of(&word.text, "dash hyphen")))
}

fn is_secret(token: &Token, before: &[Token]) -> bool {
    let mut before = before.iter().rev().take(3).filter(|token| !is_one_of(&token.text, "\" ' `"));
    token.is_alphanumeric()
        && before.next().is_some_and(|token| is_one_of(&token.text, "is : ="))
        && before.next().is_some_and(|token| is_one_of(&token.text, SECRETS))
}

/// The number and name in "12 Elm Street". The last word is left out, since it is often abbreviated.
fn street_address(tokens: &[Token]) -> Option<&[Token]> {
    let (number, rest) = tokens.split_first()?;
    let mut names = rest.iter().take(STREET_NAME_WORDS + 1).take_while(|token| token.starts_with_capital);
    let words = (number.class == Class::Digits)
        .then(|| names.position(|token| is_one_of(&token.text, STREETS)))??;
    (words > 0).then(|| &tokens[..=words])
}
