//! A Darknet weights file: a short header, then bare f32 arrays in the order of the cfg's layers.

use bytes::Bytes;

use crate::error::Built;
use crate::number::{Format, PackedWords};

pub struct WeightsFile<'a> {
    /// The whole file, which the tensors share.
    file: &'a Bytes,
    rest: &'a [u8],
    /// Whether dense kernels are stored as `[inputs, outputs]`, which a version above 1000 marks.
    pub transposed: bool,
    /// Whether the file ended before an array did.
    pub ran_out: bool,
}

impl<'a> WeightsFile<'a> {
    pub fn new(bytes: &'a Bytes) -> Built<Self> {
        let too_short = || format!("{} bytes are too few for a Darknet weights file", bytes.len());
        let [major, minor, ..] = bytes.as_chunks::<4>().0 else { return Err(too_short()) };
        let [major, minor] = [major, minor].map(|word| i64::from(i32::from_le_bytes(*word)));
        let transposed = major > 1000 || minor > 1000;
        // After three version numbers comes the count of images seen in training, which grew from 4 to 8 bytes in
        // version 0.2.
        let header = if major * 10 + minor >= 2 && !transposed { 20 } else { 16 };
        Ok(Self { file: bytes, rest: bytes.get(header..).ok_or_else(too_short)?, transposed, ran_out: false })
    }

    /// The words of the next array, which has `shape`.
    pub fn take(&mut self, shape: &[usize]) -> Built<PackedWords> {
        let bytes = shape.iter().try_fold(4_usize, |bytes, &length| bytes.checked_mul(length));
        let Some((array, rest)) = bytes.and_then(|bytes| self.rest.split_at_checked(bytes)) else {
            self.ran_out = true;
            return Err(format!("an array of shape {shape:?} is needed, and only {} bytes are left", self.rest.len()));
        };
        self.rest = rest;
        Ok(PackedWords::from_bytes(Format::F32, array.len() / 4, self.file.slice_ref(array)))
    }

    pub fn bytes_left(&self) -> usize {
        self.rest.len()
    }
}
