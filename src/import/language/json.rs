//! The JSON files of a Hugging Face folder, read field by field so that each error names its field.

use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::error::{Error, Result};
use crate::limits::{self, TENSOR_ELEMENTS};
use crate::text;

/// A JSON object, and the file that it is from.
pub struct Fields {
    pub path: PathBuf,
    map: Map<String, Value>,
}

impl Fields {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(path, &limits::read_file(path)?)
    }

    /// Like [`Self::read`], for a file that a folder need not have.
    pub fn read_if_there(path: &Path) -> Result<Option<Self>> {
        path.exists().then(|| Self::read(path)).transpose()
    }

    pub fn parse(path: &Path, bytes: &[u8]) -> Result<Self> {
        let map = serde_json::from_str(&text::decode(path, bytes)?);
        let map = map.map_err(|cause| Error::file(path, format!("this is no JSON object: {cause}")))?;
        Ok(Self { path: path.into(), map })
    }

    /// The field `name`, unless it is missing or null.
    pub fn get<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let given = self.raw(name).map(T::deserialize).transpose();
        given.map_err(|cause| Error::file(&self.path, format!("{name}: {cause}")))
    }

    pub fn raw(&self, name: &str) -> Option<&Value> {
        self.map.get(name).filter(|value| !value.is_null())
    }

    /// Whether the field `name` is there, even if it is null.
    pub fn has(&self, name: &str) -> bool {
        self.map.contains_key(name)
    }

    pub fn or<T: DeserializeOwned>(&self, name: &str, default: T) -> Result<T> {
        Ok(self.get(name)?.unwrap_or(default))
    }

    pub fn required<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        self.get(name)?.ok_or_else(|| Error::file(&self.path, format!("{name} is missing")))
    }

    /// A number of features, heads or layers.
    pub fn size(&self, name: &str, default: usize) -> Result<usize> {
        let size = self.or(name, default)?;
        if (1..=TENSOR_ELEMENTS).contains(&size) {
            return Ok(size);
        }
        Err(Error::file(&self.path, format!("{name} is {size}, and must be from 1 to {TENSOR_ELEMENTS}")))
    }

    /// The object in the field `name`, unless it is missing or null.
    pub fn object(&self, name: &str) -> Result<Option<Self>> {
        Ok(self.get(name)?.map(|map| Self { path: self.path.clone(), map }))
    }

    /// Whether the field `name` holds anything but null, the `neutral` value or an empty list or object.
    pub fn is_set(&self, name: &str, neutral: &Value) -> bool {
        self.raw(name).is_some_and(|value| match value {
            Value::Array(items) => !items.is_empty(),
            Value::Object(fields) => !fields.is_empty(),
            Value::Number(number) => number.as_f64() != neutral.as_f64(),
            other => other != neutral,
        })
    }

    /// The refusal of the value in the field `name`. `advice` says what is supported instead.
    pub fn refusal(&self, name: &str, advice: &str) -> Error {
        let value = self.raw(name).map_or("null".into(), Value::to_string);
        let shown = value.char_indices().nth(80).map_or(value.clone(), |(end, _)| format!("{}...", &value[..end]));
        Error::file(&self.path, format!("{name} = {shown} is not supported; {advice}"))
    }
}
