//! Reading a segment, whether its blocks lie in its header or in the store.

use super::format::*;
use super::{Corrupt, Result, Store, Visitor, postings};
use crate::term::{Term, Terms};
use crate::vector::MAX_DIMENSIONS;
use crate::vector::code::group_bytes;
use crate::vector::kernel::GROUP;
use crate::{Bits, Id};
use std::ops::Range;

pub struct Segment {
    id: i64,
    pub(crate) head: Head,
    /// Empty unless the segment has codes.
    pub(crate) mean: Vec<f32>,
    inline: Vec<u8>,
    pub removals: Option<Bits>,
    /// It holds the memories that all subjects share.
    pub shared: bool,
}

pub(crate) struct EntryBlock<'a> {
    /// The ordinal of its first entry.
    pub first: usize,
    pub groups: &'a [u8],
    pub entries: &'a [Entry],
}

impl Segment {
    pub fn open(id: i64, mut header: &[u8], removals: Option<&[u8]>) -> Result<Self> {
        let head: Head = take_one(&mut header)?;
        if head.version != VERSION {
            return Err(Corrupt("a segment has an unknown format version"));
        }
        let memories = head.memories as usize;
        if memories > MAX_MEMORIES
            || head.vectors > head.memories
            || head.dimensions as usize > MAX_DIMENSIONS
        {
            return Err(Corrupt("a segment has impossible sizes"));
        }
        let mean =
            take::<Unaligned<f32>>(&mut header, if head.coded == 0 { 0 } else { head.dimensions as usize })?;
        let removals = removals.map(|bytes| Bits::from_bytes(memories, bytes));
        Ok(Self {
            id,
            head,
            mean: mean.iter().map(|v| v.0).collect(),
            inline: header.to_vec(),
            removals,
            shared: false,
        })
    }

    pub fn memories(&self) -> usize {
        self.head.memories as usize
    }

    pub fn is_removed(&self, ordinal: usize) -> bool {
        self.removals.as_ref().is_some_and(|removals| removals.contains(ordinal))
    }

    pub fn may_hold(&self, id: Id) -> bool {
        (self.head.oldest..=self.head.newest).contains(&id.micros())
    }

    pub fn has_vector(&self, ordinal: usize) -> bool {
        ordinal < self.head.vectors as usize
    }

    /// Reads every block, and compares the lot with the checksum in the header.
    pub fn verify(&self, store: &mut dyn Store) -> Result<()> {
        let mut checksum = crc32fast::Hasher::new();
        checksum.update(bytemuck::cast_slice(&self.mean));
        self.blocks(store, i64::MIN, &mut |key, block| {
            checksum.update(&key.to_le_bytes());
            checksum.update(block);
            Ok(true)
        })?;
        if checksum.finalize() == self.head.checksum {
            Ok(())
        } else {
            Err(Corrupt("a segment's checksum is wrong"))
        }
    }

    fn blocks(&self, store: &mut dyn Store, from: i64, visit: Visitor) -> Result<()> {
        if self.head.inline == 0 {
            return store.blocks(self.id, from, visit);
        }
        let mut rest = self.inline.as_slice();
        while !rest.is_empty() {
            let Inline { key, bytes } = take_one(&mut rest)?;
            let block = take(&mut rest, bytes as usize)?;
            if key >= from && !visit(key, block)? {
                break;
            }
        }
        Ok(())
    }

    /// Shows the entry blocks with these numbers, each with its place among them.
    pub(crate) fn entry_blocks(
        &self,
        store: &mut dyn Store,
        numbers: impl Iterator<Item = usize>,
        mut visit: impl FnMut(usize, EntryBlock),
    ) -> Result<()> {
        let keys: Vec<i64> = numbers.map(|number| FIRST_ENTRY_BLOCK + number as i64).collect();
        let (per_block, mut shown) = (self.head.per_block(), 0);
        let mut show = |key, mut bytes: &[u8]| {
            if keys.get(shown) == Some(&key) {
                let first = (key - FIRST_ENTRY_BLOCK) as usize * per_block;
                let coded = self.head.coded_vectors().saturating_sub(first).min(per_block);
                let groups = take(&mut bytes, coded.div_ceil(GROUP) * group_bytes(self.head.padded()))?;
                let entries = take(&mut bytes, per_block.min(self.memories() - first))?;
                visit(shown, EntryBlock { first, groups, entries });
                shown += 1;
            }
            Ok(false)
        };
        match self.head.inline {
            0 => store.blocks_at(self.id, &keys, &mut show)?,
            _ => keys.iter().try_for_each(|key| self.blocks(store, *key, &mut show))?,
        }
        if shown == keys.len() { Ok(()) } else { Err(Corrupt("an entry block is missing")) }
    }

    /// Shows these entries with their ordinals, removed ones too.
    pub fn entries(
        &self,
        store: &mut dyn Store,
        ordinals: Range<usize>,
        mut visit: impl FnMut(usize, &Entry),
    ) -> Result<()> {
        if ordinals.end > self.memories() {
            return Err(Corrupt("an ordinal is out of range"));
        }
        let per_block = self.head.per_block();
        self.entry_blocks(store, ordinals.start / per_block..ordinals.end.div_ceil(per_block), |_, block| {
            let wanted = ordinals.start.max(block.first)..ordinals.end.min(block.first + block.entries.len());
            wanted.for_each(|ordinal| visit(ordinal, &block.entries[ordinal - block.first]));
        })
    }

    /// Shows the entries with these ordinals, which are in range and sorted, each with its place among them.
    pub(crate) fn entries_at(
        &self,
        store: &mut dyn Store,
        ordinals: &[usize],
        mut visit: impl FnMut(usize, &Entry),
    ) -> Result<()> {
        let (per_block, mut wanted) = (self.head.per_block(), ordinals.iter().enumerate().peekable());
        let numbers = ordinals.chunk_by(|a, b| a / per_block == b / per_block).map(|run| run[0] / per_block);
        self.entry_blocks(store, numbers, |_, block| {
            while let Some((at, ordinal)) =
                wanted.next_if(|(_, ordinal)| **ordinal < block.first + block.entries.len())
            {
                visit(at, &block.entries[ordinal - block.first]);
            }
        })
    }

    /// Shows the postings of a range of terms, in runs of one term each. Their ordinals are in range.
    pub fn postings(
        &self,
        store: &mut dyn Store,
        terms: &Terms,
        mut visit: impl FnMut(Term, &[Posting]),
    ) -> Result<()> {
        self.blocks(store, *terms.start(), &mut |last_term, block| {
            postings::read(block, terms, |term, postings| {
                if postings.iter().map(|posting| posting.ordinal()).max() >= Some(self.memories()) {
                    return Err(Corrupt("a posting is out of range"));
                }
                visit(term, postings);
                Ok(())
            })?;
            Ok(last_term <= *terms.end())
        })
    }

    /// Shows each cluster, and its centroid less the segment's mean.
    pub(crate) fn centroids(
        &self,
        store: &mut dyn Store,
        mut visit: impl FnMut(Centroid, &[i8]),
    ) -> Result<()> {
        let mut reached = 0;
        self.blocks(store, FIRST_CENTROID_BLOCK, &mut |key, mut block| {
            while key < 0 && !block.is_empty() {
                let centroid: Centroid = take_one(&mut block)?;
                if centroid.start != reached || !(reached..=self.head.vectors).contains(&{ centroid.end }) {
                    return Err(Corrupt("a cluster is out of range"));
                }
                reached = centroid.end;
                visit(centroid, take(&mut block, self.head.padded())?);
            }
            Ok(key < 0 && reached < self.head.vectors)
        })?;
        if reached == self.head.vectors { Ok(()) } else { Err(Corrupt("a centroid block is missing")) }
    }
}
