//! Writes an ONNX file in which some stored words are faulty.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use prost::Message;

use super::proto::{DataType, StringStringEntryProto, TensorProto};
use super::stored::TensorReader;
use super::wire::{RawMessage, Wire, edit_as_bytes, tag};
use crate::error::Built;
use crate::import::changes::TensorChange;
use crate::limits::NESTING;
use crate::model::tensor::{Role, Tensor};
use crate::number::{Codec, Format, Meaning, PackedWords};

/// Each file of external data starts at a multiple of this in their joined copy, so that tensors stay aligned to pages.
const ALIGNMENT: u64 = 4096;

struct Rewriter<'a> {
    model: &'a Path,
    /// The changes that are not written yet, by their tensor's name.
    left: HashMap<&'a str, &'a TensorChange<'a>>,
    /// The one file that gets a copy of all external data, once there is any.
    data_path: PathBuf,
    data: Option<File>,
    /// Where each of the model's files of external data starts in that copy, and its length.
    copied: HashMap<PathBuf, [u64; 2]>,
}

/// The file in `bytes`, which was read from `model`, with the faulty words of `changes`. External data is copied to
/// `out` with `.data` added.
pub fn rewrite(model: &Path, bytes: &Bytes, changes: &[TensorChange<'_>], out: &Path) -> Built<Vec<u8>> {
    let left = changes.iter().map(|change| (change.tensor.name.as_str(), change)).collect();
    let data_path = out.with_added_extension("data");
    let mut rewriter = Rewriter { model, left, data_path, data: None, copied: HashMap::new() };
    let mut file = RawMessage::parse(bytes.clone())?;
    file.edit(tag::GRAPH, |graph| rewriter.graph(graph, 0))?;
    file.edit(tag::FUNCTIONS, |function| function.edit(tag::FUNCTION_NODES, |node| rewriter.node(node, 0)))?;
    match changes.iter().find(|change| rewriter.left.contains_key(&*change.tensor.name)) {
        Some(change) => Err(change.not_stored()),
        None => Ok(file.encode()),
    }
}

impl Rewriter<'_> {
    fn graph(&mut self, graph: &mut RawMessage, depth: usize) -> Built<()> {
        if depth > NESTING {
            return Err("its branches are nested too deeply".into());
        }
        graph.edit(tag::INITIALIZERS, |tensor| self.tensor(&tensor.text(tag::TENSOR_NAME), tensor))?;
        graph.edit(tag::NODES, |node| self.node(node, depth))
    }

    fn node(&mut self, node: &mut RawMessage, depth: usize) -> Built<()> {
        let (output, is_constant) = (node.text(tag::NODE_OUTPUTS), node.text(tag::OPERATOR) == "Constant");
        node.edit(tag::ATTRIBUTES, |attribute| {
            let suffix = if is_constant { String::new() } else { format!(".{}", attribute.text(tag::ATTRIBUTE_NAME)) };
            let name = format!("{output}{suffix}");
            attribute.edit(tag::ATTRIBUTE_GRAPH, |graph| self.graph(graph, depth + 1))?;
            attribute.edit(tag::ATTRIBUTE_TENSOR, |tensor| self.tensor(&name, tensor))?;
            let Some(change) = self.left.remove(&*name) else { return Ok(()) };
            edit_as_bytes(attribute, (tag::ATTRIBUTE_FLOATS, Wire::Fixed32), (4, false), |all| change.put_at(all, 0))
        })
    }

    fn tensor(&mut self, name: &str, message: &mut RawMessage) -> Built<()> {
        let change = self.left.remove(name);
        if change.is_none() && message.bytes(tag::EXTERNAL_DATA).is_empty() {
            return Ok(());
        }
        let tensor = TensorProto::decode(Bytes::from(message.encode())).map_err(|error| error.to_string())?;
        let start = tensor.is_external.then(|| self.copy_external(&tensor, message)).transpose()?;
        let Some(change) = change else { return Ok(()) };
        let format = tensor.data_type().format().ok_or_else(|| change.not_stored())?;
        let is_quantised_by_graph = tensor.data_type().is_float() && format != change.tensor.codec.format;
        let floats = is_quantised_by_graph.then(|| self.stored_floats(&tensor, format)).transpose()?;
        let real = floats.as_ref().map(|floats| as_floats(change, floats)).transpose()?;
        let change = real.as_ref().unwrap_or(change);
        match (start, &mut self.data) {
            (Some(start), Some(data)) => change.put(data, start, change.tensor.codec.format.bits()),
            _ => edit_data(message, tensor.data_type(), |bytes| change.put_at(bytes, 0)),
        }
    }

    /// The floats that the file stores in `tensor`.
    fn stored_floats(&self, tensor: &TensorProto, format: Format) -> Built<Tensor> {
        let (shape, bytes) = TensorReader::new(self.model).bytes(tensor)?;
        let words = PackedWords::from_bytes(format, shape.iter().product(), bytes);
        let (name, role) = (tensor.name.clone(), Role::Other);
        Ok(Tensor { name, role, shape, codec: Codec::plain(format), words, formula: None })
    }

    /// Copies the file that holds the data of `tensor`, unless that is done, and points `message` to the copy. Returns
    /// where the data starts there.
    fn copy_external(&mut self, tensor: &TensorProto, message: &mut RawMessage) -> Built<u64> {
        let entry = |key: &str| tensor.external_data.iter().find(|entry| entry.key == key).map(|entry| &*entry.value);
        let path = TensorReader::new(self.model).confined(entry("location").unwrap_or_default())?;
        if !self.copied.contains_key(&path) {
            let copied = self.append(&path).map_err(|error| format!("{} cannot be copied: {error}", path.display()))?;
            self.copied.insert(path.clone(), copied);
        }
        let number = |key: &str| entry(key).and_then(|text| text.parse::<u64>().ok());
        let ([first, size], offset) = (self.copied[&path], number("offset").unwrap_or(0));
        let (start, length) = (first.saturating_add(offset), number("length").unwrap_or(size.saturating_sub(offset)));
        let location = self.data_path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let entries = [("location", location), ("offset", start.to_string()), ("length", length.to_string())];
        let encoded = entries.map(|(key, value)| StringStringEntryProto { key: key.into(), value }.encode_to_vec());
        message.set_bytes(tag::EXTERNAL_DATA, encoded);
        Ok(start)
    }

    /// Appends the file at `path` to the copy of the external data. Returns its start there, and its length.
    fn append(&mut self, path: &Path) -> io::Result<[u64; 2]> {
        let data = match &mut self.data {
            Some(data) => data,
            none => none.insert(File::create_new(&self.data_path)?),
        };
        let start = data.seek(SeekFrom::End(0))?.next_multiple_of(ALIGNMENT);
        data.seek(SeekFrom::Start(start))?;
        Ok([start, io::copy(&mut File::open(path)?, data)?])
    }
}

/// The change of the stored `floats` from which the graph's own quantiser makes the faulty words of `change`.
fn as_floats<'a>(change: &TensorChange<'_>, floats: &'a Tensor) -> Built<TensorChange<'a>> {
    let (Meaning::Known(real), true) = (&change.meaning, floats.words.len() == change.tensor.words.len()) else {
        return Err(change.not_stored());
    };
    let float = |&(index, word): &(u32, u32)| (index, floats.codec.encode(0, real.decode(index as usize, word)));
    let words = change.words.iter().map(float).collect();
    Ok(TensorChange { id: change.id, tensor: floats, meaning: Meaning::Unknown, words })
}

/// Calls `edit` on the data that a tensor of `kind` holds within its `message`, as `raw_data` would hold it.
pub fn edit_data(message: &mut RawMessage, kind: DataType, edit: impl FnOnce(&mut [u8]) -> Built<()>) -> Built<()> {
    let mut raw = message.bytes(tag::RAW_DATA).to_vec();
    if !raw.is_empty() {
        edit(&mut raw)?;
        message.set_bytes(tag::RAW_DATA, [raw]);
        return Ok(());
    }
    let (field, width) = match kind {
        DataType::Float => ((tag::FLOAT_DATA, Wire::Fixed32), 4),
        DataType::Double => ((tag::DOUBLE_DATA, Wire::Fixed64), 8),
        _ => ((tag::INT32_DATA, Wire::Varint), kind.format().map_or(4, |format| format.bits().div_ceil(8).into())),
    };
    edit_as_bytes(message, field, (width, matches!(kind, DataType::Int8 | DataType::Int16 | DataType::Int32)), edit)
}
