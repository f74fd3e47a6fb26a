//! k-means, which orders a large segment so that a scan can skip most of it.

use super::{add_scaled, dot};

const MEMORIES_PER_CLUSTER: usize = 192;
const SAMPLES_PER_CLUSTER: usize = 32;
/// Bounds the sample to 64 MiB, and with it the time for wide vectors.
const SAMPLE_VALUES: usize = 16 << 20;
const ROUNDS: usize = 4;
pub const BATCH: usize = 256;

pub fn sample_size(vectors: usize, dimensions: usize) -> usize {
    (vectors / MEMORIES_PER_CLUSTER * SAMPLES_PER_CLUSTER).min(SAMPLE_VALUES / dimensions)
}

/// Vectors belong to the direction that they are closest to, which keeps clusters of like size.
pub struct Directions {
    values: Vec<f32>,
    dimensions: usize,
}

impl Directions {
    /// `sample` holds centred vectors. `check_interrupts` is called often, and may cancel by panicking.
    pub fn train(sample: &[f32], dimensions: usize, mut check_interrupts: impl FnMut()) -> Self {
        let seeds = sample.chunks_exact(dimensions).step_by(SAMPLES_PER_CLUSTER);
        let mut directions = Self::from_sums(seeds.flatten().copied().collect(), dimensions);
        for _ in 0..ROUNDS {
            let mut sums = vec![0.0; directions.values.len()];
            for batch in sample.chunks(BATCH * dimensions) {
                check_interrupts();
                directions.assign(batch, &mut sums);
            }
            directions = Self::from_sums(sums, dimensions);
        }
        directions
    }

    fn from_sums(mut values: Vec<f32>, dimensions: usize) -> Self {
        for sum in values.chunks_exact_mut(dimensions) {
            let length = dot(sum, sum).sqrt().max(f32::MIN_POSITIVE);
            sum.iter_mut().for_each(|value| *value /= length);
        }
        Self { values, dimensions }
    }

    pub fn count(&self) -> usize {
        self.values.len() / self.dimensions
    }

    /// The cluster of each vector, which is also added to that cluster's row of `sums`.
    pub fn assign(&self, batch: &[f32], sums: &mut [f32]) -> Vec<u32> {
        let products = self.products(batch);
        let vectors = batch.chunks_exact(self.dimensions).zip(products.chunks_exact(self.count()));
        vectors
            .map(|(vector, row)| {
                let best = row.iter().copied().fold(f32::MIN, f32::max);
                let cluster = row.iter().position(|product| *product == best).unwrap_or(0);
                add_scaled(&mut sums[cluster * self.dimensions..], vector, 1.0);
                cluster as u32
            })
            .collect()
    }

    #[allow(unsafe_code)]
    fn products(&self, batch: &[f32]) -> Vec<f32> {
        let (rows, inner, columns) = (batch.len() / self.dimensions, self.dimensions, self.count());
        let mut products = vec![0.0; rows * columns];
        let (a, b, c) = (batch.as_ptr(), self.values.as_ptr(), products.as_mut_ptr());
        // SAFETY: the three buffers hold rows × inner, columns × inner and rows × columns values, row by row.
        unsafe {
            let (stride, out_stride) = (inner as isize, columns as isize);
            matrixmultiply::sgemm(
                rows, inner, columns, 1.0, a, stride, 1, b, 1, stride, 0.0, c, out_stride, 1,
            );
        }
        products
    }
}
