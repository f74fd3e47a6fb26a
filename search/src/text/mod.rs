//! Text to terms: stems, the looser spellings that should find them too, and for scripts without spaces single
//! characters and pairs.

mod query;
mod split;
mod unicode;

use crate::term::{self, FAMILY_LETTERS, Field, Term};
use foldhash::HashMap;
use split::{Run, Script};
use std::borrow::Cow;

pub use query::QueryTerm;
pub use unicode::{fold, is_invisible, is_unspaced};

/// Longer words are ids or noise, and are matched as they are.
const LONGEST_STEMMED: usize = 64;
const CACHED_WORDS: usize = 1 << 15;
/// Shorter parts of a word are found in too many others.
const SHORTEST_PART: usize = 3;
/// Stop words that are first names as well, and so may be one even at the start of a sentence.
const NAMES: [&str; 2] = ["Will", "Don"];
/// What follows such a word if it is a verb: "Will you", "Don't".
const AFTER_VERB: [&str; 13] =
    ["t", "i", "you", "he", "she", "it", "we", "they", "there", "the", "this", "that", "my"];

pub trait Stemmer {
    /// The stem of a folded word, or `None` for a stop word.
    fn stem(&mut self, word: &str) -> Option<String>;

    /// Whether the language writes compounds as one word, as German does.
    fn closes_compounds(&self) -> bool {
        false
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Token {
    pub term: Term,
    pub kind: Kind,
    /// An order number, an address or the like.
    pub is_code: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Word,
    Stop,
    /// One character or two, of a script without spaces.
    Gram,
    /// A number that is joined to something, and means little alone: the 11 of `3.11`.
    Fragment,
    /// A stop word that is written as a name: `IT`, `Will`.
    Name,
    /// Words as they are joined: `3.11`, `wi-fi`.
    Link,
    /// Another spelling of a word, or a word within it: `cafe`, `wifi`, the `timeout` of `TimeoutError`.
    Loose,
    /// Letters within a word. They may find it, but are too weak to search by.
    Piece,
}

impl Kind {
    pub(crate) fn adds_length(self) -> bool {
        matches!(self, Self::Word | Self::Gram | Self::Fragment)
    }
}

impl Token {
    pub fn new(term: Term, kind: Kind) -> Self {
        let term = if matches!(kind, Kind::Loose | Kind::Piece) { term::loose(term) } else { term };
        Self { term, kind, is_code: false }
    }

    fn phrase(text: &str, kind: Kind) -> Self {
        Self::new(term::strict(Field::PHRASE.exact(text.as_bytes())), kind)
    }
}

pub struct Analyzer<S> {
    stemmer: S,
    /// Each word's own token, then its loose ones.
    known: HashMap<Box<str>, Box<[Token]>>,
}

impl<S: Stemmer> Analyzer<S> {
    pub fn new(stemmer: S) -> Self {
        Self { stemmer, known: HashMap::default() }
    }

    pub fn tokens(&mut self, text: &str) -> Vec<Token> {
        let text = if text.is_ascii() { Cow::from(text) } else { unicode::normalised(text).collect() };
        let mut tokens = Vec::with_capacity(text.len() / 4);
        // The runs that are joined to the present one, each with the place of its token.
        let mut joined: Vec<(Run, usize)> = Vec::new();
        let mut runs = split::runs(&text).peekable();
        while let Some(run) = runs.next() {
            let first = tokens.len();
            match run.script {
                Script::Spaced => self.word(run.text, &mut tokens),
                Script::Unspaced => characters_and_pairs(run.text, &mut tokens),
                Script::Emoji => emoji(run.text, &mut tokens),
            }
            // "us" is no stop word to PostgreSQL, but hides the country just as well.
            if (tokens[first].kind == Kind::Stop || run.text == "US") && is_name(&run, runs.peek()) {
                tokens.push(Token::phrase(run.text, Kind::Name));
            }
            joined.push((run, first));
            if !runs.peek().is_some_and(|next| next.is_joined_to(&run)) {
                if joined.len() > 1 {
                    self.compound(&text, &joined, &mut tokens);
                }
                joined.clear();
            }
        }
        tokens
    }

    /// The distinct terms of a question.
    pub fn query(&mut self, text: &str) -> Vec<QueryTerm> {
        query::terms(&self.tokens(text))
    }

    fn word(&mut self, word: &str, tokens: &mut Vec<Token>) {
        if word.len() > LONGEST_STEMMED {
            let term = term::strict(Field::WORD.exact(fold(word).as_bytes()));
            return tokens.push(Token { is_code: split::is_code(word), ..Token::new(term, Kind::Word) });
        }
        if let Some(known) = self.known.get(word) {
            return tokens.extend(known);
        }
        let forms = self.forms(word);
        tokens.extend(&forms);
        if self.known.len() == CACHED_WORDS {
            self.known.clear();
        }
        self.known.insert(word.into(), forms.into());
    }

    fn forms(&mut self, word: &str) -> Vec<Token> {
        let folded = fold(word);
        let Some(stem) = self.stemmer.stem(&folded) else {
            return vec![Token::new(term::strict(Field::WORD.exact(folded.as_bytes())), Kind::Stop)];
        };
        let own = Token { is_code: split::is_code(word), ..Token::new(term::word(&stem), Kind::Word) };
        let mut forms = vec![own];
        let plain = plain_spelling(word);
        if plain != folded {
            let stem = self.stemmer.stem(&plain).unwrap_or(plain);
            forms.push(Token::new(term::word(&stem), Kind::Loose));
        }
        for (parts, kind) in [(split::by_case(word), Kind::Loose), (split::by_digits(word), Kind::Piece)] {
            let long = parts.into_iter().filter(|part| part.chars().count() >= SHORTEST_PART);
            let stems = long.filter_map(|part| self.stemmer.stem(&plain_spelling(part)));
            forms.extend(stems.map(|stem| Token::new(term::word(&stem), kind)));
        }
        if self.stemmer.closes_compounds() && !stem.contains(char::is_numeric) {
            forms.extend(pieces(&stem).map(|piece| Token::new(term::word(piece), Kind::Piece)));
        }
        forms.retain(|form| form.term != term::loose(own.term));
        forms
    }

    /// Adds what tells `10.0.1.2` from `10.0.2.1`, and what lets `wifi` find `Wi-Fi`.
    fn compound(&mut self, text: &str, parts: &[(Run, usize)], tokens: &mut Vec<Token>) {
        let span = |parts: &[(Run, usize)]| &text[parts[0].0.start..parts[parts.len() - 1].0.end()];
        let link = |parts| Token::phrase(&fold(span(parts)).replace('‐', "-"), Kind::Link);
        if parts.len() > 2 {
            tokens.extend(parts.windows(2).map(link));
        }
        let is_code = split::is_code(span(parts));
        tokens.push(Token { is_code, ..link(parts) });
        for (_, at) in parts.iter().filter(|(run, _)| run.text.chars().all(char::is_numeric)) {
            tokens[*at].kind = Kind::Fragment;
        }
        // 3.11 is not 311.
        let keeps_gap = |(run, _): &(Run, usize)| {
            matches!(run.gap, "." | ":" | "/") && run.text.starts_with(char::is_numeric)
        };
        if span(parts).len() <= LONGEST_STEMMED && !parts[1..].iter().any(keeps_gap) {
            let closed: String = parts.iter().map(|(run, _)| plain_spelling(run.text)).collect();
            let stem = self.stemmer.stem(&closed);
            tokens.extend(stem.map(|stem| Token { is_code, ..Token::new(term::word(&stem), Kind::Loose) }));
        }
    }
}

/// Folded, and without marks or the signs of `C++` and `C#`.
fn plain_spelling(word: &str) -> String {
    let folded = fold(word.trim_end_matches(['+', '#']));
    if folded.is_ascii() { folded } else { unicode::without_marks(&folded) }
}

/// Of a stop word: whether its capitals make it a name.
fn is_name(run: &Run, next: Option<&Run>) -> bool {
    let mut capitals = run.text.chars().map(char::is_uppercase);
    match (capitals.next(), capitals.next()) {
        (Some(true), Some(true)) => true,
        (Some(true), Some(false)) => {
            let is_verb = || next.is_some_and(|next| AFTER_VERB.contains(&fold(next.text).as_str()));
            !run.starts_sentence() || (NAMES.contains(&run.text) && !is_verb())
        }
        _ => false,
    }
}

/// A search finds the stems that start with its word. So with these it finds a word anywhere in a compound.
fn pieces(stem: &str) -> impl Iterator<Item = &str> {
    // A word of this length has no family, and must be a piece of its own.
    const SHORTEST: usize = FAMILY_LETTERS - 1;
    let starts: Vec<usize> = stem.char_indices().map(|(at, _)| at).collect();
    let first = (starts.len() >= SHORTEST + SHORTEST_PART).then(|| &stem[..starts[SHORTEST]]);
    let tails = SHORTEST_PART..(starts.len() + 1).saturating_sub(SHORTEST);
    tails.map(move |at| &stem[starts[at]..]).chain(first)
}

fn characters_and_pairs(run: &str, tokens: &mut Vec<Token>) {
    let gram = |text| Token::new(term::word(text), Kind::Gram);
    let mut previous = None;
    for (start, c) in run.char_indices() {
        let end = start + c.len_utf8();
        tokens.push(gram(&run[start..end]));
        tokens.extend(previous.replace(start).map(|previous| gram(&run[previous..end])));
    }
}

fn emoji(emoji: &str, tokens: &mut Vec<Token>) {
    const SKIN_TONES: std::ops::RangeInclusive<char> = '\u{1f3fb}'..='\u{1f3ff}';
    tokens.push(Token::new(term::word(emoji), Kind::Word));
    let plain = emoji.strip_suffix(|c| SKIN_TONES.contains(&c));
    tokens.extend(plain.map(|plain| Token::new(term::word(plain), Kind::Loose)));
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
        assert!(query("b a example evil").iter().all(|term| query("evil.example/a_b").contains(term)));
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

    #[test]
    fn a_word_finds_the_longer_ones_that_start_with_it() {
        let starts = |short, long| term::starting_with(term::word(short)).contains(&term::word(long));
        assert!(
            starts("postg", "postgresql")
                && starts("postgr", "postgresql")
                && starts("postgres", "postgresql")
        );
        assert!(
            !starts("post", "postgresql") && !starts("postgresql", "postgr") && !starts("postgr", "postgu")
        );
        assert!(term::family(term::word("postgresql")).contains(&term::word("postgu")));
    }

    #[test]
    fn codes_are_told_from_quantities() {
        assert!(["ZQ4471", "4471", "10.0.1.2", "3.11", "555-0142", "E1234"].into_iter().all(split::is_code));
        assert!(!["2024", "1000", "10th", "1990s", "1,200", "250", "wi-fi"].into_iter().any(split::is_code));
    }
}
