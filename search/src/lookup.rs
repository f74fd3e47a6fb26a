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
    let hash = |value: &str, seed: u64| xxh3_64_with_seed(value.as_bytes(), seed);
    let tenant = tenant as u64;
    let places = (1..).zip(names);
    let mut hashes: Vec<u64> =
        places.filter_map(|(place, name)| Some(hash((*name)?, tenant.wrapping_add(place)))).collect();
    for text in texts {
        let folded = fold(text);
        for run in folded.split_whitespace() {
            let mut previous = None;
            let words = run.split(|c: char| !c.is_alphanumeric() || is_unspaced(c));
            for word in words.filter(|word| !word.is_empty()).map(word_start) {
                let own = hash(word, tenant);
                hashes.push(own);
                // The parts of an address may each be common where the address is rare.
                hashes.extend(previous.replace(own).map(|previous| hash(word, previous)));
            }
        }
        if !folded.is_ascii() {
            hashes.extend(folded.matches(is_unspaced).map(|character| hash(character, tenant)));
        }
    }
    let mut keys: Vec<i32> = hashes.iter().map(|hash| (hash >> (u64::BITS - KEY_BITS)) as i32).collect();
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
pub fn has_words<const N: usize>(texts: [&str; N], words: &str) -> bool {
    let texts = texts.map(fold);
    fold(words).split_whitespace().all(|word| texts.iter().any(|text| text.contains(word)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn finds(words: &str, text: &str) -> bool {
        let stored = keys(7, &[text], &[]);
        keys(7, &[words], &[]).iter().all(|key| stored.contains(key)) && has_words([text], words)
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
        assert_eq!(keys(7, &["evil.example"], &[]).len(), 3);
    }
}
