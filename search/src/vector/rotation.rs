//! A fixed pseudo-random rotation, which spreads any vector evenly over its dimensions, so that the error of
//! its signs is bounded whatever the model. It is a stored format.

use std::cell::RefCell;
use std::f32::consts::FRAC_1_SQRT_2;
use std::rc::Rc;
use xxhash_rust::xxh3::xxh3_64_with_seed;

const ROUNDS: usize = 4;

/// The dimensions after rotating: whole 32-bit words, and enough for the error bound to hold.
pub fn padded(dimensions: usize) -> usize {
    dimensions.next_multiple_of(32).max(128)
}

pub struct Rotation {
    signs: Vec<f32>,
}

impl Rotation {
    pub fn of(dimensions: usize) -> Rc<Self> {
        thread_local!(static LAST: RefCell<Option<Rc<Rotation>>> = const { RefCell::new(None) });
        let count = ROUNDS * padded(dimensions);
        LAST.with_borrow_mut(|last| {
            last.take_if(|last| last.signs.len() != count);
            let sign = |at: u32| if xxh3_64_with_seed(&at.to_le_bytes(), 1) & 1 == 1 { 1.0 } else { -1.0 };
            last.get_or_insert_with(|| Rc::new(Self { signs: (0..count as u32).map(sign).collect() })).clone()
        })
    }

    pub fn apply(&self, vector: &[f32]) -> Vec<f32> {
        let mut rotated = vec![0.0; self.signs.len() / ROUNDS];
        self.apply_into(vector, &mut rotated);
        rotated
    }

    /// `zeros` has the padded length.
    pub fn apply_into(&self, vector: &[f32], zeros: &mut [f32]) {
        zeros.iter_mut().zip(vector).for_each(|(to, from)| *to = *from);
        rotate(zeros, &self.signs);
    }
}

vectorised! {
    /// A Hadamard transform needs a power of two, so rounds take the head and the tail in turn, and mix the halves.
    fn rotate(vector: &mut [f32], signs: &[f32]) {
        let len = vector.len();
        let span = 1 << len.ilog2();
        let (scale, mut spare) = ((span as f32).sqrt().recip(), vec![0.0; span]);
        for (round, signs) in signs.chunks_exact(len).enumerate() {
            vector.iter_mut().zip(signs).for_each(|(value, sign)| *value *= sign);
            let part = &mut vector[round % 2 * (len - span)..][..span];
            for _ in 0..span.ilog2() / 2 {
                hadamard_step(part, &mut spare);
                hadamard_step(&spare, part);
            }
            if span.ilog2() % 2 == 1 {
                hadamard_step(part, &mut spare);
                part.copy_from_slice(&spare);
            }
            part.iter_mut().for_each(|value| *value *= scale);
            if span < len {
                let (low, high) = vector.split_at_mut(len / 2);
                for (low, high) in low.iter_mut().zip(high) {
                    (*low, *high) = ((*low + *high) * FRAC_1_SQRT_2, (*low - *high) * FRAC_1_SQRT_2);
                }
            }
        }
    }
}

/// The neighbours' sums, then their differences. One step for each bit of the length makes the transform. All steps
/// are alike (Pease's form), which is what lets the compiler vectorise them.
#[inline(always)]
fn hadamard_step(from: &[f32], to: &mut [f32]) {
    let (sums, differences) = to.split_at_mut(from.len() / 2);
    for (([a, b], sum), difference) in from.as_chunks::<2>().0.iter().zip(sums).zip(differences) {
        (*sum, *difference) = (a + b, a - b);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::vector::dot;

    #[test]
    fn it_is_the_one_that_stored_codes_were_made_with() {
        let hash = |dimensions: usize| {
            let vector: Vec<f32> = (0..dimensions).map(|at| (at % 7) as f32 - 2.5).collect();
            xxh3_64_with_seed(bytemuck::cast_slice(&Rotation::of(dimensions).apply(&vector)), 0)
        };
        assert_eq!([3, 384, 512].map(hash), [0x8ccc015399211a25, 0xe2ede277a24948f5, 0xf3f0a5edd4df74e5]);
    }

    #[test]
    fn it_keeps_angles_and_spreads_an_axis() {
        for dimensions in [3, 128, 384, 992, 4096] {
            let rotation = Rotation::of(dimensions);
            let axis = |at| rotation.apply(&(0..dimensions).map(|i| f32::from(i == at)).collect::<Vec<_>>());
            let (first, last) = (axis(0), axis(dimensions - 1));
            assert!((dot(&first, &first) - 1.0).abs() < 1e-5 && dot(&first, &last).abs() < 1e-5);
            let evenness = last.iter().map(|value| value.abs()).sum::<f32>() / (last.len() as f32).sqrt();
            assert!(evenness > 0.7, "{dimensions}: {evenness}");
        }
    }
}
