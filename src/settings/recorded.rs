//! Settings as journals and summaries hold them. Keys that a later release has added are kept, though not understood.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::given::Given;
use super::key::{Form, Key, Role};
use super::protect;
use crate::error::{Error, Result};

/// Each setting that has a value, by the name of its flag with underscores.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Recorded(Map<String, Value>);

impl Recorded {
    pub fn of(settings: &impl Serialize) -> Self {
        Self::default().with(settings)
    }

    /// Adds the settings of `others`, which replace any recorded settings of the same names.
    pub fn with(mut self, others: &impl Serialize) -> Self {
        if let Ok(Value::Object(others)) = serde_json::to_value(others) {
            self.0.extend(others);
        }
        self
    }

    pub fn typed<S: DeserializeOwned>(&self) -> Result<S> {
        S::deserialize(&self.0).map_err(|cause| Error::Invalid(format!("the stored settings cannot be read: {cause}")))
    }

    /// Each setting's value, by the name of its flag.
    pub fn values(&self) -> impl Iterator<Item = (String, &Value)> {
        self.0.iter().map(|(name, value)| (Key::normalise(name), value))
    }

    /// Each setting's value as it would be typed on the command line, by the name of its flag.
    pub fn texts(&self) -> impl Iterator<Item = (String, String)> {
        self.values().map(|(name, value)| (name, text(value)))
    }

    /// The files and folders that the settings name, each with its flag.
    pub fn paths(&self, keys: &[Key]) -> Vec<(String, PathBuf)> {
        let paths = self.given(keys).into_iter().filter(|given| given.key.form == Form::Path);
        paths.map(|given| (given.key.name, given.value.into())).collect()
    }

    pub(super) fn given(&self, keys: &[Key]) -> Vec<Given> {
        self.texts().filter_map(|(name, text)| Given::new("", keys, &name, text.into(), String::new()).ok()).collect()
    }

    /// The flags that have another value in `other`, each with both values as they would be typed.
    pub fn differences(&self, other: &Self) -> Vec<(String, [Option<String>; 2])> {
        let names: BTreeSet<&String> = self.0.keys().chain(other.0.keys()).collect();
        let differing = names.into_iter().filter(|&name| self.0.get(name) != other.0.get(name));
        differing.map(|name| (Key::normalise(name), [self, other].map(|it| it.0.get(name).map(text)))).collect()
    }

    /// The settings that are part of the campaign's identity. A setting that `keys` lacks is kept, since it may be such
    /// a setting of a later release.
    pub fn identity(&self, keys: &[Key]) -> Self {
        let mut identity = self.clone();
        identity.0.retain(|name, _| Key::find(keys, name).ok().is_none_or(|key| key.role == Role::Identity));
        // Plan files are compared by their hashes, wherever they lie.
        identity.with_plans(|_| "a plan".into())
    }

    /// These settings, with `change` applied to the path of each plan file in `--protect`.
    pub fn with_plans(&self, change: impl Fn(&str) -> String) -> Self {
        let mut changed = self.clone();
        for item in changed.0.get_mut("protect").and_then(Value::as_array_mut).into_iter().flatten() {
            *item = protect::with_files(&text(item), &change).into();
        }
        changed
    }
}

fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(text).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}
