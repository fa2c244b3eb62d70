//! The tensors that a file stores, in itself or beside it.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};

use bytes::Bytes;

use super::effort::Effort;
use super::item::{Item, Numbers};
use super::proto::{DataType, TensorProto};
use crate::error::Built;
use crate::model::builder::Builder;
use crate::number::PackedWords;
use crate::{limits, memory};

/// Reads tensors, and remembers which external files it has opened.
pub struct TensorReader<'a> {
    model: &'a Path,
    pub weight_files: Vec<PathBuf>,
    pub effort: Effort,
}

impl<'a> TensorReader<'a> {
    pub fn new(model: &'a Path) -> Self {
        Self { model, weight_files: Vec::new(), effort: Effort::default() }
    }

    /// The shape of a tensor, and its data as `raw_data` would hold it.
    pub fn bytes(&mut self, tensor: &TensorProto) -> Built<(Vec<usize>, Bytes)> {
        let shape: Result<Vec<usize>, _> = tensor.dims.iter().map(|&length| usize::try_from(length)).collect();
        let shape = shape.map_err(|_| format!("its shape {:?} is negative", tensor.dims))?;
        let count = limits::elements(&shape)?;
        let kind = tensor.data_type();
        let bits = match (kind.format(), kind) {
            (Some(format), _) => usize::from(format.bits()),
            (_, DataType::Bool) => 8,
            (_, DataType::Uint32) => 32,
            (_, DataType::Double | DataType::Int64 | DataType::Uint64) => 64,
            _ => return Err(format!("its data type {kind:?} is not supported")),
        };
        let (width, length) = (bits.div_ceil(8), (count * bits).div_ceil(8));
        let bytes: Bytes = match &tensor.raw_data[..] {
            _ if tensor.is_external => self.external(tensor, length)?.into(),
            [] => {
                // The tensor's typed fields may hold another number of elements than its shape says.
                let numbers = tensor.float_data.len()
                    + tensor.double_data.len()
                    + tensor.int32_data.len()
                    + tensor.int64_data.len()
                    + tensor.uint64_data.len();
                memory::require_to_load(2 * numbers * width)?;
                typed_bytes(tensor, kind, width).into()
            }
            _ => tensor.raw_data.clone(),
        };
        if bytes.len() != length {
            return Err(format!("it has {} bytes, but {shape:?} of {kind:?} takes {length}", bytes.len()));
        }
        Ok((shape, bytes))
    }

    /// Reads a tensor. Numbers of up to 32 bits keep their bits, for faults to hit. Other types become plain numbers.
    pub fn read(&mut self, tensor: &TensorProto, name: &str, builder: &mut Builder) -> Built<Item> {
        let ((shape, bytes), kind) = (self.bytes(tensor)?, tensor.data_type());
        let count = limits::elements(&shape)?;
        self.effort.allow_for(count);
        let Some(format) = kind.format() else {
            memory::require_to_load(count * size_of::<f64>())?;
            let width = (bytes.len() / count.max(1)).max(1);
            let words =
                bytes.chunks(width).map(|word| word.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)));
            let number = |word: u64| match kind {
                DataType::Double => f64::from_bits(word),
                DataType::Int64 => word as i64 as f64,
                _ => word as f64,
            };
            return Ok(Numbers::new(shape, words.map(number).collect(), kind).into());
        };
        let words = PackedWords::from_bytes(format, count, bytes);
        Ok(Item::Stored(builder.words(name, &shape, format, words)))
    }

    fn external(&mut self, tensor: &TensorProto, length: usize) -> Built<Vec<u8>> {
        let entry = |key: &str| tensor.external_data.iter().find(|entry| entry.key == key).map(|entry| &*entry.value);
        let number = |key: &str| {
            let parse = |text: &str| text.parse::<u64>().map_err(|_| format!("its external {key} is {text:?}"));
            entry(key).map(parse).transpose()
        };
        let path = self.confined(entry("location").ok_or("its external data has no location")?)?;
        let offset = number("offset")?.unwrap_or(0);
        if let Some(stated) = number("length")?.filter(|&stated| stated != length as u64) {
            return Err(format!("its external data has {stated} bytes, but its shape takes {length}"));
        }
        let unreadable = |error| format!("its external data in {} cannot be read: {error}", path.display());
        let metadata = path.metadata().map_err(unreadable)?;
        if !metadata.is_file() || metadata.len().saturating_sub(offset) < length as u64 {
            return Err(format!("its external data goes past the end of {}; is that file whole?", path.display()));
        }
        memory::require_to_load(length)?;
        let mut bytes = vec![0; length];
        let mut file = File::open(&path).map_err(unreadable)?;
        file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_exact(&mut bytes)).map_err(unreadable)?;
        if !self.weight_files.contains(&path) {
            self.weight_files.push(path);
        }
        Ok(bytes)
    }

    /// The file at `location`, provided that it lies within the model's folder once links are followed.
    pub fn confined(&self, location: &str) -> Built<PathBuf> {
        let outside = || format!("its external data at {location:?} is outside the model's folder; move it there");
        if !Path::new(location).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Err(outside());
        }
        let folder = self.model.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let path = folder.join(location);
        let real = path.canonicalize();
        let real = real.map_err(|error| format!("its external data in {} cannot be read: {error}", path.display()))?;
        // A download cache links both the model and its data into another folder, which then also counts as the model's
        // folder.
        let real_model = self.model.canonicalize().ok();
        let folders = [folder.canonicalize().ok(), real_model.and_then(|model| Some(model.parent()?.to_owned()))];
        if folders.iter().flatten().any(|folder| real.starts_with(folder)) { Ok(path) } else { Err(outside()) }
    }
}

/// The numbers in a tensor's typed fields, as `raw_data` would hold them.
fn typed_bytes(tensor: &TensorProto, kind: DataType, width: usize) -> Vec<u8> {
    match kind {
        DataType::Float => tensor.float_data.iter().flat_map(|value| value.to_le_bytes()).collect(),
        DataType::Double => tensor.double_data.iter().flat_map(|value| value.to_le_bytes()).collect(),
        DataType::Int64 => tensor.int64_data.iter().flat_map(|value| value.to_le_bytes()).collect(),
        DataType::Uint32 | DataType::Uint64 => {
            tensor.uint64_data.iter().flat_map(|value| value.to_le_bytes().into_iter().take(width)).collect()
        }
        _ => tensor.int32_data.iter().flat_map(|value| value.to_le_bytes().into_iter().take(width)).collect(),
    }
}
