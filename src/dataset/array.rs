//! An array as a file stores it. Elements are decoded only when they are asked for.

use std::borrow::Cow;

use half::f16;
use npyz::TypeChar;

use crate::limits;

/// The type of an array's elements. A number has 1, 2, 4 or 8 bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Element {
    pub kind: TypeChar,
    pub bytes: usize,
    pub big_endian: bool,
}

impl Element {
    pub fn is_text(self) -> bool {
        matches!(self.kind, TypeChar::ByteStr | TypeChar::UnicodeStr)
    }

    pub fn is_8_bit(self) -> bool {
        self.bytes == 1 && matches!(self.kind, TypeChar::Int | TypeChar::Uint)
    }

    fn word(self, bytes: &[u8]) -> u64 {
        let push = |word: u64, &byte: &u8| word << 8 | u64::from(byte);
        if self.big_endian { bytes.iter().fold(0, push) } else { bytes.iter().rev().fold(0, push) }
    }
}

#[derive(Debug)]
pub struct DataArray<'a> {
    pub shape: Vec<usize>,
    pub element: Element,
    column_major: bool,
    file: Cow<'a, [u8]>,
    /// Where the elements start in `file`.
    start: usize,
}

impl<'a> DataArray<'a> {
    /// An array over the bytes of a file. Fails unless the file holds exactly what its header claims.
    pub fn new(
        file: Cow<'a, [u8]>,
        start: usize,
        shape: Vec<usize>,
        element: Element,
        column_major: bool,
    ) -> Result<Self, String> {
        if shape.len() > limits::RANK {
            return Err(format!("{} axes are more than the limit of {}", shape.len(), limits::RANK));
        }
        if shape.is_empty() || shape.contains(&0) || element.bytes == 0 {
            return Err(format!("the array has shape {shape:?}, so it holds no inputs or labels"));
        }
        let held = file.len().saturating_sub(start);
        let claimed = shape.iter().try_fold(element.bytes, |bytes, &size| bytes.checked_mul(size));
        match claimed {
            Some(claimed) if claimed == held => Ok(Self { shape, element, column_major, file, start }),
            Some(claimed) if claimed < held => Err(format!(
                "{} bytes follow the array of shape {shape:?}; the header is damaged, or several arrays share the file",
                held - claimed
            )),
            _ => Err(format!(
                "the header claims an array of shape {shape:?}, but only {held} bytes follow; the file is truncated or damaged"
            )),
        }
    }

    /// The bytes of the element that is `index`th in row-major order.
    fn bytes(&self, mut index: usize) -> &[u8] {
        if self.column_major {
            let mut rest = index;
            index = 0;
            for &size in self.shape.iter().rev() {
                index = index * size + rest % size;
                rest /= size;
            }
        }
        &self.file[self.start + index * self.element.bytes..][..self.element.bytes]
    }

    /// Element `index` in row-major order, as a number. An element of text gives NaN.
    pub fn number(&self, index: usize) -> f64 {
        let word = self.element.word(self.bytes(index));
        let spare_bits = 64_usize.saturating_sub(8 * self.element.bytes);
        match (self.element.kind, self.element.bytes) {
            (TypeChar::Bool, _) => f64::from(word != 0),
            (TypeChar::Uint, _) => word as f64,
            (TypeChar::Int, _) => ((word << spare_bits) as i64 >> spare_bits) as f64,
            (TypeChar::Float, 2) => f16::from_bits(word as u16).into(),
            (TypeChar::Float, 4) => f32::from_bits(word as u32).into(),
            (TypeChar::Float, _) => f64::from_bits(word),
            _ => f64::NAN,
        }
    }

    /// Appends the elements of the input at `position` to `values`. Each input has `width` elements.
    pub fn append_input(&self, position: usize, width: usize, values: &mut Vec<f64>) {
        if (self.element.kind, self.element.bytes, self.column_major) == (TypeChar::Uint, 1, false) {
            values.extend(self.file[self.start + position * width..][..width].iter().map(|&byte| f64::from(byte)));
        } else {
            values.extend((position * width..(position + 1) * width).map(|index| self.number(index)));
        }
    }

    /// Element `index` as a label.
    pub fn text(&self, index: usize) -> String {
        let letter = |bytes| char::from_u32(self.element.word(bytes) as u32).unwrap_or(char::REPLACEMENT_CHARACTER);
        let text = match self.element.kind {
            TypeChar::ByteStr => String::from_utf8_lossy(self.bytes(index)).into_owned(),
            TypeChar::UnicodeStr => self.bytes(index).chunks(4).map(letter).collect(),
            _ => return self.number(index).to_string(),
        };
        text.trim_end_matches('\0').trim().to_owned()
    }
}
