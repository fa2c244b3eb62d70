//! Settings as the library takes them.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use clap::{Args, Command, FromArgMatches};

use super::file;
use crate::error::{Error, Result};

/// What to run. Each setting has the name, the values and the default of the command line's flag.
///
/// Nothing is checked until the settings are used.
///
/// ```
/// let settings = bitstorm::Settings::new("net.onnx", "images.npy").set("format", "int8").set("exhaustive", "true");
/// ```
#[derive(Clone, Debug)]
pub struct Settings {
    file: Option<PathBuf>,
    values: Vec<(String, OsString)>,
}

impl Settings {
    /// The default campaign on a model's file, and a file or folder of inputs.
    pub fn new(model: impl AsRef<Path>, data: impl AsRef<Path>) -> Self {
        Self { file: None, values: Vec::new() }.set("model", model.as_ref()).set("data", data.as_ref())
    }

    /// The settings in a campaign file.
    pub fn from_file(path: impl AsRef<Path>) -> Self {
        Self { file: Some(path.as_ref().to_owned()), values: Vec::new() }
    }

    /// Gives the flag `name` a value, in place of any that it had. A switch takes `"true"` or `"false"`.
    #[must_use]
    pub fn set(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.values.retain(|(known, _)| known != name);
        self.values.push((name.to_owned(), value.as_ref().to_owned()));
        self
    }

    /// Reads the settings as the options of the command `name`.
    pub(crate) fn parse<T: Args + FromArgMatches>(&self, name: &'static str) -> Result<T> {
        let usage = |error| Error::Usage(file::plain(&error));
        let command = T::augment_args(Command::new(name).no_binary_name(true));
        let (mut flags, mut switched_off) = (Vec::new(), Vec::new());
        for (key, value) in &self.values {
            let arg = file::find(&command, key).map_err(Error::Usage)?;
            let mut flag = OsString::from(format!("--{}", arg.get_long().unwrap_or_default()));
            match (arg.get_action().takes_values(), value.to_str()) {
                (false, Some("true")) => flags.push(flag),
                (false, Some("false")) => switched_off.push(flag),
                _ => {
                    flag.extend([OsStr::new("="), value]);
                    flags.push(flag);
                }
            }
        }
        if let Some(path) = &self.file {
            let given = command.clone().ignore_errors(true).try_get_matches_from(&flags).map_err(usage)?;
            flags.extend(file::flags(path, &command, &given)?.into_iter().filter(|flag| !switched_off.contains(flag)));
        }
        T::from_arg_matches(&command.try_get_matches_from(flags).map_err(usage)?).map_err(usage)
    }
}
