//! The tensors of a folder's safetensors files, which stay in the files' own bytes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use safetensors::{Dtype, SafeTensors};

use super::json::Fields;
use crate::error::{Error, Result};
use crate::number::{Format, PackedWords};
use crate::{limits, memory};

pub const ONE_FILE: &str = "model.safetensors";
pub const INDEX: &str = "model.safetensors.index.json";
/// The ends of the names of buffers that older checkpoints hold: causal masks and rotary frequencies.
const BUFFERS: [&str; 3] = [".attn.bias", ".attn.masked_bias", ".inv_freq"];

struct Entry {
    dtype: Dtype,
    shape: Vec<usize>,
    bytes: Bytes,
}

pub struct Weights {
    pub files: Vec<PathBuf>,
    /// The bytes of each file.
    pub contents: Vec<Bytes>,
    entries: BTreeMap<String, Entry>,
}

impl Weights {
    /// Reads the files, once they are known to exist and to fit in memory together.
    pub fn read(folder: &Path) -> Result<Self> {
        let files = files_of(folder)?;
        let size = |path: &PathBuf| {
            let missing = format!("{INDEX} names this shard, and it is missing; download the folder again");
            path.metadata().map(|it| it.len() as usize).map_err(|_| Error::file(path, missing))
        };
        let bytes = files.iter().map(size).sum::<Result<usize>>()?;
        memory::require(bytes, format_args!("{}: reading its weights", folder.display()), memory::ALLOW_MORE)?;
        let (mut entries, mut contents) = (BTreeMap::new(), Vec::new());
        for path in &files {
            let file = Bytes::from(limits::read_file(path)?);
            let unreadable = |cause| match file.starts_with(b"version https://git-lfs") {
                true => Error::file(path, "it is a Git LFS pointer, so run `git lfs pull`"),
                false => Error::file(path, format!("this is no whole safetensors file ({cause}); download it again")),
            };
            for (name, tensor) in SafeTensors::deserialize(&file).map_err(unreadable)?.iter() {
                let entry =
                    Entry { dtype: tensor.dtype(), shape: tensor.shape().into(), bytes: file.slice_ref(tensor.data()) };
                if entries.insert(name.to_owned(), entry).is_some() {
                    return Err(Error::file(path, format!("another shard has the tensor {name:?} too")));
                }
            }
            contents.push(file);
        }
        Ok(Self { files, contents, entries })
    }

    /// The name under which the files hold a tensor. A checkpoint of the bare decoder lacks the first part of each name.
    pub fn stored_name<'a>(&self, name: &'a str) -> Option<&'a str> {
        let bare = ["transformer.", "model."].into_iter().filter_map(|scope| name.strip_prefix(scope));
        [name].into_iter().chain(bare).find(|name| self.entries.contains_key(*name))
    }

    /// Whether the files hold both tensors, with different contents.
    pub fn differ(&self, names: [&str; 2]) -> bool {
        let [first, second] = names.map(|name| Some(&self.entries[self.stored_name(name)?].bytes));
        first.zip(second).is_some_and(|(first, second)| first != second)
    }

    /// The format and the words of the tensor `name`, which must have `shape`.
    pub fn words(&self, name: &str, shape: &[usize]) -> Result<(Format, PackedWords), String> {
        let stored = self.stored_name(name);
        let entry = &self.entries[stored.ok_or(format!("config.json needs the tensor {name}, which no file holds"))?];
        if entry.shape != shape {
            return Err(format!("the tensor {name} has the shape {:?}, and config.json needs {shape:?}", entry.shape));
        }
        let format = match entry.dtype {
            Dtype::F32 => Format::F32,
            Dtype::F16 => Format::F16,
            Dtype::BF16 => Format::Bf16,
            other => return Err(format!("the tensor {name} is {other:?}; save the model in f32, f16 or bf16")),
        };
        Ok((format, PackedWords::from_bytes(format, limits::elements(shape)?, entry.bytes.clone())))
    }

    /// The parameters in the files that are not among the `used` ones.
    pub fn unused<'a>(&self, used: impl Iterator<Item = &'a str>) -> Vec<&str> {
        let used = BTreeSet::from_iter(used.filter_map(|name| self.stored_name(name)));
        let names = self.entries.keys().map(String::as_str);
        names.filter(|name| !used.contains(name) && !BUFFERS.iter().any(|end| name.ends_with(end))).collect()
    }
}

fn files_of(folder: &Path) -> Result<Vec<PathBuf>> {
    if folder.join(ONE_FILE).exists() {
        return Ok(vec![folder.join(ONE_FILE)]);
    }
    let Some(index) = Fields::read_if_there(&folder.join(INDEX))? else {
        let advice = "save_pretrained() of transformers writes them, from a pytorch_model.bin too";
        return Err(Error::file(folder, format!("the folder has no {ONE_FILE} or {INDEX}; {advice}")));
    };
    let shards = BTreeSet::from_iter(index.required::<BTreeMap<String, String>>("weight_map")?.into_values());
    match shards.iter().find(|shard| Path::new(shard).file_name().is_none_or(|name| name != shard.as_str())) {
        Some(shard) => Err(Error::file(&index.path, format!("the shard {shard:?} is no file of this folder"))),
        None => Ok(shards.iter().map(|shard| folder.join(shard)).collect()),
    }
}
