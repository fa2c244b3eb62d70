//! Tells what a data or labels file is by its first bytes, whatever it is called.

use std::borrow::Cow;

use encoding_rs::Encoding;
use flate2::read::MultiGzDecoder;

use super::array::DataArray;
use super::npz::{Archive, unpack};
use super::{idx, npy};

pub enum Source<'a> {
    Array(DataArray<'a>),
    Archive(Archive<'a>),
    Image(Cow<'a, [u8]>),
    Text(Cow<'a, [u8]>),
}

impl<'a> Source<'a> {
    pub fn new(file: &'a [u8]) -> Result<Self, String> {
        let file: Cow<[u8]> = match file {
            [0x1f, 0x8b, ..] => unpack(MultiGzDecoder::new(file))?.into(),
            _ => file.into(),
        };
        match file[..] {
            [] => Err("the file is empty".into()),
            _ if file.starts_with(npy::MAGIC) => npy::read(file).map(Self::Array),
            _ if idx::is_idx(&file) => idx::read(file).map(Self::Array),
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Archive::new(file).map(Self::Archive),
            [0x89, b'P', b'N', b'G', ..] | [0xff, 0xd8, ..] => Ok(Self::Image(file)),
            _ if is_text(&file) => Ok(Self::Text(file)),
            _ => Err("this is not an IDX, .npy, .npz, CSV, PNG or JPEG file, or its start is damaged".into()),
        }
    }
}

/// Whether a file looks like text. A zero byte is accepted here, since the text reader has the better message for it.
fn is_text(file: &[u8]) -> bool {
    Encoding::for_bom(file).is_some() || !file.iter().take(256).any(|byte| matches!(byte, 1..=8))
}
