//! Expands a list of protection schemes or number formats into the settings of one job for each.

use std::path::{Path, PathBuf};

use super::given::Given;
use super::jobs::{JobSettings, OutputSettings};
use super::protect::{self, Protect};
use super::request::Settings;
use super::values::Storage;
use crate::error::{Error, Result};

type ProtectTest = fn(&Protect) -> bool;

/// The settings that only some items of `--protect` take, each with the test for such an item.
const FOR_SOME: [(&[&str], ProtectTest); 2] =
    [(&["calibrate", "clip-margin"], Protect::may_have_guards), (&["schemes"], |item| *item == Protect::Auto)];

pub enum Variants<S> {
    One(Box<S>),
    /// Each variant's name and settings. The name is also that of its subfolder of `--out`.
    Several(Vec<(String, S)>),
}

impl<S: JobSettings> Variants<S> {
    pub fn first(&self) -> &S {
        match self {
            Self::One(settings) => settings,
            Self::Several(all) => &all[0].1,
        }
    }

    /// The output settings of the whole job. For several variants, the folder is the parent of their subfolders.
    pub fn output(&self) -> OutputSettings {
        let mut output = self.first().output().clone();
        if let Self::Several(_) = self {
            output.out = output.out.as_deref().and_then(Path::parent).map(Path::to_owned);
        }
        output
    }
}

impl Settings {
    /// Parses and checks these values as one job, or as one job for each combination of the formats and schemes that
    /// they list.
    pub(crate) fn variants<S: JobSettings>(&self) -> Result<Variants<S>> {
        let given = self.given::<S>(S::COMMAND, S::PASSED_OVER)?;
        let formats = items(&given, "format", |text| text.parse::<Storage>().ok())?;
        let schemes = items(&given, "protect", |text| text.parse::<Protect>().ok())?;
        if formats.len() * schemes.len() == 1 {
            return Ok(Variants::One(Box::new(S::fill(&given)?)));
        }
        let mut variants: Vec<(String, S)> = Vec::new();
        for (format, scheme) in formats.iter().flat_map(|format| schemes.iter().map(move |scheme| (format, scheme))) {
            let name = Vec::from_iter([format, scheme].into_iter().flatten().map(|item| folder_name(item))).join("_");
            if variants.iter().any(|(earlier, _)| earlier.eq_ignore_ascii_case(&name)) {
                return Err(Error::Usage(format!(
                    "--protect: two items would share the subfolder {name}; rename a plan"
                )));
            }
            let mut own: Vec<Given> = given.clone();
            for (names, is_for) in FOR_SOME {
                let takes = |scheme: &Option<String>| scheme.iter().flat_map(|it| it.parse()).any(|it| is_for(&it));
                let is_spared = schemes.iter().any(takes) && !takes(scheme);
                own.retain(|given| !(is_spared && names.contains(&given.key.name.as_str())));
            }
            for given in &mut own {
                match (given.key.name.as_str(), format, scheme) {
                    ("format", Some(item), _) | ("protect", _, Some(item)) => given.value = item.into(),
                    ("out", ..) if !given.value.is_empty() => given.value = Path::new(&given.value).join(&name).into(),
                    _ => {}
                }
            }
            variants.push((name, S::fill(&own)?));
        }
        Ok(Variants::Several(variants))
    }
}

fn plan_path(item: &str) -> Option<PathBuf> {
    if let Ok(Protect::Plan { path, .. }) = item.parse() { Some(path) } else { None }
}

/// What an item of a list adds to the name of its variant. A plan adds the name of its file, without the ending.
fn folder_name(item: &str) -> String {
    match plan_path(item) {
        Some(path) => path.file_stem().unwrap_or_default().to_string_lossy().replace('.', "-"),
        None if cfg!(windows) => item.replace(':', "-"),
        None => item.into(),
    }
}

/// The items of the setting `name`, or a single `None` if it is not a list. An item that does not parse is kept, for
/// the setting's own parser to refuse.
fn items<T: PartialEq>(given: &[Given], name: &str, read: fn(&str) -> Option<T>) -> Result<Vec<Option<String>>> {
    let text = given.iter().rfind(|given| given.key.name == name).map(|given| given.value.to_string_lossy());
    let Some(items) = text.map(|text| protect::items(&text)).filter(|items| items.len() > 1) else {
        return Ok(vec![None]);
    };
    let tidy = |item: String| if plan_path(&item).is_some() { item } else { item.to_lowercase().replace(' ', "") };
    let items: Vec<String> = items.into_iter().map(tidy).collect();
    for (position, item) in items.iter().enumerate() {
        if read(item).is_some() && items[..position].iter().any(|earlier| read(earlier) == read(item)) {
            return Err(Error::Usage(format!("--{name} names {item} twice")));
        }
    }
    Ok(items.into_iter().map(Some).collect())
}
