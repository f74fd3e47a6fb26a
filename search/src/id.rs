//! Ids are version 7 UUIDs with microseconds: they sort by time, and count nothing.

use bytemuck::{Pod, Zeroable};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Pod, Zeroable)]
#[repr(transparent)]
pub struct Id(pub [u8; 16]);

impl Id {
    /// The last microsecond since 1970 that an id can name.
    pub const MAX_MICROS: i64 = (1 << 48) * 1000 - 1;

    pub fn new(micros: i64, random: u64) -> Self {
        let micros = micros.clamp(0, Self::MAX_MICROS) as u64;
        let high = (micros / 1000) << 16 | 0x7000 | (micros % 1000) << 2;
        Self((u128::from(high) << 64 | u128::from(random >> 2 | 1 << 63)).to_be_bytes())
    }

    pub fn micros(self) -> i64 {
        let high = (u128::from_be_bytes(self.0) >> 64) as i64;
        (high >> 16 & ((1 << 48) - 1)) * 1000 + (high >> 2 & 0x3ff)
    }
}

impl std::fmt::Display for Id {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let hex = format!("{:032x}", u128::from_be_bytes(self.0));
        write!(out, "{}-{}-{}-{}-{}", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_keep_their_time_and_sort_by_it() {
        for micros in [0, 999, 1000, 1_798_866_000_123_456, Id::MAX_MICROS - 1] {
            assert_eq!(Id::new(micros, u64::MAX).micros(), micros);
            assert!(Id::new(micros, u64::MAX) < Id::new(micros + 1, 0));
        }
        assert_eq!(Id::new(1001, 0).to_string(), "00000000-0001-7004-8000-000000000000");
    }
}
