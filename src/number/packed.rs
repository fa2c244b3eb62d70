//! Stored words, packed at their own width.

use bytes::Bytes;

use super::format::Format;

/// The words of one tensor, little-endian. Clones share the bytes, which may be a part of the model's file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PackedWords {
    bytes: Bytes,
    len: usize,
    slot: Slot,
}

/// The bits that one packed word takes: the smallest of these sizes that holds the word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Slot {
    /// Two words share a byte, the first in its low half, as in ONNX.
    Bits4 = 4,
    Bits8 = 8,
    Bits16 = 16,
    Bits32 = 32,
}

impl Slot {
    fn of(format: Format) -> Self {
        match format.bits() {
            ..=4 => Self::Bits4,
            5..=8 => Self::Bits8,
            9..=16 => Self::Bits16,
            _ => Self::Bits32,
        }
    }
}

impl PackedWords {
    /// The bytes that `len` words of `format` take.
    pub fn bytes_for(format: Format, len: usize) -> usize {
        (len * Slot::of(format) as usize).div_ceil(8)
    }

    /// Shares `bytes`, which hold exactly `len` words of `format`, packed already.
    pub fn from_bytes(format: Format, len: usize, bytes: Bytes) -> Self {
        assert_eq!(bytes.len(), Self::bytes_for(format, len), "the bytes do not hold {len} words of {format}");
        Self { bytes, len, slot: Slot::of(format) }
    }

    /// Packs `words`, none of which has more bits than `format`.
    pub fn new(format: Format, words: impl IntoIterator<Item = u32>) -> Self {
        let (words, slot, mut len) = (words.into_iter(), Slot::of(format), 0);
        let mut bytes = Vec::with_capacity(Self::bytes_for(format, words.size_hint().0));
        for word in words {
            debug_assert!(u64::from(word) >> format.bits() == 0, "{word:#x} is no word of {format}");
            match slot {
                Slot::Bits4 if len % 2 == 1 => bytes[len / 2] |= (word as u8) << 4,
                Slot::Bits4 | Slot::Bits8 => bytes.push(word as u8),
                Slot::Bits16 => bytes.extend_from_slice(&(word as u16).to_le_bytes()),
                Slot::Bits32 => bytes.extend_from_slice(&word.to_le_bytes()),
            }
            len += 1;
        }
        Self { bytes: bytes.into(), len, slot }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// The memory that the words take.
    pub fn bytes(&self) -> usize {
        self.bytes.len()
    }

    /// Where the words start in `file`, if they share its bytes.
    pub fn offset_in(&self, file: &[u8]) -> Option<usize> {
        let start = self.bytes.as_ptr();
        file.as_ptr_range().contains(&start).then(|| start.addr() - file.as_ptr().addr())
    }

    /// The word at `index`, which must exist.
    #[inline(always)]
    pub fn get(&self, index: usize) -> u32 {
        match self.slot {
            Slot::Bits32 => u32::from_le_bytes(self.bytes.as_chunks().0[index]),
            Slot::Bits16 => u16::from_le_bytes(self.bytes.as_chunks().0[index]).into(),
            Slot::Bits8 => self.bytes[index].into(),
            Slot::Bits4 => (self.bytes[index / 2] >> (index % 2 * 4) & 0xf).into(),
        }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = u32> {
        (0..self.len).map(|index| self.get(index))
    }

    /// Every word, widened to 32 bits.
    pub fn to_vec(&self) -> Vec<u32> {
        self.iter().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_of_every_width_come_back_and_take_no_more_than_the_next_power_of_two() {
        for width in 1..=32_u8 {
            let words = Vec::from_iter((1..=7_u32).map(|at| at.wrapping_mul(0x9e37_79b9) >> (32 - width)));
            let packed = PackedWords::new(Format::Uint { width }, words.iter().copied());
            assert_eq!(packed.to_vec(), words, "{width} bits");
            assert_eq!(packed.bytes(), (7 * usize::from(width.max(4).next_power_of_two())).div_ceil(8));
        }
    }

    #[test]
    fn words_are_read_from_any_offset_of_a_file_without_a_copy() {
        let file = Bytes::from(vec![0xff, 0x21, 0x43, 0x65, 0x87]);
        let read = |width, len| PackedWords::from_bytes(Format::Uint { width }, len, file.slice(1..));
        assert_eq!(read(32, 1).to_vec(), [0x8765_4321]);
        assert_eq!(read(16, 2).to_vec(), [0x4321, 0x8765]);
        assert_eq!(read(4, 7).to_vec(), [1, 2, 3, 4, 5, 6, 7]);
        assert_eq!(read(8, 4).clone().bytes.as_ptr(), file[1..].as_ptr());
    }
}
