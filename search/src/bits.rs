//! A set of the memories in one segment.

use std::ops::Range;

#[derive(Clone, Debug, PartialEq)]
pub struct Bits(Vec<u64>);

impl Bits {
    pub fn none(len: usize) -> Self {
        Self(vec![0; len.div_ceil(64)])
    }

    pub fn all(len: usize) -> Self {
        Self(vec![u64::MAX; len.div_ceil(64)])
    }

    pub fn from_bytes(len: usize, bytes: &[u8]) -> Self {
        let mut bits = Self::none(len);
        let own: &mut [u8] = bytemuck::cast_slice_mut(&mut bits.0);
        let shared = own.len().min(bytes.len());
        own[..shared].copy_from_slice(&bytes[..shared]);
        bits
    }

    pub fn as_bytes(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }

    #[inline]
    pub fn contains(&self, at: usize) -> bool {
        self.0[at / 64] >> (at % 64) & 1 == 1
    }

    #[inline]
    pub fn insert(&mut self, at: usize) {
        self.0[at / 64] |= 1 << (at % 64);
    }

    /// Whether it was missing.
    #[inline]
    pub fn insert_new(&mut self, at: usize) -> bool {
        let is_new = !self.contains(at);
        self.insert(at);
        is_new
    }

    #[inline]
    pub fn remove(&mut self, at: usize) {
        self.0[at / 64] &= !(1 << (at % 64));
    }

    pub fn keep(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(own, other)| *own &= other);
    }

    pub fn complement(&self) -> Self {
        Self(self.0.iter().map(|word| !word).collect())
    }

    /// The 16 bits from `at`, which is a multiple of 16.
    #[inline]
    pub fn group(&self, at: usize) -> u16 {
        (self.0[at / 64] >> (at % 64)) as u16
    }

    pub fn count(&self, range: Range<usize>) -> usize {
        (range.start / 64..range.end.div_ceil(64))
            .map(|word| {
                let below = |at: usize| !u64::MAX.unbounded_shl(at.saturating_sub(word * 64) as u32);
                (self.0[word] & below(range.end) & !below(range.start)).count_ones() as usize
            })
            .sum()
    }
}

/// The positions of the set bits.
#[inline]
pub fn ones(mut mask: u16) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let at = (mask != 0).then(|| mask.trailing_zeros() as usize)?;
        mask &= mask - 1;
        Some(at)
    })
}
