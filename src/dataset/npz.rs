//! NumPy's `.npz` format: a zip file of `.npy` files.

use std::borrow::Cow;
use std::io::{Cursor, Read};

use zip::ZipArchive;

use super::array::DataArray;
use super::names::is_label_name;
use super::npy;
use crate::limits;
use crate::text::excerpt;

pub struct Archive<'a> {
    zip: ZipArchive<Cursor<Cow<'a, [u8]>>>,
    pub names: Vec<String>,
}

impl<'a> Archive<'a> {
    pub fn new(file: Cow<'a, [u8]>) -> Result<Self, String> {
        let zip = ZipArchive::new(Cursor::new(file)).map_err(damaged)?;
        let names: Vec<String> =
            zip.file_names().flatten().filter_map(|name| name.strip_suffix(".npy").map(str::to_owned)).collect();
        if names.is_empty() {
            return Err("this zip file holds no NumPy arrays; unpack it, or save a workbook as CSV".into());
        }
        Ok(Self { zip, names })
    }

    pub fn array(&mut self, name: &str) -> Result<DataArray<'static>, String> {
        if !self.names.iter().any(|known| known == name) {
            return Err(format!("there is no array {}, only {}", excerpt(name), self.names.join(", ")));
        }
        let member = self.zip.by_name(&format!("{name}.npy")).map_err(damaged)?;
        let array = unpack(member).and_then(|bytes| npy::read(bytes.into()));
        array.map_err(|cause| format!("array {}: {cause}", excerpt(name)))
    }

    /// The name of the one array that can be the inputs.
    pub fn inputs(&self) -> Result<String, String> {
        self.only(|name| !is_label_name(name), "--array")
            .or_else(|error| self.only(|name| !is_label_name(name) && !is_mask_name(name), "").or(Err(error)))
    }

    /// The name of the one array that can be the labels.
    pub fn labels(&self) -> Result<String, String> {
        self.only(is_label_name, "--label-column").or_else(|error| self.only(is_mask_name, "").or(Err(error)))
    }

    /// The array whose name says that it labels the arrays `inputs`, as `y_test` does for `x_test`.
    pub fn labels_of(&self, inputs: &[String]) -> Option<String> {
        let split = |name: &str| ["train", "test", "val"].map(|split| name.to_lowercase().contains(split));
        [is_label_name, is_mask_name].into_iter().find_map(|labels| {
            let fits =
                |name: &str| labels(name) && inputs.iter().all(|input| name != input && split(name) == split(input));
            self.only(fits, "").ok().filter(|name| fits(name))
        })
    }

    fn only(&self, fits: impl Fn(&str) -> bool, flag: &str) -> Result<String, String> {
        match self.names.iter().filter(|name| self.names.len() == 1 || fits(name)).collect::<Vec<_>>()[..] {
            [name] => Ok(name.clone()),
            _ => Err(format!("the file holds the arrays {}; name one with {flag}", self.names.join(", "))),
        }
    }
}

fn is_mask_name(name: &str) -> bool {
    ["mask", "masks"].contains(&name.to_lowercase().as_str())
}

fn damaged(error: zip::result::ZipError) -> String {
    format!("the .npz file is truncated or damaged ({error})")
}

/// Reads a compressed stream to its end, and so checks its checksum. Memory grows with what the stream really holds.
pub fn unpack(stream: impl Read) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    match stream.take(limits::DECOMPRESSED_BYTES + 1).read_to_end(&mut bytes) {
        Err(error) => Err(format!("the compressed data is truncated or damaged ({error})")),
        Ok(length) if length as u64 > limits::DECOMPRESSED_BYTES => Err(format!(
            "it unpacks to more than the limit of {} GiB; unpack it first",
            limits::DECOMPRESSED_BYTES >> 30
        )),
        Ok(_) => Ok(bytes),
    }
}
