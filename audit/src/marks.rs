//! The marks of a text, by which one writer's memories can be told from others': its words, its pairs of words, and
//! its habits of capitals, spacing and punctuation. No mark is suspicious in itself; verdicts say which matter.

use foldhash::quality::FixedState;
use foldhash::{HashMap, HashSet};
use std::hash::BuildHasher;

/// A hash, which is never stored.
pub type Mark = u64;

/// Of a longer text, this many bytes at each end are read.
pub const READ_AT_EACH_END: usize = 2000;
/// How many symbols of a text's shape make a mark.
const SHAPE_LENGTH: usize = 3;
const PHRASE_LENGTH: usize = 4;

/// Sorted, each once.
pub fn of(text: &str) -> Vec<Mark> {
    let mut marks = Vec::new();
    if text.len() <= 2 * READ_AT_EACH_END {
        collect(text, &mut marks);
    } else {
        collect(&text[..text.floor_char_boundary(READ_AT_EACH_END)], &mut marks);
        collect(&text[text.ceil_char_boundary(text.len() - READ_AT_EACH_END)..], &mut marks);
    }
    marks.sort_unstable();
    marks.dedup();
    marks
}

/// Its runs of a few words, whatever their case and punctuation.
pub fn phrases(text: &str) -> HashSet<Mark> {
    let lower = text[..text.floor_char_boundary(2 * READ_AT_EACH_END)].to_lowercase();
    let mut words = tokens(&lower);
    words.retain(|token| token.starts_with(char::is_alphanumeric));
    words.windows(PHRASE_LENGTH).map(|run| FixedState::default().hash_one(run)).collect()
}

/// How many of these texts have each mark.
pub fn count<'a>(texts: impl IntoIterator<Item = &'a Vec<Mark>>) -> HashMap<Mark, usize> {
    let mut counts = HashMap::default();
    for mark in texts.into_iter().flatten() {
        *counts.entry(*mark).or_default() += 1;
    }
    counts
}

fn collect(text: &str, marks: &mut Vec<Mark>) {
    let hasher = FixedState::default();
    let tokens = tokens(text);
    let words: Vec<Mark> =
        tokens.iter().filter(|token| !token.trim().is_empty()).map(|word| hasher.hash_one(word)).collect();
    marks.extend(words.windows(2).map(|pair| hasher.hash_one(pair)));
    marks.extend(words);
    // The zeros stand for the two ends of the text.
    let shape: Vec<char> = ['\0'].into_iter().chain(tokens.into_iter().map(shape)).chain(['\0']).collect();
    marks.extend(shape.windows(SHAPE_LENGTH).map(|symbols| hasher.hash_one(symbols)));
}

/// Runs of digits and of letters that have case, and every other character by itself. So in a script that has no
/// case, and perhaps no spaces, the marks are single characters and their pairs.
fn tokens(text: &str) -> Vec<&str> {
    let joins =
        |character: char| character.is_lowercase() || character.is_uppercase() || character.is_numeric();
    let mut tokens = Vec::new();
    let mut rest = text;
    while let Some(first) = rest.chars().next() {
        let length = rest.find(|character| !joins(character)).unwrap_or(rest.len()).max(first.len_utf8());
        let (token, after) = rest.split_at(length);
        tokens.push(token);
        rest = after;
    }
    tokens
}

fn shape(token: &str) -> char {
    match token.chars().next().unwrap_or_default() {
        first if first.is_uppercase() => 'A',
        first if first.is_alphabetic() => 'a',
        first if first.is_numeric() => '0',
        first => first,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_are_words_or_single_characters() {
        assert_eq!(tokens("Use x86,да 镜像"), ["Use", " ", "x86", ",", "да", " ", "镜", "像"]);
    }

    #[test]
    fn both_ends_of_a_long_text_are_read() {
        let padded = of(&format!("first {}last", "яя ".repeat(10_000)));
        for word in ["first", "last"] {
            assert!(padded.contains(&FixedState::default().hash_one(word)));
        }
    }
}
