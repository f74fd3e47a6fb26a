//! The layout of a segment, version 2. Nothing in it needs alignment.
//!
//! ```text
//! header          Head, the mean vector (if coded), then Inline + bytes for each block (if inline)
//! entry block     groups of codes (if coded), then Entries; memories with a vector come first, cluster by cluster
//! centroid block  Centroid + one signed byte a dimension, for each cluster
//! term block      count: u32, terms: i64, ends: u16, Postings; its key is its last term
//! ```

use super::{Corrupt, Result};
use crate::Id;
use crate::vector::code::group_bytes;
use crate::vector::kernel::GROUP;
use crate::vector::rotation::padded;
use bytemuck::{Pod, Zeroable};

pub const VERSION: u32 = 2;
/// What a row can hold, beside its key, without leaving an 8 kB page.
pub const BLOCK_BYTES: usize = 8096;
pub const INLINE_BYTES: usize = 7700;
pub const FIRST_ENTRY_BLOCK: i64 = i64::MIN;
pub const FIRST_CENTROID_BLOCK: i64 = i64::MIN / 2;
const ORDINAL_BITS: u32 = 18;
pub const MAX_MEMORIES: usize = (1 << ORDINAL_BITS) - 1;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
pub struct Unaligned<T>(pub T);

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
pub struct Head {
    pub version: u32,
    pub memories: u32,
    pub vectors: u32,
    pub dimensions: u32,
    /// The sum of the memories' lengths in words.
    pub words: u64,
    /// When its first and its last memory were written.
    pub oldest: i64,
    pub newest: i64,
    pub clusters: u32,
    /// Of the mean, and of each block's key and bytes.
    pub checksum: u32,
    /// A few vectors are compared exactly, and need no codes.
    pub coded: u8,
    pub inline: u8,
}

impl Head {
    pub fn padded(&self) -> usize {
        padded(self.dimensions as usize)
    }

    pub fn coded_vectors(&self) -> usize {
        if self.coded == 0 { 0 } else { self.vectors as usize }
    }

    pub fn per_block(&self) -> usize {
        let codes = if self.coded == 0 { 0 } else { group_bytes(self.padded()) };
        GROUP * (BLOCK_BYTES / (codes + GROUP * size_of::<Entry>())).max(1)
    }
}

/// Where the store last kept something. It may be stale, and is all zeros if unknown.
pub type Hint = [u8; 6];

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
pub struct Entry {
    pub id: Id,
    pub row: Hint,
    pub embedding: Hint,
}

impl From<Id> for Entry {
    fn from(id: Id) -> Self {
        Self { id, ..Self::zeroed() }
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
pub struct Inline {
    pub key: i64,
    pub bytes: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
pub struct Centroid {
    pub start: u32,
    pub end: u32,
    pub scale: f32,
}

/// A memory's ordinal (18 bits), how often it has the term (6), and its length (8).
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
pub struct Posting(u32);

impl Posting {
    pub fn new(ordinal: usize, count: usize, words: usize) -> Self {
        // Exact up to 127 words, then 12 steps for each doubling.
        let length =
            if words < 128 { words as u32 } else { 128 + ((words as f32 / 128.0).log2() * 12.0) as u32 };
        Self((count.min(63) as u32) << ORDINAL_BITS | length.min(255) << 24).at(ordinal)
    }

    pub fn at(self, ordinal: usize) -> Self {
        Self(self.0 & !(MAX_MEMORIES as u32) | ordinal as u32)
    }

    #[inline]
    pub fn ordinal(self) -> usize {
        self.0 as usize & MAX_MEMORIES
    }

    #[inline]
    pub fn count(self) -> f32 {
        f32::from((self.0 >> ORDINAL_BITS) as u8 & 63)
    }

    #[inline]
    pub fn words(self) -> f32 {
        let length = f32::from((self.0 >> 24) as u8);
        if length < 128.0 { length } else { 128.0 * ((length - 127.5) / 12.0).exp2() }
    }
}

/// Takes `count` values off the front. `T` has an alignment of 1.
pub fn take<'a, T: Pod>(bytes: &mut &'a [u8], count: usize) -> Result<&'a [T]> {
    let (taken, rest) =
        bytes.split_at_checked(count * size_of::<T>()).ok_or(Corrupt("a block is cut short"))?;
    *bytes = rest;
    Ok(bytemuck::cast_slice(taken))
}

pub fn take_one<T: Pod>(bytes: &mut &[u8]) -> Result<T> {
    take(bytes, 1).map(|one| one[0])
}
