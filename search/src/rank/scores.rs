//! The keyword scores of one segment's memories.

use crate::bits::ones;
use crate::vector::kernel::GROUP;
use crate::vector::vectorised;

/// Empty if no memory has a word of the query.
#[derive(Default)]
pub struct Scores {
    /// One for each memory, in whole groups; or, if packed, only those above 0.
    values: Vec<f32>,
    /// Empty unless packed. For each group, its lanes that have a value, and where the first of them is.
    packed: Vec<(u16, u32)>,
}

impl Scores {
    pub fn whole(values: Vec<f32>) -> Self {
        Self { values, packed: Vec::new() }
    }

    /// Slower to read, but it takes room only for the memories that match. Leaves `all` as zeros.
    pub fn packed(all: &mut [f32]) -> Self {
        let mut values = Vec::new();
        let pack = |group: &mut [f32; GROUP]| {
            let (lanes, first) = (reaching(group, f32::MIN_POSITIVE), values.len() as u32);
            values.extend(ones(lanes).map(|lane| std::mem::take(&mut group[lane])));
            (lanes, first)
        };
        let packed = all.as_chunks_mut().0.iter_mut().map(pack).collect();
        values.shrink_to_fit();
        Self { values, packed }
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    #[inline(always)]
    pub fn group(&self, number: usize) -> [f32; GROUP] {
        let mut group = [0.0; GROUP];
        if let Some(&(lanes, first)) = self.packed.get(number) {
            ones(lanes).zip(&self.values[first as usize..]).for_each(|(lane, value)| group[lane] = *value);
        } else if let Some(whole) = self.values.as_chunks().0.get(number) {
            group = *whole;
        }
        group
    }

    pub fn of(&self, ordinal: usize) -> f32 {
        self.group(ordinal / GROUP)[ordinal % GROUP]
    }
}

/// The lanes whose value is at least the floor.
#[inline(always)]
pub fn reaching(values: &[f32; GROUP], floor: f32) -> u16 {
    (0..GROUP).fold(0, |mask, lane| mask | u16::from(values[lane] >= floor) << lane)
}

vectorised! {
    /// Of scores that are not negative.
    pub fn largest(scores: &[f32]) -> f32 {
        f32::from_bits(scores.iter().fold(0, |largest, score| score.to_bits().max(largest)))
    }
}
