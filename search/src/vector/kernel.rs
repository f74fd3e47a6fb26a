//! The inner loop of the scan: sums of table lookups, one for each four bits of 16 codes at a time.
//!
//! A group holds byte 0 of each of its 16 codes, then byte 1, and so on. `low` and `high` have the same shape:
//! 16 entries for each byte, for its two halves. Entries are at most 127, so two of them fit in a byte.
#![allow(unsafe_code)]

pub const GROUP: usize = 16;

pub struct Tables {
    pub low: Vec<u8>,
    pub high: Vec<u8>,
}

/// A code has 4 to 512 bytes, a multiple of 4; the wide kernels rely on that not to overflow.
#[derive(Clone, Copy)]
pub struct Kernel(unsafe fn(&[u8], &Tables) -> [u32; GROUP]);

impl Kernel {
    /// Those that this CPU can run, fastest first.
    fn available() -> impl Iterator<Item = Self> {
        #[cfg(target_arch = "x86_64")]
        let wide = [
            is_x86_feature_detected!("avx512bw").then_some(Self(x86::avx512)),
            is_x86_feature_detected!("avx2").then_some(Self(x86::avx2)),
        ];
        #[cfg(target_arch = "aarch64")]
        let wide = [std::arch::is_aarch64_feature_detected!("neon").then_some(Self(neon))];
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        let wide: [Option<Self>; 0] = [];
        wide.into_iter().flatten().chain([Self(portable)])
    }

    pub fn best() -> Self {
        Self::available().next().expect("the portable kernel")
    }

    #[inline]
    pub fn sums(self, group: &[u8], tables: &Tables) -> [u32; GROUP] {
        // SAFETY: a kernel comes only from `available`, which has checked its instructions.
        unsafe { self.0(group, tables) }
    }
}

#[inline(always)]
fn rows<'a, const N: usize>(group: &'a [u8], tables: &'a Tables) -> impl Iterator<Item = [[u8; N]; 3]> {
    let chunks = |bytes: &'a [u8]| bytes.as_chunks::<N>().0.iter();
    chunks(group).zip(chunks(&tables.low)).zip(chunks(&tables.high)).map(|((a, b), c)| [*a, *b, *c])
}

fn portable(group: &[u8], tables: &Tables) -> [u32; GROUP] {
    let mut sums = [0; GROUP];
    for [codes, low, high] in rows::<GROUP>(group, tables) {
        for (sum, code) in sums.iter_mut().zip(codes) {
            *sum += u32::from(low[usize::from(code & 15)] + high[usize::from(code >> 4)]);
        }
    }
    sums
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use super::{GROUP, Tables, rows};
    use bytemuck::cast;
    use std::arch::x86_64::*;

    #[target_feature(enable = "avx512bw")]
    pub fn avx512(group: &[u8], tables: &Tables) -> [u32; GROUP] {
        let nibble = _mm512_set1_epi8(15);
        let (mut both, mut odd) = (_mm512_setzero_si512(), _mm512_setzero_si512());
        for row in rows::<64>(group, tables) {
            // SAFETY: any 64 bytes are a vector.
            let [codes, low, high] = unsafe { std::mem::transmute::<[[u8; 64]; 3], [__m512i; 3]>(row) };
            let found = _mm512_add_epi8(
                _mm512_shuffle_epi8(low, _mm512_and_si512(codes, nibble)),
                _mm512_shuffle_epi8(high, _mm512_and_si512(_mm512_srli_epi16(codes, 4), nibble)),
            );
            both = _mm512_add_epi16(both, found);
            odd = _mm512_add_epi16(odd, _mm512_srli_epi16(found, 8));
        }
        let halves =
            |sums| _mm256_add_epi16(_mm512_castsi512_si256(sums), _mm512_extracti64x4_epi64(sums, 1));
        widen(halves(both), halves(odd))
    }

    #[target_feature(enable = "avx2")]
    pub fn avx2(group: &[u8], tables: &Tables) -> [u32; GROUP] {
        let nibble = _mm256_set1_epi8(15);
        let (mut both, mut odd) = (_mm256_setzero_si256(), _mm256_setzero_si256());
        for row in rows::<32>(group, tables) {
            let [codes, low, high]: [__m256i; 3] = cast(row);
            let found = _mm256_add_epi8(
                _mm256_shuffle_epi8(low, _mm256_and_si256(codes, nibble)),
                _mm256_shuffle_epi8(high, _mm256_and_si256(_mm256_srli_epi16(codes, 4), nibble)),
            );
            both = _mm256_add_epi16(both, found);
            odd = _mm256_add_epi16(odd, _mm256_srli_epi16(found, 8));
        }
        widen(both, odd)
    }

    /// Each 16-bit lane of `both` holds an even code's sum plus 256 times its odd neighbour's.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn widen(both: __m256i, odd: __m256i) -> [u32; GROUP] {
        let even = _mm256_sub_epi16(both, _mm256_slli_epi16(odd, 8));
        let total = |sums| {
            let [low, high]: [__m128i; 2] = cast(sums);
            _mm256_add_epi32(_mm256_cvtepu16_epi32(low), _mm256_cvtepu16_epi32(high))
        };
        cast([total(_mm256_unpacklo_epi16(even, odd)), total(_mm256_unpackhi_epi16(even, odd))])
    }
}

#[cfg(target_arch = "aarch64")]
#[target_feature(enable = "neon")]
fn neon(group: &[u8], tables: &Tables) -> [u32; GROUP] {
    use bytemuck::cast;
    use std::arch::aarch64::*;

    let mut sums = [vdupq_n_u32(0); 4];
    for row in rows::<64>(group, tables) {
        let [codes, low, high]: [[uint8x16_t; 4]; 3] = cast(row);
        let (mut first, mut second) = (vdupq_n_u16(0), vdupq_n_u16(0));
        for at in 0..4 {
            let found = vaddq_u8(
                vqtbl1q_u8(low[at], vandq_u8(codes[at], vdupq_n_u8(15))),
                vqtbl1q_u8(high[at], vshrq_n_u8::<4>(codes[at])),
            );
            (first, second) = (vaddw_u8(first, vget_low_u8(found)), vaddw_high_u8(second, found));
        }
        sums = [
            vaddw_u16(sums[0], vget_low_u16(first)),
            vaddw_high_u16(sums[1], first),
            vaddw_u16(sums[2], vget_low_u16(second)),
            vaddw_high_u16(sums[3], second),
        ];
    }
    cast(sums)
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::prelude::*;

    #[test]
    fn every_kernel_equals_the_portable_one() {
        let mut random = StdRng::seed_from_u64(1);
        for code_bytes in (4..=512).step_by(4) {
            // The second range is the worst case for overflow.
            for entries in [0..=127u8, 127..=127] {
                let mut bytes = |range: std::ops::RangeInclusive<u8>| -> Vec<u8> {
                    (0..code_bytes * GROUP).map(|_| random.random_range(range.clone())).collect()
                };
                let (group, tables) =
                    (bytes(0..=255), Tables { low: bytes(entries.clone()), high: bytes(entries) });
                for kernel in Kernel::available() {
                    assert_eq!(kernel.sums(&group, &tables), portable(&group, &tables), "{code_bytes} bytes");
                }
            }
        }
    }
}
