//! What is known of a setting whatever its type: enough to show its help, find it by name and compare it.

use std::fmt;

use super::share::Share;

/// One setting.
#[derive(Clone, Debug, Default)]
pub struct Key {
    /// As its flag has it, without the two dashes.
    pub name: String,
    pub help: String,
    /// The part of the help that lists it.
    pub heading: &'static str,
    /// What stands for its value in the help, as `N` does in `--count <N>`.
    pub value_name: &'static str,
    pub form: Form,
    pub role: Role,
    /// Every value that it takes, each with its help. Empty unless they are few.
    pub choices: Vec<(String, Option<&'static str>)>,
    pub default: Option<&'static str>,
    pub is_required: bool,
    /// Whether a value may start with a minus sign, and so look like a flag.
    pub is_signed: bool,
    /// The settings that cannot be given with it. It is enough for one of the two to name the other.
    pub conflicts: Vec<&'static str>,
    pub requires: Option<&'static str>,
}

/// How a value is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Form {
    #[default]
    One,
    /// Items with commas between them.
    List,
    /// In a campaign file it is relative to that file.
    Path,
    /// A flag without a value, and elsewhere `true` or `false`.
    Switch,
}

/// What a setting has to do with a campaign's results.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// Another value makes another campaign, which cannot resume this one or be merged with it.
    #[default]
    Identity,
    /// It is recorded, but leaves the counts as they are. So does a path, since files are compared by their hashes.
    Free,
    /// It concerns one invocation alone, and is not recorded.
    Invocation,
}

impl Key {
    /// Whether `value`, as it is recorded, is what the setting has if it is not given.
    pub fn is_default(&self, value: &str) -> bool {
        let share = |text: &str| text.parse::<Share>().ok();
        self.default.is_some_and(|default| default == value || default.ends_with('%') && share(default) == share(value))
    }

    pub fn conflicts_with(&self, other: &Self) -> bool {
        self.conflicts.contains(&other.name.as_str()) || other.conflicts.contains(&self.name.as_str())
    }

    /// The one of `keys` that `name` stands for, however it is spelt, or else the nearest if any is near.
    pub fn find<'a>(keys: &'a [Self], name: &str) -> Result<&'a Self, Option<&'a Self>> {
        let name = Self::normalise(name);
        let likeness = |key: &Self| strsim::jaro_winkler(&key.name, &name);
        let nearest =
            || keys.iter().filter(|key| likeness(key) > 0.75).max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
        keys.iter().find(|key| key.name == name).ok_or_else(nearest)
    }

    pub fn normalise(name: &str) -> String {
        name.trim().trim_start_matches("--").to_lowercase().replace('_', "-")
    }
}

impl fmt::Display for Key {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.form {
            Form::Switch => write!(out, "--{}", self.name),
            _ => write!(out, "--{} <{}>", self.name, self.value_name),
        }
    }
}
