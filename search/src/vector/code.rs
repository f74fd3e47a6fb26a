//! One-bit codes with an error bound, after RaBitQ (Gao and Long, arXiv 2405.12497).
//!
//! For unit vectors, a centre c, r = x - c and y = q - c: `q·x = q·c + (1 - |c|² - |r|²) / 2 + y·r`. Only the
//! last term is estimated, from the signs of r, so the error shrinks with the cone that a model's vectors lie in.

use super::kernel::{GROUP, Kernel, Tables};
use super::{add_scaled, dot};

/// Covers rounding, where the estimate itself has no error.
const ROUNDING: f32 = 1e-5;
/// Reading long codes is most of a scan. From twice this many dimensions, so many are tried first.
const GLANCE: usize = 512;
/// Few, as they add to those of the whole code.
const GLANCE_DEVIATIONS: f32 = 1.25;

/// A group is 16 codes, then their 16 `|r|²`, then their 16 scales.
pub fn group_bytes(padded: usize) -> usize {
    GROUP * (padded / 8 + 8)
}

/// Appends the code of a rotated r, and its two factors.
pub fn encode(rotated: &[f32], codes: &mut Vec<u8>) {
    let signs = |eight: &[f32; 8]| (0..8).fold(0, |byte, bit| byte | u8::from(eight[bit] > 0.0) << bit);
    codes.extend(rotated.as_chunks().0.iter().map(signs));
    let square = dot(rotated, rotated);
    let scale = square / absolute_sum(rotated).max(f32::MIN_POSITIVE);
    codes.extend(square.to_le_bytes().into_iter().chain(scale.to_le_bytes()));
}

/// Appends up to 16 results of `encode` as one group.
pub fn interleave<'a>(codes: impl Iterator<Item = &'a [u8]>, padded: usize, block: &mut Vec<u8>) {
    let start = block.len();
    block.resize(start + group_bytes(padded), 0);
    let (signs, factors) = block[start..].split_at_mut(GROUP * padded / 8);
    for (lane, code) in codes.enumerate() {
        let (own_signs, own_factors) = code.split_at(padded / 8);
        signs.as_chunks_mut::<GROUP>().0.iter_mut().zip(own_signs).for_each(|(row, byte)| row[lane] = *byte);
        for (row, factor) in factors.chunks_exact_mut(4 * GROUP).zip(own_factors.chunks_exact(4)) {
            row[4 * lane..][..4].copy_from_slice(factor);
        }
    }
}

fn absolute_sum(values: &[f32]) -> f32 {
    let mut sums = [0.0; 16];
    for chunk in values.as_chunks::<16>().0 {
        sums.iter_mut().zip(chunk).for_each(|(sum, value)| *sum += value.abs());
    }
    sums.iter().sum()
}

/// A query, prepared for the codes around one centre.
pub struct Estimator {
    kernel: Kernel,
    tables: Tables,
    step: f32,
    base: f32,
    dimensions: f32,
    error: f32,
    pub whole: Depth,
    pub glance: Option<Depth>,
}

/// How much of each code an estimate reads. After the rotation, the first dimensions are a fair sample of all.
pub struct Depth {
    bytes: usize,
    offset: f32,
    stretch: f32,
    /// What the sampling adds to the error, for a scale of 1.
    error: f32,
}

pub struct Estimates {
    pub cosine: [f32; GROUP],
    pub error: [f32; GROUP],
}

impl Estimator {
    /// The error that it reports is `deviations` standard deviations.
    pub fn new(rotated_query: &[f32], centre: &[f32], deviations: f32) -> Self {
        let mut rest = rotated_query.to_vec();
        add_scaled(&mut rest, centre, -1.0);
        let (tables, step) = tables(&rest);
        let dimensions = rest.len() as f32;
        let depth = |read: usize| {
            let stretch = dimensions / read as f32;
            let error = GLANCE_DEVIATIONS * (dot(&rest, &rest) * (stretch - 1.0)).sqrt();
            Depth { bytes: GROUP * read / 8, offset: absolute_sum(&rest[..read]), stretch, error }
        };
        Self {
            whole: depth(rest.len()),
            glance: (rest.len() >= 2 * GLANCE).then(|| depth(GLANCE)),
            kernel: Kernel::best(),
            tables,
            step: 2.0 * step,
            base: dot(rotated_query, centre) + (1.0 - dot(centre, centre)) / 2.0,
            dimensions,
            error: deviations * (dot(&rest, &rest) / (dimensions - 1.0)).sqrt(),
        }
    }

    #[inline(always)]
    pub fn estimate(&self, group: &[u8], depth: &Depth) -> Estimates {
        let (signs, factors) = group.split_at(self.tables.low.len());
        let sums = self.kernel.sums(&signs[..depth.bytes], &self.tables);
        let [square, scale]: [[f32; GROUP]; 2] = bytemuck::pod_read_unaligned(factors);
        let mut found = Estimates { cosine: [0.0; GROUP], error: [0.0; GROUP] };
        for lane in 0..GROUP {
            let along_signs = (sums[lane] as i32 as f32 * self.step - depth.offset) * depth.stretch;
            found.cosine[lane] = self.base - 0.5 * square[lane] + scale[lane] * along_signs;
            let across = scale[lane] * scale[lane] * self.dimensions - square[lane];
            found.error[lane] = self.error * across.abs().sqrt() + scale[lane] * depth.error + ROUNDING;
        }
        found
    }
}

vectorised! {
    /// For each four dimensions and each pattern of signs, the sum of the values whose sign agrees, in steps.
    fn tables(values: &[f32]) -> (Tables, f32) {
        let fours = values.as_chunks::<4>().0;
        let width = |four: &[f32; 4]| (four[0].abs() + four[1].abs() + four[2].abs() + four[3].abs()).to_bits();
        let step = (f32::from_bits(fours.iter().map(width).max().unwrap_or(0)) / 127.0).max(1e-30);
        let per_step = step.recip();
        let mut halves = [vec![0; 2 * values.len()], vec![0; 2 * values.len()]];
        for (at, four) in fours.iter().enumerate() {
            // Adding 2²³ leaves the rounded sum in the low bits.
            let mut sums = [0.0f32; 16];
            for (bit, value) in four.iter().enumerate() {
                let (set, clear) = (value.max(0.0) * per_step, (-value).max(0.0) * per_step);
                for (pattern, sum) in sums.iter_mut().enumerate() {
                    *sum += if pattern >> bit & 1 == 1 { set } else { clear };
                }
            }
            let table = &mut halves[at % 2].as_chunks_mut::<16>().0[at / 2];
            for pattern in 0..16 {
                table[pattern] = (sums[pattern] + 8_388_608.0).to_bits() as u8;
            }
        }
        let [low, high] = halves;
        (Tables { low, high }, step)
    }
}
