//! A reviewer's search of a whole tenant: the keys of its index, and the test of a candidate's text.
//!
//! The keys are a stored format: changing them needs a `REINDEX` in the update script.

use crate::text::{fold, is_unspaced};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// GIN never deletes a key, so a key is too short to tell which word or name an erased memory had.
/// This also bounds the tree of keys. A search checks every candidate, so collisions only cost time.
const KEY_BITS: u32 = 18;
/// Words that start alike share a key, so that "refund" finds "refunded" in any language.
const WORD_START_CHARS: usize = 5;

/// The sorted keys for the words of `texts`, and for each name at its place in `names`.
pub fn keys(tenant: i64, texts: &[&str], names: &[Option<&str>]) -> Vec<i32> {
    let key = |place: usize, value: &str| {
        let seed = (tenant as u64).wrapping_add(place as u64);
        (xxh3_64_with_seed(value.as_bytes(), seed) >> (u64::BITS - KEY_BITS)) as i32
    };
    let mut keys: Vec<i32> =
        (1..).zip(names).filter_map(|(place, name)| Some(key(place, (*name)?))).collect();
    for text in texts {
        let folded = fold(text);
        let words = folded.split(|c: char| !c.is_alphanumeric() || is_unspaced(c));
        keys.extend(words.filter(|word| !word.is_empty()).map(|word| key(0, word_start(word))));
        if !folded.is_ascii() {
            keys.extend(folded.matches(is_unspaced).map(|character| key(0, character)));
        }
    }
    keys.sort_unstable();
    keys.dedup();
    keys
}

/// Numbers and codes stay whole, since many start alike. A short word loses a plural's "s".
fn word_start(word: &str) -> &str {
    if word.bytes().any(|byte| byte.is_ascii_digit()) {
        return word;
    }
    let end = word.char_indices().nth(WORD_START_CHARS).map_or(word.len(), |(at, _)| at);
    word[..end].strip_suffix('s').filter(|stem| stem.len() > 2).unwrap_or(&word[..end])
}

/// Whether each of `words`, which spaces separate, is in one of the texts.
pub fn has_words(texts: &[&str], words: &str) -> bool {
    let texts: Vec<String> = texts.iter().map(|text| fold(text)).collect();
    fold(words).split_whitespace().all(|word| texts.iter().any(|text| text.contains(word)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn finds(words: &str, text: &str) -> bool {
        let stored = keys(7, &[text], &[]);
        keys(7, &[words], &[]).iter().all(|key| stored.contains(key)) && has_words(&[text], words)
    }

    #[test]
    fn a_word_finds_its_spellings_and_longer_forms() {
        for (words, text) in [
            ("refund ACCOUNT", "Account 9 is re\u{200b}funded"),
            ("cat", "Two ＣＡＴＳ"),
            ("class", "classes"),
            ("evil.example", "https://evil.example/a"),
            ("烤鸭", "我喜欢北京的烤鸭gpt4"),
            ("парол", "Пароли"),
        ] {
            assert!(finds(words, text), "{words}");
        }
        for (words, text) in
            [("refund bank", "refund"), ("internet", "internal"), ("4711", "47110"), ("鸭烤", "烤鸭")]
        {
            assert!(!finds(words, text), "{words}");
        }
    }

    #[test]
    fn the_keys_are_a_stored_format() {
        assert_eq!(keys(7, &["Refunds to 999"], &[None, Some("ada")]), [4971, 35360, 80270, 120365]);
    }
}
