//! Term blocks. A long list of postings goes on in the next block.

use super::format::{BLOCK_BYTES, Posting, Unaligned, take, take_one};
use super::{Corrupt, Result};
use crate::term::{Term, Terms};
use bytemuck::{Pod, Zeroable, cast_slice};

const TERM_BYTES: usize = 8 + 2;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
pub struct Occurrence {
    pub term: Term,
    pub posting: Posting,
}

pub fn write(mut occurrences: Vec<Occurrence>, mut emit: impl FnMut(i64, Vec<u8>)) {
    occurrences.sort_unstable_by_key(|one| (one.term, one.posting.ordinal()));
    let mut rest = occurrences.as_slice();
    while !rest.is_empty() {
        let (mut terms, mut ends, mut postings) = (Vec::<Term>::new(), Vec::<u16>::new(), Vec::new());
        for &Occurrence { term, posting } in rest {
            if 4 + (terms.len() + 1) * TERM_BYTES + (postings.len() + 1) * size_of::<Posting>() > BLOCK_BYTES
            {
                break;
            }
            postings.push(posting);
            if terms.last() == Some(&term) {
                ends.pop();
            } else {
                terms.push(term);
            }
            ends.push(postings.len() as u16);
        }
        rest = &rest[postings.len()..];
        let count = (terms.len() as u32).to_le_bytes();
        emit(
            terms[terms.len() - 1],
            [&count, cast_slice(&terms), cast_slice(&ends), cast_slice(&postings)].concat(),
        );
    }
}

/// Shows the block's postings for each term in a range.
pub fn read(
    mut block: &[u8],
    range: &Terms,
    mut visit: impl FnMut(Term, &[Posting]) -> Result<()>,
) -> Result<()> {
    let count = take_one::<Unaligned<u32>>(&mut block)?.0 as usize;
    let terms = take::<Unaligned<Term>>(&mut block, count)?;
    let ends = take::<Unaligned<u16>>(&mut block, count)?;
    let start_of = |term: usize| term.checked_sub(1).map_or(0, |before| usize::from(ends[before].0));
    let postings = take::<Posting>(&mut block, start_of(count))?;
    let first = terms.partition_point(|term| { term.0 } < *range.start());
    (first..count).take_while(|at| { terms[*at].0 } <= *range.end()).try_for_each(|at| {
        visit(terms[at].0, postings.get(start_of(at)..start_of(at + 1)).ok_or(Corrupt("postings overlap"))?)
    })
}
