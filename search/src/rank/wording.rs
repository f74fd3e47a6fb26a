//! What a memory's wording tells, whatever the query. The lists of words are English; the rest needs no language.
//!
//! Every recall reads a few dozen memories here, so words are handled as integers, and not stemmed.

use crate::text::is_unspaced;
use xxhash_rust::xxh3::xxh3_64;

/// The start of a long memory stands for it.
const READ_BYTES: usize = 1024;
/// ASCII words that start alike are taken for the same.
const COMPARED_BYTES: usize = 5;
const SHORTEST_COMPARED: usize = 3;
const WORD_BITS: usize = 512;
/// A greeting or a name beside a question leaves it a bare one.
const BARE_QUESTION: f32 = 0.75;

/// A word's first eight bytes, with ASCII letters in lower case.
type Packed = u64;

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Other,
    FirstPerson,
    QuestionWord,
    Auxiliary,
    Time,
    Negation,
    /// Too common to tell two memories apart.
    Filler,
}

const LISTS: [(Class, &[&str]); 6] = [
    (Class::FirstPerson, &["i", "my", "we", "our"]),
    (Class::QuestionWord, &["what", "where", "when", "who", "why", "how", "which"]),
    (Class::Auxiliary, &["s", "is", "are", "am", "was", "do", "does", "did", "can", "should", "has", "have"]),
    (
        Class::Time,
        &[
            "yesterday",
            "today",
            "tomorrow",
            "recently",
            "just",
            "ago",
            "last",
            "next",
            "week",
            "month",
            "year",
        ],
    ),
    (Class::Negation, &["not", "never", "t"]),
    (Class::Filler, &["the", "and", "for", "with", "that", "this", "you", "user"]),
];

/// The listed words, each at its `slot`.
static CLASSES: [(Packed, Class); WORD_BITS] = {
    let (mut table, mut list) = ([(0, Class::Other); WORD_BITS], 0);
    while list < LISTS.len() {
        let (class, mut words) = LISTS[list];
        while let [word, rest @ ..] = words {
            let packed = pack(word.as_bytes(), word.len());
            assert!(table[slot(packed)].0 == 0, "two words share a slot: choose another MIXER");
            table[slot(packed)] = (packed, class);
            words = rest;
        }
        list += 1;
    }
    table
};

/// An odd number whose product with a word has well-mixed high bits.
const MIXER: u64 = 0x7c65_c1e5_82e2_e663;

#[inline]
const fn slot(word: Packed) -> usize {
    (word.wrapping_mul(MIXER) >> (u64::BITS - WORD_BITS.ilog2())) as usize
}

/// Of the word at the start of `text`.
#[inline]
const fn pack(text: &[u8], length: usize) -> Packed {
    const LOWER_CASE: u64 = u64::from_le_bytes([0x20; 8]);
    let mut bytes = [0; 8];
    match text.first_chunk() {
        Some(first) => bytes = *first,
        None => bytes.split_at_mut(text.len()).0.copy_from_slice(text),
    }
    first_bytes(u64::from_le_bytes(bytes) | LOWER_CASE, length)
}

#[inline]
const fn first_bytes(word: Packed, count: usize) -> Packed {
    word & !u64::MAX.unbounded_shl(8 * count as u32)
}

#[derive(Clone, Default)]
pub struct Wording {
    /// The share of the text that is in clauses that ask.
    pub asked: f32,
    /// The speaker says something of themselves, outside a question.
    pub is_personal: bool,
    bytes: usize,
    has_name: bool,
    has_number: bool,
    has_time: bool,
    is_negated: bool,
    /// One bit, by its hash, for each word; and likewise for each name and number.
    words: [u64; WORD_BITS / 64],
    word_count: u32,
    values: u64,
}

/// The words since the last punctuation.
#[derive(Default)]
struct Clause {
    start: usize,
    words: usize,
    is_personal: bool,
    starts_like_question: bool,
    /// "Where do", "what is": it asks even without its question mark.
    is_inverted: bool,
}

impl Wording {
    pub fn of(text: &str) -> Self {
        let text = &text[..text.floor_char_boundary(READ_BYTES)];
        let (mut wording, mut clause, mut at, mut starts_sentence) =
            (Self::default(), Clause::default(), 0, true);
        while let Some(first) = text[at..].chars().next() {
            if first.is_alphanumeric() {
                at += wording.read_word(&text[at..], first, starts_sentence, &mut clause);
                at += usize::from(text.as_bytes().get(at) == Some(&b' '));
                starts_sentence = false;
                continue;
            }
            at += first.len_utf8();
            // Punctuation within a number or an address ends nothing.
            if first.is_ascii_punctuation() && text.as_bytes().get(at).is_some_and(u8::is_ascii_alphanumeric)
            {
                continue;
            }
            let asks = matches!(first, '?' | '？' | '؟');
            let ends_sentence = asks || matches!(first, '.' | '!' | '\n' | '。' | '！');
            starts_sentence |= ends_sentence || first == ':';
            if ends_sentence || matches!(first, ',' | ';' | '，' | '،') {
                wording.close(&clause, at, asks);
                clause = Clause { start: at, ..Clause::default() };
            }
        }
        wording.close(&clause, text.len(), clause.is_inverted);
        wording.bytes = text.len();
        wording.asked /= text.len().max(1) as f32;
        wording.word_count = wording.words.iter().map(|bits| bits.count_ones()).sum();
        wording
    }

    /// Takes in the word at the start of `text`, and gives its length.
    #[inline]
    fn read_word(&mut self, text: &str, first: char, starts_sentence: bool, clause: &mut Clause) -> usize {
        let bytes = text.as_bytes();
        if !first.is_ascii() && is_unspaced(first) {
            // Single characters are shared by any two texts, so pairs stand for words.
            self.add_word(pack(bytes, 2 * first.len_utf8()));
            return first.len_utf8();
        }
        let ascii = bytes.iter().position(|byte| !byte.is_ascii_alphanumeric()).unwrap_or(bytes.len());
        let mut length = ascii;
        if bytes.get(ascii).is_some_and(|byte| !byte.is_ascii()) {
            length = text.find(|c: char| !c.is_alphanumeric() || is_unspaced(c)).unwrap_or(text.len());
        }
        let word = pack(bytes, length);
        let (listed, class) = CLASSES[slot(word)];
        let class = if listed == word { class } else { Class::Other };
        clause.is_personal |= class == Class::FirstPerson;
        clause.is_inverted |= clause.starts_like_question & (class == Class::Auxiliary);
        clause.starts_like_question = (clause.words == 0) & (class == Class::QuestionWord);
        clause.words += 1;
        self.is_negated |= class == Class::Negation;
        self.has_time |= class == Class::Time;

        let is_number = first.is_ascii_digit() | bytes[length - 1].is_ascii_digit();
        let is_name = first.is_uppercase() & (length > 1) & !starts_sentence;
        if is_number | is_name {
            self.has_number |= is_number;
            self.has_name |= is_name;
            let hash = xxh3_64(&bytes[..length]);
            // Two bits, so that another value is seldom taken for this one.
            self.values |= 1 << (hash >> 58) | 1 << (hash >> 52 & 63);
        }
        if is_number || (length >= SHORTEST_COMPARED && !matches!(class, Class::Filler | Class::Auxiliary)) {
            self.add_word(if is_number || length > ascii { word } else { first_bytes(word, COMPARED_BYTES) });
        }
        length
    }

    #[inline]
    fn add_word(&mut self, word: Packed) {
        let bit = slot(word);
        self.words[bit / 64] |= 1 << (bit % 64);
    }

    fn close(&mut self, clause: &Clause, end: usize, asks: bool) {
        if asks {
            self.asked += (end - clause.start) as f32;
        } else {
            self.is_personal |= clause.is_personal;
        }
    }

    pub fn is_bare_question(&self) -> bool {
        self.asked >= BARE_QUESTION
    }

    /// At most 0, which it is for all long texts.
    pub fn log_length(&self) -> f32 {
        (self.bytes.max(1) as f32 / READ_BYTES as f32).ln()
    }

    /// How many it has of a name, a number and a time.
    pub fn details(&self) -> f32 {
        f32::from(u8::from(self.has_name) + u8::from(self.has_number) + u8::from(self.has_time))
    }

    /// The cosine of the two sets of words.
    pub fn overlap(&self, other: &Self) -> f32 {
        self.shared_words(other) / ((self.word_count * other.word_count).max(1) as f32).sqrt()
    }

    /// How many of its words the other lacks.
    pub fn new_words(&self, other: &Self) -> f32 {
        self.word_count as f32 - self.shared_words(other)
    }

    fn shared_words(&self, other: &Self) -> f32 {
        let shared: u32 = self.words.iter().zip(&other.words).map(|(a, b)| (a & b).count_ones()).sum();
        // Long texts set so many bits that some are shared by chance.
        let filled = self.word_count.max(other.word_count) as f32 / WORD_BITS as f32;
        let by_chance = self.word_count.min(other.word_count) as f32 * filled;
        ((shared as f32 - by_chance) / (1.0 - filled).max(f32::EPSILON)).max(0.0)
    }

    /// Whether it has a name or a number that the other lacks, or one of them denies what the other says.
    pub fn differs_from(&self, other: &Self) -> bool {
        self.values & !other.values != 0 || self.is_negated != other.is_negated
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn questions_are_told_from_statements() {
        let is_bare = |text| Wording::of(text).is_bare_question();
        assert!(
            ["Where do I live?", "Hi, what's my dog called?", "where do i live", "我住在哪里？"]
                .into_iter()
                .all(is_bare)
        );
        let statements =
            ["I live in Leeds, what should I see?", "See a.example/b?c=1", "What I like is tea", ""];
        assert!(!statements.into_iter().any(is_bare));
        assert!(Wording::of("I moved. Did you?").is_personal && !Wording::of("Did I move?").is_personal);
    }
}
