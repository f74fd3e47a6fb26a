//! Embeddings: checked, scaled to length 1, and compressed to one bit a dimension.

/// Compiles a loop once for each instruction set, and picks one at run time. All give the same result.
/// Such code uses plain loops, because `array::map` and `array::from_fn` are not inlined into it.
macro_rules! vectorised {
    ($function:item) => {
        #[allow(unsafe_code)]
        #[multiversion::multiversion(targets("x86_64+avx512f+avx512bw+avx512vl+avx512dq", "x86_64+avx2"))]
        $function
    };
}
pub(crate) use vectorised;

pub(crate) mod cluster;
pub(crate) mod code;
pub(crate) mod kernel;
pub(crate) mod rotation;

pub const MAX_DIMENSIONS: usize = 4096;

#[derive(Debug, PartialEq)]
pub enum Invalid {
    NotFinite { position: usize, value: f64 },
    Zero,
}

/// The direction of `values`. A vector that came from here is returned as it is.
pub fn unit(values: &[f64]) -> Result<Vec<f32>, Invalid> {
    // Magnitudes sort as their bits do, with infinity and NaN last.
    let largest = f64::from_bits(values.iter().fold(0, |largest, value| value.abs().to_bits().max(largest)));
    if !largest.is_finite() {
        let position = values.iter().take_while(|value| value.is_finite()).count();
        return Err(Invalid::NotFinite { position, value: values[position] });
    }
    if largest == 0.0 {
        return Err(Invalid::Zero);
    }
    // Scaling by the largest first keeps the squares of 1e300 and of 1e-300 in range.
    let scale = largest.clamp(1e-300, 1e300).recip();
    let mut sums = [0.0; 8];
    values.iter().zip((0..8).cycle()).for_each(|(value, lane)| sums[lane] += (value * scale).powi(2));
    let length = sums.iter().sum::<f64>().sqrt();
    let (first, second) =
        if (length / scale - 1.0).abs() < 2e-7 { (1.0, 1.0) } else { (scale, length.recip()) };
    Ok(values.iter().map(|value| (value * first * second) as f32).collect())
}

/// Of two unit vectors.
pub fn cosine(a: &[f32], b: &[f32]) -> f32 {
    dot(a, b).clamp(-1.0, 1.0)
}

vectorised! {
    pub(crate) fn dot(a: &[f32], b: &[f32]) -> f32 {
        dot_with(a, b, |b| b)
    }
}

#[inline(always)]
fn dot_with<T: Copy>(a: &[f32], b: &[T], widen: impl Fn(T) -> f32) -> f32 {
    let ((a_chunks, a_rest), (b_chunks, b_rest)) = (a.as_chunks::<32>(), b.as_chunks::<32>());
    let mut sums = [0.0f32; 32];
    for (a, b) in a_chunks.iter().zip(b_chunks) {
        for lane in 0..32 {
            sums[lane] += a[lane] * widen(b[lane]);
        }
    }
    // Seeing the sum that follows, the compiler would give the loop above only two lanes.
    let mut sums = std::hint::black_box(sums);
    for width in [16, 8, 4, 2, 1] {
        for lane in 0..width {
            sums[lane] += sums[lane + width];
        }
    }
    sums[0] + a_rest.iter().zip(b_rest).map(|(a, b)| a * widen(*b)).sum::<f32>()
}

vectorised! {
    pub(crate) fn dot_bytes(a: &[f32], b: &[i8]) -> f32 {
        dot_with(a, b, f32::from)
    }
}

vectorised! {
    pub(crate) fn add_scaled(sum: &mut [f32], vector: &[f32], factor: f32) {
        sum.iter_mut().zip(vector).for_each(|(sum, value)| *sum += factor * value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_scale_gives_the_same_direction() {
        for scale in [1e-320, 1e-300, 1.0, 1e300] {
            assert_eq!(unit(&[3.0 * scale, -4.0 * scale]), Ok(vec![0.6, -0.8]));
        }
        assert_eq!(unit(&[0.0, -0.0]), Err(Invalid::Zero));
        assert_eq!(
            unit(&[1.0, f64::INFINITY]),
            Err(Invalid::NotFinite { position: 1, value: f64::INFINITY })
        );
    }

    #[test]
    fn a_stored_vector_is_stored_again_unchanged() {
        let stored = unit(&(1..400).map(|i| f64::from(i).sin()).collect::<Vec<_>>()).unwrap();
        assert_eq!(unit(&stored.iter().map(|v| f64::from(*v)).collect::<Vec<_>>()).unwrap(), stored);
        assert!((dot(&stored, &stored) - 1.0).abs() < 1e-6);
    }
}
