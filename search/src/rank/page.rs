//! The candidates of one pass over the audience: all that could be among the best few.

use super::Place;
use crate::segment::Entry;
use crate::term::{number_of, rank_of};
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// A score and a place, which settles ties in favour of the newer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key(u64);

impl Key {
    pub const LOWEST: Self = Self(0);

    #[inline]
    pub fn new(score: f32, place: Place) -> Self {
        Self(u64::from(rank_of(score)) << 32 | u64::from(place.0))
    }

    pub fn place(self) -> Place {
        Place(self.0 as u32)
    }

    #[inline]
    pub fn score(self) -> f32 {
        if self == Self::LOWEST { f32::MIN } else { number_of((self.0 >> 32) as u32) }
    }
}

#[derive(Clone, Copy)]
pub struct Candidate {
    /// Its score is at most this.
    pub bound: Key,
    pub estimate: f32,
    pub round: u8,
    /// `None` where the pass did not have the entry at hand.
    pub entry: Option<Entry>,
}

pub struct Page {
    pub depth: usize,
    /// Marks the candidates that come next.
    pub round: u8,
    pub candidates: Vec<Candidate>,
    /// Whatever was passed over has a bound below this.
    pub floor: Key,
    /// The `depth` best lower bounds.
    assured: BinaryHeap<Reverse<Key>>,
    capacity: usize,
}

impl Page {
    pub fn new(depth: usize) -> Self {
        let (candidates, assured) = (Vec::with_capacity(256), BinaryHeap::with_capacity(depth));
        Self {
            depth,
            round: 0,
            candidates,
            floor: Key::LOWEST,
            assured,
            capacity: (8 * depth).clamp(4096, 16_384),
        }
    }

    #[inline]
    pub fn offer(&mut self, place: Place, estimate: f32, error: f32, entry: Option<&Entry>) {
        let bound = Key::new(estimate + error, place);
        if bound < self.floor {
            return;
        }
        self.candidates.push(Candidate { bound, estimate, round: self.round, entry: entry.copied() });
        let least = Key::new(estimate - error, place);
        if least > self.floor {
            if self.assured.len() < self.depth {
                self.assured.push(Reverse(least));
            } else if let Some(mut last) = self.assured.peek_mut() {
                *last = Reverse(least);
            }
            if let (true, Some(Reverse(last))) = (self.assured.len() == self.depth, self.assured.peek()) {
                self.floor = self.floor.max(*last);
            }
        }
        if self.candidates.len() >= 2 * self.capacity {
            self.prune();
        }
    }

    pub fn prune(&mut self) {
        self.candidates.retain(|candidate| candidate.bound >= self.floor);
        if self.candidates.len() > self.capacity {
            self.floor =
                self.candidates.select_nth_unstable_by_key(self.capacity - 1, |c| Reverse(c.bound)).1.bound;
            self.candidates.truncate(self.capacity);
        }
    }
}
