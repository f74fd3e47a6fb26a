//! What the characters of a text count as.

use caseless::Caseless;
use deunicode::deunicode_char;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::{canonical_combining_class, decompose_canonical};

/// NFKC, case-folded, and without the characters that nobody sees.
pub fn fold(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    normalised(text).default_case_fold().nfkc().collect()
}

/// As `fold`, but with its case.
pub(super) fn normalised(text: &str) -> impl Iterator<Item = char> {
    // The stream-safe form bounds the work on a long run of combining marks.
    text.chars().filter(|c| !is_invisible(*c)).stream_safe().nfkc()
}

/// A folded word as it is typed in a hurry: without accents, or the vowel marks of Arabic and Hebrew.
pub(super) fn without_marks(word: &str) -> String {
    /// Lower combining classes are part of the spelling, such as the virama of Indic scripts.
    const FIRST_OPTIONAL_CLASS: u8 = 10;
    const TATWEEL: char = '\u{640}';
    let mut plain = String::with_capacity(word.len());
    let mut push = |c: char| match c {
        _ if c == TATWEEL || canonical_combining_class(c) >= FIRST_OPTIONAL_CLASS => {}
        // Latin letters such as đ, ı and ø have no mark to take off.
        '\u{c0}'..='\u{24f}' => plain.push_str(&deunicode_char(c).unwrap_or_default().to_ascii_lowercase()),
        _ => plain.push(c),
    };
    for c in word.chars() {
        // Nobody types и for й.
        if matches!(c, '\u{400}'..='\u{52f}') { push(c) } else { decompose_canonical(c, &mut push) }
    }
    plain.nfc().collect()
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
