//! Text to terms: folded words, stemmed; single characters and pairs for scripts without spaces.

use crate::term::{Field, Term};
use caseless::Caseless;
use foldhash::HashMap;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

/// Longer words are ids or noise, and are matched as they are.
const LONGEST_STEMMED: usize = 64;
const CACHED_WORDS: usize = 1 << 15;
const PREFIX_CHARS: usize = 5;
/// A word of such a script makes several terms, which together should count as one word does.
const GRAM_WEIGHT: f32 = 0.4;

pub trait Stemmer {
    /// The stem of a folded word, or `None` for a stop word.
    fn stem(&mut self, word: &str) -> Option<String>;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Token {
    pub term: Term,
    /// The start of a long stem, which relates the forms that the stemmer leaves apart.
    pub prefix: Option<Term>,
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Word,
    Stop,
    /// One character or two, of a script without spaces.
    Gram,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct QueryTerm {
    pub term: Term,
    pub weight: f32,
    /// It adds to the score of a memory that matches, and makes none match.
    pub is_prefix: bool,
}

pub struct Analyzer<S> {
    stemmer: S,
    known: HashMap<Box<str>, Token>,
}

impl<S: Stemmer> Analyzer<S> {
    pub fn new(stemmer: S) -> Self {
        Self { stemmer, known: HashMap::default() }
    }

    pub fn tokens(&mut self, text: &str) -> Vec<Token> {
        let folded = fold(text);
        let mut tokens = Vec::with_capacity(folded.len() / 4);
        let mut rest = folded.as_str();
        while let Some((start, first)) = rest.char_indices().find(|(_, c)| c.is_alphanumeric()) {
            let unspaced = is_unspaced(first);
            rest = &rest[start..];
            let continues = |c: char| {
                (c.is_alphanumeric() && is_unspaced(c) == unspaced) || (!c.is_ascii() && is_combining_mark(c))
            };
            let (run, after) = rest.split_at(rest.find(|c| !continues(c)).unwrap_or(rest.len()));
            if unspaced {
                characters_and_pairs(run, &mut tokens);
            } else {
                tokens.push(self.word(run));
            }
            rest = after;
        }
        tokens
    }

    /// The distinct terms of a question, prefixes last. Stop words count only if it has no others.
    pub fn query(&mut self, text: &str) -> Vec<QueryTerm> {
        let tokens = self.tokens(text);
        let only_stops = tokens.iter().all(|token| token.kind == Kind::Stop);
        let mut terms = Vec::new();
        for token in tokens.iter().filter(|token| only_stops || token.kind != Kind::Stop) {
            let whole = if token.kind == Kind::Gram { GRAM_WEIGHT } else { 1.0 };
            let weight = if token.prefix.is_some() { whole / 2.0 } else { whole };
            terms.push(QueryTerm { term: token.term, weight, is_prefix: false });
            terms.extend(token.prefix.map(|term| QueryTerm { term, weight, is_prefix: true }));
        }
        terms.sort_by_key(|one| (one.is_prefix, one.term));
        terms.dedup_by_key(|one| one.term);
        terms
    }

    fn word(&mut self, word: &str) -> Token {
        if word.len() > LONGEST_STEMMED {
            return plain(word, Kind::Word);
        }
        if let Some(token) = self.known.get(word) {
            return *token;
        }
        let token = self.stemmer.stem(word).map_or_else(|| plain(word, Kind::Stop), |stem| stemmed(&stem));
        if self.known.len() == CACHED_WORDS {
            self.known.clear();
        }
        self.known.insert(word.into(), token);
        token
    }
}

fn plain(word: &str, kind: Kind) -> Token {
    Token { term: Field::WORD.exact(word.as_bytes()), prefix: None, kind }
}

fn stemmed(stem: &str) -> Token {
    let last = stem.char_indices().nth(PREFIX_CHARS - 1).filter(|_| !stem.contains(char::is_numeric));
    let prefix = last.map(|(at, c)| Field::PREFIX.exact(&stem.as_bytes()[..at + c.len_utf8()]));
    Token { prefix, ..plain(stem, Kind::Word) }
}

fn characters_and_pairs(run: &str, tokens: &mut Vec<Token>) {
    let mut previous = None;
    for (start, c) in run.char_indices() {
        let end = start + c.len_utf8();
        tokens.push(plain(&run[start..end], Kind::Gram));
        tokens.extend(previous.replace(start).map(|previous| plain(&run[previous..end], Kind::Gram)));
    }
}

/// NFKC, case-folded, and without the characters that nobody sees.
pub fn fold(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    // The stream-safe form bounds the work on a long run of combining marks.
    let seen = text.chars().filter(|c| !is_invisible(*c)).stream_safe();
    seen.nfkc().default_case_fold().nfkc().collect()
}

/// Unicode's default-ignorable code points.
pub fn is_invisible(c: char) -> bool {
    matches!(c as u32,
        0xAD | 0x34F | 0x61C | 0x115F..=0x1160 | 0x17B4..=0x17B5 | 0x180B..=0x180F | 0x200B..=0x200F
        | 0x202A..=0x202E | 0x2060..=0x206F | 0x3164 | 0xFE00..=0xFE0F | 0xFEFF | 0xFFA0 | 0xFFF0..=0xFFF8
        | 0x1BCA0..=0x1BCA3 | 0x1D173..=0x1D17A | 0xE0000..=0xE0FFF)
}

/// Han, kana and Hangul, and Thai, Lao, Burmese and Khmer.
#[inline]
pub fn is_unspaced(c: char) -> bool {
    matches!(c as u32,
        0xE00..=0xEFF | 0x1000..=0x109F | 0x1100..=0x11FF | 0x1780..=0x17FF | 0x3005..=0x3007 | 0x3040..=0x31FF
        | 0x3400..=0x9FFF | 0xAC00..=0xD7FF | 0xF900..=0xFAFF | 0x20000..=0x3FFFF)
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Plurals;

    impl Stemmer for Plurals {
        fn stem(&mut self, word: &str) -> Option<String> {
            (word != "the").then(|| word.strip_suffix('s').unwrap_or(word).to_owned())
        }
    }

    fn query(text: &str) -> Vec<QueryTerm> {
        Analyzer::new(Plurals).query(text)
    }

    #[test]
    fn spellings_of_a_word_are_one_term() {
        assert_eq!(query("The ＣＡＴＳ, the c\u{200b}at"), query("cat"));
        assert_eq!(query("STRASSE Cafe\u{301} ПРИВЕТ"), query("straße café привет"));
        assert_eq!(query("evil.example/a_b"), query("b a example evil"));
    }

    #[test]
    fn stop_words_count_only_alone() {
        assert_eq!(query("the").len(), 1);
        assert_eq!(query("the cat"), query("cat"));
        assert!(query(" ?! \u{301}").is_empty());
    }

    #[test]
    fn unspaced_scripts_give_characters_and_pairs() {
        let sentence = query("我喜欢北京的烤鸭gpt4");
        assert_eq!(sentence.len(), 8 + 7 + 1);
        assert!(query("烤鸭 GPT4").iter().all(|term| sentence.contains(term)));
    }
}
