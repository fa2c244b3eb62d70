//! The extended Hamming codes (72, 64) and (39, 32).
//!
//! A code word's positions count from 1. Check bit `i` stands at position `2^i`, and the data bits fill the other
//! positions in rising order. The last check bit makes the parity of the whole word even.

/// Each data bit's position in the code word.
const POSITIONS: [u8; 64] = {
    let (mut positions, mut bit, mut position) = ([0; 64], 0, 3_u8);
    while bit < 64 {
        if !position.is_power_of_two() {
            positions[bit] = position;
            bit += 1;
        }
        position += 1;
    }
    positions
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Secded {
    /// The number of data bits in a code word: 32 or 64.
    pub data_bits: u8,
}

impl Secded {
    pub fn check_bits(self) -> u8 {
        self.data_bits.ilog2() as u8 + 2
    }

    pub fn encode(self, data: u64) -> u64 {
        let set = (0..64).filter(|bit| data >> bit & 1 == 1);
        let hamming = set.fold(0, |sum, bit| sum ^ u64::from(POSITIONS[bit]));
        hamming | u64::from((data.count_ones() + hamming.count_ones()) % 2) << (self.check_bits() - 1)
    }

    /// Returns the decoded data, and whether the decoder raises its alarm. Data that cannot be corrected stays as it
    /// was read.
    pub fn decode(self, data: u64, check: u64) -> (u64, bool) {
        let syndrome = (self.encode(data) ^ check) as u8 & ((1 << (self.check_bits() - 1)) - 1);
        if (data.count_ones() + check.count_ones()).is_multiple_of(2) {
            return (data, syndrome != 0);
        }
        // An odd number of flips is treated as one flip, at the position that the syndrome names.
        match POSITIONS[..self.data_bits.into()].binary_search(&syndrome) {
            Ok(bit) => (data ^ 1 << bit, false),
            Err(_) => (data, syndrome != 0 && !syndrome.is_power_of_two()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What the decoder makes of `data` after flips in these bits of its code word, the check bits last.
    fn read(code: Secded, data: u64, flips: &[u8]) -> (u64, bool) {
        let word = u128::from(code.encode(data)) << code.data_bits | u128::from(data);
        let word = flips.iter().fold(word, |word, bit| word ^ 1 << bit);
        code.decode((word & ((1 << code.data_bits) - 1)) as u64, (word >> code.data_bits) as u64)
    }

    #[test]
    fn every_single_flip_is_corrected_and_every_double_one_is_detected() {
        for (data_bits, length) in [(64, 72), (32, 39)] {
            let code = Secded { data_bits };
            assert_eq!(data_bits + code.check_bits(), length);
            let as_data = |bit: u8| if bit < data_bits { 1 << bit } else { 0 };
            for data in [0, u64::MAX, 0x9e37_79b9_7f4a_7c15].map(|data| data >> (64 - data_bits)) {
                assert_eq!(read(code, data, &[]), (data, false));
                for first in 0..length {
                    assert_eq!(read(code, data, &[first]), (data, false));
                    for second in 0..first {
                        assert_eq!(read(code, data, &[first, second]), (data ^ as_data(first) ^ as_data(second), true));
                    }
                }
            }
        }
    }

    #[test]
    fn three_flips_can_be_miscorrected_into_four_with_no_alarm() {
        let (code, data) = (Secded { data_bits: 64 }, 0x0123_4567_89ab_cdef);
        // Data bits 4, 5 and 6 stand at positions 9, 10 and 11, whose sum names check bit 3: the flips stay.
        assert_eq!(read(code, data, &[4, 5, 6]), (data ^ 0b111_0000, false));
        // Data bits 5, 6 and 7 stand at 10, 11 and 12, whose sum is 13: data bit 8 is flipped as well.
        assert_eq!(read(code, data, &[5, 6, 7]), (data ^ 0b1_1110_0000, false));
        // Positions 3, 9 and 65 add up to 75, which is outside the word.
        assert_eq!(read(code, data, &[0, 4, 57]), (data ^ (1 | 1 << 4 | 1 << 57), true));
    }
}
