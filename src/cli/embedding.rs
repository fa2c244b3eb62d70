//! The commands as the Python package calls them: settings and contents in, JSON and text out, and nothing printed.
//!
//! This module is not part of the library's stable interface. It changes together with the crate in `python/`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::devices;
pub use crate::api::copies::{Contents, keep as keep_copies};
use crate::api::{self, Job, copies};
pub use crate::engine::own_rule::OwnRule;
use crate::error::{Error, Result};
use crate::fault::Place;
use crate::fault::site::Site;
use crate::fault::target::Target;
use crate::model::tensor::TensorId;
pub use crate::monitor::{Monitor, Progress};
use crate::number::{Codec, Format};
use crate::settings::{InspectSettings, Settings};
use crate::subject::inspection::Inspection;
use crate::subject::{InMemory, damage};

/// A command, its settings by the names of their flags, and the files that exist only in memory.
pub struct Request<'a> {
    pub command: &'a str,
    pub settings: &'a [(String, OsString)],
    /// The in-memory files. The model, the data and the labels are read from memory. Any other file is read from the
    /// path in `settings`, or from its copy in `keep_in`.
    pub contents: &'a [Contents<'a>],
    /// The result folder, if it is to keep copies of `contents`.
    pub keep_in: Option<&'a Path>,
    /// The function that the setting `own-rule` names.
    pub rule: Option<&'a OwnRule>,
}

/// A command's result: the JSON that the command line prints with `--json`, and the text that it prints without.
pub type Answer = (String, String);

/// Carries out `run`, `sweep`, `observe`, `map`, `predict` or `corrupt`.
pub fn carry_out(request: &Request<'_>, monitor: &dyn Monitor) -> Result<Answer> {
    let given = settings(request.settings);
    let Some(folder) = request.keep_in else { return answer(request, &given, monitor) };
    copies::with_copies(folder, request.contents, |paths| {
        let copies = request.contents.iter().zip(paths);
        answer(request, &copies.fold(given, |given, (contents, path)| given.set(contents.setting, path)), monitor)
    })
}

fn answer(
    &Request { command, contents, rule, .. }: &Request<'_>,
    settings: &Settings,
    monitor: &dyn Monitor,
) -> Result<Answer> {
    let [model, data, labels] =
        ["model", "data", "labels"].map(|setting| Some(contents.iter().find(|it| it.setting == setting)?.bytes));
    let memory = InMemory { model, inputs: crate::dataset::InMemory { data, labels }, rule };
    if command == "predict" {
        let found = api::predict::predict(&settings.typed(command, &[])?, memory, None, monitor)?;
        return Ok((json(&found)?, found.csv));
    }
    if command == "corrupt" {
        return Ok((json(&api::corrupt::corrupt(&settings.typed(command, &[])?, monitor)?)?, String::new()));
    }
    let command = command.parse().map_err(|_| Error::Usage(format!("there is no command `{command}`")))?;
    let finished = Job::new(command, settings)?.carry_out(memory, monitor)?;
    finished.status()?;
    Ok((json(&finished)?, finished.text()?))
}

/// What `inspect --json` prints.
pub fn inspect(model: &Path, given: &[(String, OsString)]) -> Result<String> {
    json(&Inspection::of_file(model, &settings(given).typed::<InspectSettings>("inspect", &[])?)?)
}

/// A tensor that its caller stores, such as a parameter of a PyTorch module.
#[derive(serde::Deserialize)]
struct HeldTensor {
    name: String,
    layer: String,
    target: String,
    shape: Vec<usize>,
    /// A float's name, or else `intN` or `uintN` for integers with these scales and zero points.
    format: String,
    scales: Vec<f32>,
    zero_points: Vec<i32>,
    /// How many consecutive elements share a scale.
    run: usize,
}

impl HeldTensor {
    fn site(self, position: usize) -> Result<Site> {
        let format = match if self.format == "f64-high" { Format::F64High } else { self.format.parse()? } {
            Format::Int { width, .. } => Format::Levels { width, signed: true },
            Format::Uint { width } => Format::Levels { width, signed: false },
            float => float,
        };
        let target = Target::ALL.into_iter().find(|target| target.name() == self.target);
        let site = Site::new(&self.name, Place::Stored(TensorId(position)), target, &self.shape, format.bits());
        let codec = Codec { steps: self.scales, zero_points: self.zero_points, run: self.run, ..Codec::plain(format) };
        Ok(Site { layer: self.layer, quantised: !format.is_float(), meaning: codec.into(), ..site })
    }
}

/// The masks that the faults in the settings `given` have in some `tensors`, which are a JSON list of their
/// descriptions. Each faulty tensor has its name, and the element, AND, OR and XOR of each mask.
pub fn masks(tensors: &str, given: &[(String, OsString)]) -> Result<Vec<(String, Vec<u32>)>> {
    let tensors: Vec<HeldTensor> = serde_json::from_str(tensors).map_err(|cause| Error::Invalid(cause.to_string()))?;
    let sites: Vec<Site> = tensors.into_iter().zip(0..).map(|(tensor, at)| tensor.site(at)).collect::<Result<_>>()?;
    let masks = damage::masks(&settings(given).typed("corrupt", &[])?, &sites)?.into_iter().map(|(site, masks)| {
        (site.name.clone(), masks.into_iter().flat_map(|(index, mask)| [index, mask.and, mask.or, mask.xor]).collect())
    });
    Ok(masks.collect())
}

/// The list that `devices --json` prints.
pub fn devices() -> Result<String> {
    json(&devices::rows())
}

/// Writes the report on one result folder, or the comparison of several, into `out`.
pub fn report(folders: &[PathBuf], out: &Path) -> Result<PathBuf> {
    crate::report::write(folders, out)
}

/// Runs the command line on `arguments`, of which the first is the program's name, and returns the exit status.
pub fn command_line(arguments: Vec<OsString>) -> u8 {
    super::execute(arguments)
}

fn settings(given: &[(String, OsString)]) -> Settings {
    given.iter().fold(Settings::NONE, |settings, (name, value)| settings.set(name, value))
}

fn json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(|cause| Error::Invalid(format!("the result cannot be given as JSON: {cause}")))
}
