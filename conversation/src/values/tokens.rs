//! Text as folded words, numbers and symbols. A number that is written out in words becomes its digits.

use agent_memory_search::text::{fold, is_unspaced};
use std::ops::Range;

const BELOW_TWENTY: [&str; 20] = [
    "zero",
    "one",
    "two",
    "three",
    "four",
    "five",
    "six",
    "seven",
    "eight",
    "nine",
    "ten",
    "eleven",
    "twelve",
    "thirteen",
    "fourteen",
    "fifteen",
    "sixteen",
    "seventeen",
    "eighteen",
    "nineteen",
];
const TENS: [&str; 8] = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"];
const SCALES: [(&str, u64); 4] =
    [("hundred", 100), ("thousand", 1_000), ("million", 1_000_000), ("billion", 1_000_000_000)];
const HAN_DIGITS: [char; 10] = ['零', '一', '二', '三', '四', '五', '六', '七', '八', '九'];

#[derive(Clone, Copy, PartialEq)]
pub enum Class {
    Letters,
    Digits,
    /// One character of any other kind, or of a script without spaces.
    Symbol,
}

#[derive(Clone)]
pub struct Token {
    pub class: Class,
    pub text: String,
    /// Its bytes in the text as it was given.
    pub span: Range<usize>,
    pub after_space: bool,
    /// No letter of it was written in lower case, and some in upper case.
    pub in_capitals: bool,
    pub starts_with_capital: bool,
}

impl Token {
    pub fn is_alphanumeric(&self) -> bool {
        self.class != Class::Symbol
    }
}

pub fn read(text: &str) -> Vec<Token> {
    let tokens = split(text);
    let mut read = Vec::with_capacity(tokens.len());
    let mut rest = &tokens[..];
    while let Some(first) = rest.first() {
        let after_number = read.last().is_some_and(|last: &Token| last.class == Class::Digits);
        let number = repeated_digit(rest).or_else(|| in_words(rest)).or_else(|| in_digits(rest));
        let number = number.or_else(|| (after_number && first.text == "oh").then(|| ("0".to_owned(), 1)));
        let taken = number.as_ref().map_or(1, |(_, taken)| *taken);
        read.push(match number {
            Some((text, _)) => {
                let span = first.span.start..rest[taken - 1].span.end;
                Token { class: Class::Digits, text, span, in_capitals: false, ..*first }
            }
            None => first.clone(),
        });
        rest = &rest[taken..];
    }
    read
}

fn split(text: &str) -> Vec<Token> {
    let mut tokens: Vec<Token> = Vec::new();
    let mut after_space = true;
    // Folding a character at a time keeps each token's place in the original.
    for (start, original) in text.char_indices() {
        let end = start + original.len_utf8();
        for c in fold(&text[start..end]).chars() {
            if c.is_whitespace() {
                after_space = true;
                continue;
            }
            let (class, c) = classify(c);
            match tokens.last_mut() {
                Some(last) if last.class == class && class != Class::Symbol && !after_space => {
                    last.text.push(c);
                    last.span.end = end;
                    last.in_capitals &= original.is_uppercase();
                }
                _ => {
                    let in_capitals = original.is_uppercase();
                    tokens.push(Token {
                        class,
                        text: c.into(),
                        span: start..end,
                        after_space,
                        in_capitals,
                        starts_with_capital: in_capitals,
                    });
                }
            }
            after_space = false;
        }
    }
    tokens
}

fn classify(c: char) -> (Class, char) {
    if let Some(digit) = HAN_DIGITS.iter().position(|han| *han == c) {
        return (Class::Digits, char::from(b'0' + digit as u8));
    }
    match c {
        '\u{2010}'..='\u{2015}' | '\u{2212}' => (Class::Symbol, '-'),
        '\u{2044}' | '\u{2215}' => (Class::Symbol, '/'),
        '\u{2019}' => (Class::Symbol, '\''),
        _ if c.is_numeric() => (Class::Digits, c),
        _ if c.is_alphabetic() && !is_unspaced(c) => (Class::Letters, c),
        _ => (Class::Symbol, c),
    }
}

/// A number's digits, and how many tokens it took.
type Number = (String, usize);

fn below_hundred(word: &str) -> Option<u64> {
    let tens = || Some(20 + 10 * TENS.iter().position(|tens| *tens == word)?);
    BELOW_TWENTY.iter().position(|small| *small == word).or_else(tens).map(|number| number as u64)
}

fn scale(word: &str) -> Option<u64> {
    SCALES.iter().find(|(name, _)| *name == word).map(|(_, scale)| *scale)
}

/// "triple nine"
fn repeated_digit(tokens: &[Token]) -> Option<Number> {
    let [first, second, ..] = tokens else { return None };
    let times = [("double", 2), ("triple", 3)].into_iter().find(|(word, _)| *word == first.text)?.1;
    let digit =
        below_hundred(&second.text).or_else(|| second.text.parse().ok()).filter(|digit| *digit < 10)?;
    Some((digit.to_string().repeat(times), 2))
}

/// "nine hundred and ninety-nine", or "5 million". It stops where a second number begins, as in "nine nine".
fn in_words(tokens: &[Token]) -> Option<Number> {
    let (mut total, mut group, mut taken) = (0u64, 0u64, 0);
    // The next word must stand for less than this to belong to the same number.
    let mut room = u64::MAX;
    for (at, token) in tokens.iter().enumerate() {
        let word = token.text.as_str();
        let multiplier = || {
            word.parse()
                .ok()
                .filter(|_| at == 0 && tokens.get(1).is_some_and(|next| scale(&next.text).is_some()))
        };
        if let Some(number) = below_hundred(word).or_else(multiplier) {
            if number >= room || (number == 0 && at > 0) {
                break;
            }
            group = group.saturating_add(number);
            room = if TENS.contains(&word) { 10 } else { 0 };
        } else if let Some(scale) = scale(word) {
            group = group.max(1).saturating_mul(scale);
            if scale > 100 {
                total = total.saturating_add(std::mem::take(&mut group));
            }
            room = 100;
        } else if taken > 0 && at == taken && (word == "-" || (word == "and" && room == 100)) {
            continue;
        } else {
            break;
        }
        taken = at + 1;
    }
    (taken > 0).then(|| (total.saturating_add(group).to_string(), taken))
}

/// "1,250,000" is one number, so that it does not vouch for 1250.
fn in_digits(tokens: &[Token]) -> Option<Number> {
    let first = tokens.first().filter(|first| first.class == Class::Digits)?;
    let is_group = |pair: &&[Token]| {
        pair[0].text == ","
            && pair[1].class == Class::Digits
            && pair[1].text.len() == 3
            && !pair[1].after_space
    };
    let (mut digits, mut taken) = (first.text.clone(), 1);
    for pair in tokens[1..].chunks_exact(2).take_while(is_group) {
        digits.push_str(&pair[1].text);
        taken += 2;
    }
    Some((digits, taken))
}
