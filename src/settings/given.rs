//! The values that were given for some keys, from whichever source, before they are read as their types.

use std::ffi::OsString;

use super::key::{Form, Key};
use crate::error::{Error, Result};

/// One key's value.
#[derive(Clone)]
pub struct Given {
    pub key: Key,
    pub value: OsString,
    /// What starts a message about it, such as `campaign.toml: line 4: `. Empty for a flag.
    pub place: String,
}

impl Given {
    /// A value for the one of `command`'s `keys` that is called `name`.
    pub fn new(command: &str, keys: &[Key], name: &str, value: OsString, place: String) -> Result<Self> {
        let hint = match Key::find(keys, name) {
            Ok(key) => return Ok(Self { key: key.clone(), value, place }),
            Err(Some(nearest)) => format!("did you mean `{}`?", nearest.name),
            Err(None) => format!("the keys are the flags of `bitstorm {command} --help`"),
        };
        Err(Error::Usage(format!("{place}unknown key `{name}`; {hint}")))
    }

    pub fn refusal(&self, cause: impl std::fmt::Display) -> Error {
        Error::Usage(format!("{}{cause}", self.place))
    }

    /// A switch that is off is as good as not given.
    fn is_on(&self) -> bool {
        self.key.form != Form::Switch || self.value != "false"
    }

    /// Whether this, as a flag, takes the place of a campaign file's `other`.
    pub fn overrides(&self, other: &Self) -> bool {
        self.key.name == other.key.name || self.is_on() && self.key.conflicts_with(&other.key)
    }
}

/// Refuses settings that exclude each other, and one that lacks another that it needs.
pub fn check_together(given: &[Given], keys: &[Key]) -> Result<()> {
    let on: Vec<&Given> = given.iter().filter(|given| given.is_on()).collect();
    for (position, this) in on.iter().enumerate() {
        if let Some(other) = on[..position].iter().find(|other| other.key.conflicts_with(&this.key)) {
            return Err(this.refusal(format!("the argument '{}' cannot be used with '{}'", other.key, this.key)));
        }
        // What a flag has pushed out of a campaign file is not missed.
        if let Some(needed) = keys.iter().find(|key| Some(key.name.as_str()) == this.key.requires)
            && !on.iter().any(|other| other.key.name == needed.name || other.key.conflicts_with(needed))
        {
            return Err(this.refusal(format!("the argument '{}' needs '{needed}'", this.key)));
        }
    }
    Ok(())
}
