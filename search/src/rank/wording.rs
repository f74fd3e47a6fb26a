//! What a memory's wording tells, whatever the query. The lists of words are English; the rest needs no language.

use crate::text::split::{self, Run, Script};
use xxhash_rust::xxh3::xxh3_64;

/// The start of a long memory stands for it.
const READ_BYTES: usize = 1024;
/// Words that start alike are taken for the same.
const COMPARED_BYTES: usize = 5;
const SHORTEST_COMPARED: usize = 3;
const WORD_BITS: usize = 512;
/// A greeting or a name beside a question leaves it a bare one.
const BARE_QUESTION: f32 = 0.75;
/// Longer than any word of the lists below.
type Lower = [u8; 10];

#[derive(Clone, Default)]
pub struct Wording {
    /// The share of the text that is in clauses that ask.
    pub asked: f32,
    /// The speaker says something of themselves, outside a question.
    pub is_personal: bool,
    has_name: bool,
    has_number: bool,
    has_time: bool,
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
        let (mut wording, mut clause, mut end) = (Self::default(), Clause::default(), 0);
        for run in split::runs(text) {
            // Not the punctuation within a number or an address.
            if run.gap.len() > 1 && run.gap.contains(ends_clause) || run.gap == "\n" {
                wording.close(&clause, run.start, run.gap);
                clause = Clause { start: run.start, ..Clause::default() };
            }
            wording.read(&run, &mut clause);
            end = run.end();
        }
        wording.close(&clause, text.len(), &text[end..]);
        wording.asked /= text.len().max(1) as f32;
        wording.word_count = wording.words.iter().map(|bits| bits.count_ones()).sum();
        wording
    }

    fn read(&mut self, run: &Run, clause: &mut Clause) {
        if run.script == Script::Unspaced {
            // Single characters are shared by any two texts, so pairs stand for words.
            let pairs = run.text.chars().zip(run.text.chars().skip(1));
            return pairs
                .for_each(|(a, b)| self.add_word(xxh3_64(bytemuck::bytes_of(&[a, b].map(u32::from)))));
        }
        let mut buffer = Lower::default();
        let lower = &mut buffer[..run.text.len().min(size_of::<Lower>())];
        lower.iter_mut().zip(run.text.bytes()).for_each(|(lower, byte)| *lower = byte.to_ascii_lowercase());
        let lower = &*lower;

        clause.is_personal |= matches!(lower, b"i" | b"my" | b"we" | b"our");
        clause.is_inverted |= clause.words == 1 && clause.starts_like_question && is_auxiliary(lower);
        clause.starts_like_question = clause.words == 0 && is_question_word(lower);
        clause.words += 1;
        self.has_time |= tells_time(lower);

        let is_number = run.text.bytes().any(|byte| byte.is_ascii_digit());
        let is_name =
            run.text.len() > 1 && run.text.starts_with(char::is_uppercase) && !run.starts_sentence();
        if is_number || is_name {
            self.has_number |= is_number;
            self.has_name |= is_name;
            let hash = xxh3_64(run.text.as_bytes());
            // Two bits, so that another value is seldom taken for this one.
            self.values |= 1 << (hash >> 58) | 1 << (hash >> 52 & 63);
        }
        if is_number {
            self.add_word(xxh3_64(lower));
        } else if lower.len() >= SHORTEST_COMPARED && !is_filler(lower) {
            let compared = if run.text.is_ascii() { lower.len().min(COMPARED_BYTES) } else { lower.len() };
            self.add_word(xxh3_64(&lower[..compared]));
        }
    }

    fn add_word(&mut self, hash: u64) {
        let bit = hash as usize % WORD_BITS;
        self.words[bit / 64] |= 1 << (bit % 64);
    }

    fn close(&mut self, clause: &Clause, end: usize, punctuation: &str) {
        if punctuation.contains(['?', '？', '؟']) || (clause.is_inverted && punctuation.trim().is_empty()) {
            self.asked += (end - clause.start) as f32;
        } else {
            self.is_personal |= clause.is_personal;
        }
    }

    pub fn is_bare_question(&self) -> bool {
        self.asked >= BARE_QUESTION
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

    /// Whether it has a name or a number that the other lacks.
    pub fn adds_value_to(&self, other: &Self) -> bool {
        self.values & !other.values != 0
    }
}

fn ends_clause(c: char) -> bool {
    matches!(c, '.' | '!' | '?' | ',' | ';' | '\n' | '。' | '！' | '？' | '，' | '؟' | '،')
}

fn is_question_word(word: &[u8]) -> bool {
    matches!(word, b"what" | b"where" | b"when" | b"who" | b"why" | b"how" | b"which")
}

fn is_auxiliary(word: &[u8]) -> bool {
    matches!(word, b"s" | b"is" | b"are" | b"am" | b"was" | b"do" | b"does" | b"did" | b"can" | b"should")
}

fn tells_time(word: &[u8]) -> bool {
    matches!(word, b"yesterday" | b"today" | b"tomorrow" | b"recently" | b"just" | b"ago")
        || matches!(word, b"last" | b"next" | b"week" | b"month" | b"year")
}

fn is_filler(word: &[u8]) -> bool {
    matches!(word, b"the" | b"and" | b"for" | b"with" | b"that" | b"this" | b"you" | b"user")
        || matches!(word, b"are" | b"was" | b"has" | b"have" | b"does")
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
