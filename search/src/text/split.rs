//! Cutting a text into words, and a word into its parts.

use super::unicode::is_unspaced;
use unicode_normalization::char::is_combining_mark;
use unicode_properties::UnicodeEmoji;
use unicode_segmentation::UnicodeSegmentation;

/// `C++` and `F#` are names, and `cats+` is not.
const LONGEST_BEFORE_SIGN: usize = 2;

#[derive(Clone, Copy, PartialEq)]
pub enum Script {
    Spaced,
    Unspaced,
    Emoji,
}

#[derive(Clone, Copy)]
pub struct Run<'a> {
    pub text: &'a str,
    pub script: Script,
    /// What lies between the run before and this one.
    pub gap: &'a str,
    /// Where it starts in the text.
    pub start: usize,
}

impl Run<'_> {
    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }

    pub fn starts_sentence(&self) -> bool {
        self.start == self.gap.len() || self.gap.contains(['.', '!', '?', ':', '\n'])
    }

    /// As `Fi` is to `Wi`, and `11` to `3`.
    pub fn is_joined_to(&self, before: &Self) -> bool {
        let in_number = || before.text.ends_with(char::is_numeric) && self.text.starts_with(char::is_numeric);
        (self.script, before.script) == (Script::Spaced, Script::Spaced)
            && (matches!(self.gap, "-" | "‐" | "_" | "." | "/" | ":" | "@")
                || (self.gap == "," && in_number()))
    }
}

/// Words, stretches of a script without spaces, and emoji.
pub fn runs(text: &str) -> impl Iterator<Item = Run<'_>> {
    let mut from = 0;
    std::iter::from_fn(move || {
        let starts = |c: char| c.is_alphanumeric() || (!c.is_ascii() && c.is_emoji_char());
        let (skipped, first) = text[from..].char_indices().find(|(_, c)| starts(*c))?;
        let (gap, rest) = text[from..].split_at(skipped);
        let (script, length) = if !first.is_alphanumeric() {
            (Script::Emoji, rest.graphemes(true).next()?.len())
        } else if is_unspaced(first) {
            (Script::Unspaced, letters(rest, true))
        } else {
            let length = letters(rest, false);
            (Script::Spaced, length + sign(&rest[..length], &rest[length..]))
        };
        let run = Run { text: &rest[..length], script, gap, start: from + skipped };
        from = run.end();
        Some(run)
    })
}

fn letters(text: &str, unspaced: bool) -> usize {
    let continues = |c: char| {
        (c.is_alphanumeric() && is_unspaced(c) == unspaced) || (!c.is_ascii() && is_combining_mark(c))
    };
    text.find(|c| !continues(c)).unwrap_or(text.len())
}

/// The length of a sign that belongs to the word before it.
fn sign(word: &str, after: &str) -> usize {
    if word.len() > LONGEST_BEFORE_SIGN || word.contains(char::is_numeric) {
        return 0;
    }
    let length = ["++", "#", "+"].iter().find(|sign| after.starts_with(**sign)).map_or(0, |sign| sign.len());
    if after[length..].starts_with(|c: char| c.is_ascii_alphabetic()) { 0 } else { length }
}

/// Cuts a word wherever `is_cut` holds of the character before, the one after, and the next.
fn cut(word: &str, is_cut: impl Fn(char, char, Option<char>) -> bool) -> Vec<&str> {
    let (mut parts, mut start) = (Vec::new(), 0);
    for (before, (at, c)) in word.chars().zip(word.char_indices().skip(1)) {
        if is_cut(before, c, word[at..].chars().nth(1)) {
            parts.push(&word[start..at]);
            start = at;
        }
    }
    if start > 0 {
        parts.push(&word[start..]);
    }
    parts
}

/// `HTTP`, `Timeout` and `Error` of `HTTPTimeoutError`; none of a plain word.
pub fn by_case(word: &str) -> Vec<&str> {
    cut(word, |before, c, next| {
        c.is_uppercase()
            && (before.is_lowercase() || (before.is_uppercase() && next.is_some_and(char::is_lowercase)))
    })
}

/// `ZQ` and `4471` of `ZQ4471`; none of a plain word.
pub fn by_digits(word: &str) -> Vec<&str> {
    cut(word, |before, c, _| before.is_numeric() != c.is_numeric())
}

/// Whether it looks like an order number, an address or a version, and not like a count, a year or `10th`.
pub fn is_code(word: &str) -> bool {
    const SHORTEST: usize = 4;
    const LONGEST_UNIT: usize = 2;
    let after_number = word.trim_start_matches(|c: char| c.is_ascii_digit() || c == ',');
    let is_quantity = match after_number.len() {
        0 => word.contains(',') || (word.len() == SHORTEST && word.starts_with(['1', '2'])),
        1..=LONGEST_UNIT => after_number.chars().all(char::is_alphabetic),
        _ => false,
    };
    word.len() >= SHORTEST && word.contains(|c: char| c.is_ascii_digit()) && !is_quantity
}
