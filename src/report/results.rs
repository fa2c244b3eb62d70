//! A result folder, and what every kind of summary has in common.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::Definitions;
use super::format::{counted, number, percent};
use crate::campaign::store::files;
use crate::error::{Error, Result};
use crate::text;

const NEWEST_FORMAT: u32 = 1;

/// The command that made some results.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Run,
    Sweep,
    Observe,
    Code,
}

#[derive(Deserialize)]
pub struct Results {
    #[serde(skip)]
    pub folder: PathBuf,
    #[serde(skip)]
    json: String,
    format_version: u32,
    #[serde(rename = "command")]
    pub kind: Kind,
    complete: bool,
    shard: Option<Value>,
    pub seconds: f64,
    pub device: Option<Device>,
    #[serde(default)]
    mixed: Vec<Value>,
    /// The settings, `version` and `sha256`.
    pub campaign: Map<String, Value>,
    task: Option<String>,
    #[serde(default)]
    inputs: u64,
    pub golden_accuracy: Option<f64>,
    pub accuracy_lost: Option<f64>,
    #[serde(default)]
    warnings: Vec<String>,
    gate: Option<Gate>,
    pub verify: Option<Verification>,
}

#[derive(Deserialize)]
pub struct Verification {
    pub passed: bool,
    pub faults: u64,
}

#[derive(Deserialize)]
pub struct Device {
    pub kind: String,
    pub name: String,
    pub driver: String,
}

#[derive(Deserialize)]
struct Gate {
    max_unsafe: Option<Check>,
    min_accuracy: Option<Check>,
}

#[derive(Deserialize)]
struct Check {
    limit: f64,
    passed: Option<bool>,
}

impl Results {
    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(files::SUMMARY);
        if !path.is_file() {
            return Err(Error::file(
                folder,
                "holds no summary.json; name the --out folder of run, sweep, observe or code",
            ));
        }
        let json = text::read(&path)?;
        let results: Self = parse(&path, &json)?;
        if results.format_version > NEWEST_FORMAT {
            return Err(Error::file(path, format!("format {} needs a newer bitstorm", results.format_version)));
        }
        Ok(Self { folder: folder.to_owned(), json, ..results })
    }

    /// The keys of the summary that `T` names.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        parse(&self.folder.join(files::SUMMARY), &self.json)
    }

    /// A setting as it would be typed. `None` if it was not given.
    pub fn setting(&self, key: &str) -> Option<String> {
        self.campaign.get(key).and_then(typed)
    }

    /// A setting such as 0.95, as a percentage.
    pub fn share_setting(&self, key: &str, default: f64) -> String {
        match self.campaign.get(key) {
            Some(Value::String(percentage)) => percentage.clone(),
            value => short_percent(value.and_then(Value::as_f64).unwrap_or(default)),
        }
    }

    /// The last part of a setting that is a path, from whichever system.
    pub fn file_name(&self, key: &str) -> String {
        self.setting(key)
            .unwrap_or_default()
            .rsplit(['/', '\\'])
            .find(|part| !part.is_empty())
            .unwrap_or_default()
            .into()
    }

    pub fn notices(&self) -> Vec<String> {
        let mut notices = Vec::new();
        match (self.complete, &self.shard) {
            (true, _) => {}
            (false, Some(_)) => notices.push("This is one shard, not the whole. Join the shards with bitstorm merge.".into()),
            (false, None) => notices.push(
                "This is incomplete, and its figures may be far from the final ones. Run the same command again to finish it.".into(),
            ),
        }
        if self.verify.as_ref().is_some_and(|verify| !verify.passed) {
            notices.push("The reference engine disagrees with these counts (--verify). Do not use them.".into());
        }
        if !self.mixed.is_empty() {
            notices
                .push("The counts come from more than one device, driver or release; summary.json lists them.".into());
        }
        notices.extend(self.warnings.iter().map(|warning| format!("The run warned: {warning}.")));
        notices
    }

    /// As in "37 inputs of digits.npy".
    pub fn inputs(&self) -> String {
        format!("{} of {}", counted(self.inputs, "input"), self.file_name("data"))
    }

    pub fn golden_sentence(&self) -> String {
        let formats = [("format", "stored", "The model is"), ("activation_format", "f32", "Its computed values are")];
        let stored = formats.map(|(key, default, what)| {
            self.setting(key).filter(|format| format != default).map(|format| format!("{what} stored as {format}. "))
        });
        let lost = self.accuracy_lost.filter(|&lost| lost != 0.0).map_or(String::new(), |lost| {
            format!(", {:.2} points {} than in f32", 100.0 * lost.abs(), if lost > 0.0 { "less" } else { "more" })
        });
        let accuracy =
            self.golden_accuracy.map(|accuracy| format!("With no fault, accuracy is {}{lost}. ", percent(accuracy)));
        stored.into_iter().chain([accuracy]).flatten().collect()
    }

    pub fn gate_sentence(&self) -> String {
        let checks = self
            .gate
            .iter()
            .flat_map(|gate| [("Unsafe at most", &gate.max_unsafe), ("accuracy at least", &gate.min_accuracy)]);
        let sentence = |(rule, check): (&str, &Option<Check>)| {
            let Check { limit, passed } = check.as_ref()?;
            let verdict = passed.map_or("is not decided yet", |passed| if passed { "passed" } else { "FAILED" });
            Some(format!("The gate “{rule} {}” {verdict}. ", short_percent(*limit)))
        };
        checks.filter_map(sentence).collect()
    }

    pub fn outcome_definitions(&self) -> Definitions {
        let within = self.share_setting("safe_within", 0.05);
        let boxes = if self.setting("boxes").as_deref() == Some("all") { "any" } else { "the top" };
        let (results, rule) = match self.task.as_deref() {
            Some("detection") => (
                "The detections",
                format!(
                    "An output is not finite, or the number or labels of the detections change, or {boxes} detection's confidence, centre or size moves by more than {within}."
                ),
            ),
            Some("values") => (
                "All outputs",
                format!("An output is not finite, or one moves by more than {within} of the largest golden magnitude."),
            ),
            _ => (
                "All scores",
                format!(
                    "A score is not finite, or the top class changes, or the probability of the golden top class moves by more than {within} of its golden value."
                ),
            ),
        };
        vec![
            ("Golden", "The run with no fault, in the chosen number format.".into()),
            ("Unsafe", rule),
            (
                "Masked",
                format!("{results} equal golden. The split between Masked and Safe depends on the order of summation."),
            ),
            ("Safe", "Neither Masked nor Unsafe.".into()),
            (
                "Top-1 changed",
                "The top class is not the golden one (SDC-1). Like “not finite”, it is a part of Unsafe.".into(),
            ),
        ]
    }
}

fn parse<T: DeserializeOwned>(path: &Path, json: &str) -> Result<T> {
    serde_json::from_str(json)
        .map_err(|cause| Error::file(path, format!("this is no summary that can be reported: {cause}")))
}

fn short_percent(share: f64) -> String {
    format!("{}%", number(100.0 * share))
}

/// `value` as it would be typed after its flag.
pub fn typed(value: &Value) -> Option<String> {
    match value {
        Value::Null | Value::Bool(false) | Value::Object(_) => None,
        Value::String(text) => Some(text.clone()),
        Value::Array(items) if items.is_empty() => None,
        Value::Array(items) => Some(items.iter().filter_map(typed).collect::<Vec<_>>().join(",")),
        other => Some(other.to_string()),
    }
}
