//! Settings as a caller gives them, on the command line or through the library.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::file;
use super::given::{Given, check_together};
use super::group::Group;
use super::jobs::JobSettings;
use super::key::Key;
use crate::error::Result;

/// What to run. Each setting has the name, the values and the default of the command line's flag.
///
/// Nothing is checked until the settings are used.
///
/// ```
/// let settings = bitstorm::Settings::new("net.onnx", "images.npy").set("format", "int8").set("exhaustive", "true");
/// ```
#[derive(Clone, Debug)]
pub struct Settings {
    pub(crate) file: Option<PathBuf>,
    values: Vec<(String, OsString)>,
}

impl Settings {
    pub(crate) const NONE: Self = Self { file: None, values: Vec::new() };

    /// The default campaign on a model's file, and a file or folder of inputs.
    pub fn new(model: impl AsRef<Path>, data: impl AsRef<Path>) -> Self {
        Self::NONE.set("model", model.as_ref()).set("data", data.as_ref())
    }

    /// The settings in a campaign file.
    pub fn from_file(path: impl AsRef<Path>) -> Self {
        Self { file: Some(path.as_ref().to_owned()), values: Vec::new() }
    }

    /// Gives the flag `name` a value, in place of any that it had. A switch takes `"true"` or `"false"`.
    #[must_use]
    pub fn set(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.values.retain(|(known, _)| Key::normalise(known) != Key::normalise(name));
        self.values.push((name.to_owned(), value.as_ref().to_owned()));
        self
    }

    /// Parses and checks these values as the settings of a job.
    pub(crate) fn for_job<S: JobSettings>(&self) -> Result<S> {
        self.typed(S::COMMAND, S::PASSED_OVER)
    }

    /// Parses and checks these values as the settings of `command`. A campaign file's keys in `passed_over` are
    /// ignored.
    pub(crate) fn typed<G: Group>(&self, command: &str, passed_over: &[&str]) -> Result<G> {
        G::fill(&self.given::<G>(command, passed_over)?)
    }

    /// The values of the flags and of the campaign file together, where flags override the file. Fails if any conflict.
    pub(super) fn given<G: Group>(&self, command: &str, passed_over: &[&str]) -> Result<Vec<Given>> {
        let keys = G::keys();
        let own =
            self.values.iter().map(|(name, value)| Given::new(command, &keys, name, value.clone(), String::new()));
        let own = own.collect::<Result<Vec<_>>>()?;
        let from_file = self.file.as_ref().map(|path| file::read(path, command, &keys, passed_over));
        let mut given = from_file.transpose()?.unwrap_or_default();
        given.retain(|in_file| !own.iter().any(|own| own.overrides(in_file)));
        given.extend(own);
        check_together(&given, &keys)?;
        Ok(given)
    }
}
