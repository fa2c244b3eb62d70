//! What is known of a setting whatever its type: enough to show its help, find it by name and compare it.

use std::fmt;

use super::share::Share;

/// The description of one setting, without its value.
#[derive(Clone, Debug, Default)]
pub struct Key {
    /// The name as in its flag, without the two dashes.
    pub name: String,
    pub help: String,
    /// The heading in `--help` under which the setting is listed.
    pub heading: &'static str,
    /// The placeholder for the value in `--help`, such as `N` in `--count <N>`.
    pub value_name: &'static str,
    pub form: Form,
    pub role: Role,
    /// Every value that the setting takes, each with its help. It is empty unless the setting is a choice among a few.
    pub choices: Vec<(String, Option<&'static str>)>,
    pub default: Option<&'static str>,
    pub is_required: bool,
    /// Whether a value may start with a minus sign, and so look like a flag.
    pub is_signed: bool,
    /// The settings that cannot be given together with this one. It is enough for one of the two to name the other.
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
    /// A list of schemes and plan files. A file is treated as a [`Self::Path`] is.
    Protections,
    /// A file or folder. In a campaign file, the path is relative to that file.
    Path,
    /// A flag without a value. In a campaign file or the library it is `true` or `false`.
    Switch,
}

/// Whether a setting affects a campaign's counts, and whether it is recorded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// The setting is part of the campaign's identity: campaigns that differ in it cannot be resumed or merged with
    /// each other.
    #[default]
    Identity,
    /// The setting is recorded, but does not affect the counts. Paths have this role, since files are compared by their
    /// hashes.
    Free,
    /// The setting concerns only one invocation, and is not recorded.
    Invocation,
}

impl Key {
    /// Whether `value`, in its recorded form, is the setting's default.
    pub fn is_default(&self, value: &str) -> bool {
        let share = |text: &str| text.parse::<Share>().ok();
        self.default.is_some_and(|default| default == value || default.ends_with('%') && share(default) == share(value))
    }

    pub fn conflicts_with(&self, other: &Self) -> bool {
        self.conflicts.contains(&other.name.as_str()) || other.conflicts.contains(&self.name.as_str())
    }

    /// Finds the key called `name`, ignoring case, leading dashes and `_` for `-`. The error holds the most similar
    /// key, if any is close.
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
