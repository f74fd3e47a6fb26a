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
    pub(crate) const PREFIX: Self = Self(6);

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
