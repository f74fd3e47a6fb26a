//! The keys of the postings. They are a stored format: changing a seed needs a new segment version.

use crate::Id;
use std::ops::RangeInclusive;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Never negative; negative keys name a segment's other blocks.
pub type Term = i64;
pub type Terms = RangeInclusive<Term>;

/// Something that a memory has values for: its words, its source, a place in its metadata.
#[derive(Clone, Copy)]
pub struct Field(u64);

impl Field {
    pub const WORD: Self = Self(1);
    pub const SOURCE: Self = Self(2);
    pub const TIME: Self = Self(3);
    pub const METADATA: Self = Self(4);
    const ID: Self = Self(5);
    /// Words as they are joined or capitalised: `3.11`, `IT`.
    pub(crate) const PHRASE: Self = Self(6);

    pub fn member(self, name: &str) -> Self {
        Self(xxh3_64_with_seed(name.as_bytes(), self.0))
    }

    pub fn element(self) -> Self {
        Self(xxh3_64_with_seed(&[0xff], self.0))
    }

    pub fn exact(self, value: &[u8]) -> Term {
        (xxh3_64_with_seed(value, !self.0) >> 2) as Term
    }

    /// Terms of one field sort as their ranks do, so a range of values is a range of terms.
    pub fn ranked(self, rank: u32) -> Term {
        (1 << 62 | xxh3_64_with_seed(&[], self.0) >> 34 << 32 | u64::from(rank)) as Term
    }
}

/// Stems that start with the same letters, this many, are a family.
pub(crate) const FAMILY_LETTERS: usize = 5;
/// A stem's rank in its family: so many more of its letters, a hash of it all, and the bit of `loose`.
const RANKED_LETTERS: u32 = 3;
const LETTER_BITS: u32 = 5;
const HASH_BITS: u32 = 16;
const LOOSE: Term = 1;

/// A family's terms lie together, in the order of their letters, so one read finds every form of a word.
pub fn word(stem: &str) -> Term {
    let exact = Field::WORD.exact(stem.as_bytes());
    let last = stem.char_indices().nth(FAMILY_LETTERS - 1).filter(|_| !stem.contains(char::is_numeric));
    let Some((at, c)) = last else { return strict(exact) };
    let (family, rest) = stem.split_at(at + c.len_utf8());
    // A letter is never 0, which stands for the end of the stem.
    let mut rest = rest.chars().map(|c| 1 + u32::from(c) % ((1 << LETTER_BITS) - 1));
    let letters = (0..RANKED_LETTERS).fold(0, |letters, _| letters << LETTER_BITS | rest.next().unwrap_or(0));
    Field::WORD.member(family).ranked((letters << HASH_BITS | u32::from(exact as u16)) << 1)
}

/// The term of a word that a text has only in another spelling, or as part of a longer one.
pub(crate) fn loose(word: Term) -> Term {
    word | LOOSE
}

pub(crate) fn strict(word: Term) -> Term {
    word & !LOOSE
}

/// The word, its loose term, and the others of its family.
pub(crate) fn family(word: Term) -> Terms {
    sharing_all_but(word, u32::BITS)
}

/// The word, its loose term, and the others of its family that start with it.
pub(crate) fn starting_with(word: Term) -> Terms {
    let letters = word as u32 >> (HASH_BITS + 1);
    let unused = (letters.trailing_zeros() / LETTER_BITS).min(RANKED_LETTERS);
    sharing_all_but(word, unused * LETTER_BITS + HASH_BITS + 1)
}

fn sharing_all_but(word: Term, low_bits: u32) -> Terms {
    let has_family = word >> 62 == 1;
    let free = if has_family { (1 << low_bits) - 1 } else { LOOSE };
    word & !free..=word | free
}

pub fn time(micros_since_1970: i64) -> Term {
    Field::TIME.ranked((micros_since_1970 / 1_000_000).clamp(0, u32::MAX.into()) as u32)
}

pub(crate) fn id(id: Id) -> Term {
    Field::ID.exact(&id.0)
}

/// An integer that sorts as the number does.
#[inline]
pub(crate) fn rank_of(number: f32) -> u32 {
    let bits = (number + 0.0).to_bits();
    if bits >> 31 == 1 { !bits } else { bits | 1 << 31 }
}

#[inline]
pub(crate) fn number_of(rank: u32) -> f32 {
    f32::from_bits(if rank >> 31 == 1 { rank & !(1 << 31) } else { !rank })
}
