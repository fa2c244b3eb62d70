//! What a journal says of its campaign, and when two campaigns are the same one.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::campaign::shard::Shard;
use crate::error::{Error, Result};

/// Settings that leave the counts as they are. Files are among them because they are compared by their hashes.
const FREE_SETTINGS: [&str; 10] =
    ["model", "weights", "data", "labels", "fault_list", "device", "kernels", "verify", "max_unsafe", "min_accuracy"];

/// A journal's first entry. It is stored as JSON, so later releases can add to it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Header {
    /// `run` or `sweep`.
    pub command: String,
    /// Each setting that has a value, by the name of its flag with underscores.
    pub settings: Map<String, Value>,
    /// The hash of each input file, by the setting that names it.
    pub sha256: BTreeMap<String, String>,
    pub shard: Shard,
    /// How many units (faults, or passes) each group has in the whole campaign.
    pub units: Vec<u64>,
    /// Whatever else the command needs to write its results without the model.
    #[serde(default)]
    pub context: Value,
}

impl Header {
    /// The header of a whole campaign. `settings` must serialise as its flags, with defaults filled in.
    pub fn new(
        command: &str,
        settings: &impl Serialize,
        sha256: &BTreeMap<String, String>,
        units: Vec<u64>,
    ) -> Result<Self> {
        let (command, settings, sha256) = (command.to_owned(), settings_map(settings)?, sha256.clone());
        Ok(Self { command, settings, sha256, shard: Shard::WHOLE, units, context: Value::Null })
    }

    /// The units of each group that fall to this shard.
    pub fn slices(&self) -> Vec<Range<u64>> {
        self.shard.slices(&self.units)
    }

    /// What makes `other` another campaign, each as "what is X here, Y `there`". The shard is not compared.
    pub fn differences(&self, other: &Self, there: &str) -> Vec<String> {
        if self.command != other.command {
            return vec![format!("it is a {}, not a {}", self.command, other.command)];
        }
        let mut found = Vec::new();
        let flag = |key: &str| format!("--{}", key.replace('_', "-"));
        for key in self.sha256.keys().chain(other.sha256.keys()).collect::<BTreeSet<_>>() {
            if self.sha256.get(key) != other.sha256.get(key) {
                let show = |header: &Self| header.sha256.get(key).map_or("none".into(), |hash| format!("{hash:.12}"));
                found.push(format!("the SHA-256 of its {key} file is {}, but {} {there}", show(self), show(other)));
            }
        }
        for key in self.settings.keys().chain(other.settings.keys()).collect::<BTreeSet<_>>() {
            if !FREE_SETTINGS.contains(&key.as_str()) && self.settings.get(key) != other.settings.get(key) {
                let show = |header: &Self| header.settings.get(key).map_or("not given".into(), Value::to_string);
                found.push(format!("its {} is {}, but {} {there}", flag(key), show(self), show(other)));
            }
        }
        if found.is_empty() && self.units != other.units {
            found.push(format!("it selects {:?} from its tensors, but {:?} {there}", self.units, other.units));
        }
        found
    }
}

/// The settings that have a value: neither absent, nor a switch that is off, nor an empty list.
pub fn settings_map(settings: &impl Serialize) -> Result<Map<String, Value>> {
    // By way of text, so that an f32 of 0.1 stays 0.1.
    let map = serde_json::to_string(settings).and_then(|text| serde_json::from_str::<Map<String, Value>>(&text));
    let mut map = map.map_err(|cause| Error::Usage(format!("the settings cannot be stored: {cause}")))?;
    map.retain(|_, value| !matches!(value, Value::Null | Value::Bool(false)) && value.as_array() != Some(&Vec::new()));
    Ok(map)
}
