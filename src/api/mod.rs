//! Runs every job, from its settings to its files and its verdict.
//!
//! The command line, the Rust library and the Python package only translate: settings in, a [`Finished`] job out.

mod comparison;
pub mod copies;
pub mod corrupt;
mod finished;
pub mod library;
mod merge;
pub mod predict;

pub use finished::{Finished, Results, Status};
pub use merge::merge;

use crate::error::Result;
use crate::monitor::Monitor;
use crate::settings::{
    MapSettings, ObserveSettings, OutputSettings, RunSettings, Settings, SubjectSettings, SweepSettings, Variants,
};
use crate::subject::InMemory;

/// A kind of job that writes a result folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Command {
    Run,
    Sweep,
    Observe,
    Map,
}

/// A job whose settings have been read and checked. A list of schemes or formats makes a variant for each.
pub enum Job {
    Run(Variants<RunSettings>),
    Sweep(Variants<SweepSettings>),
    Observe(Box<ObserveSettings>),
    Map(Box<MapSettings>),
}

impl Job {
    pub fn new(command: Command, settings: &Settings) -> Result<Self> {
        Ok(match command {
            Command::Run => Self::Run(settings.variants()?),
            Command::Sweep => Self::Sweep(settings.variants()?),
            Command::Observe => Self::Observe(Box::new(settings.for_job()?)),
            Command::Map => Self::Map(Box::new(MapSettings::new(settings)?)),
        })
    }

    /// The settings of the model and the device. In a comparison they are those of its first variant.
    pub fn subject(&self) -> &SubjectSettings {
        match self {
            Self::Run(variants) => &variants.first().subject,
            Self::Sweep(variants) => &variants.first().subject,
            Self::Observe(settings) => &settings.subject,
            Self::Map(settings) => &settings.subject,
        }
    }

    /// The output settings of the whole job. In a comparison, their folder is the parent of the variants' subfolders.
    pub fn output(&self) -> OutputSettings {
        match self {
            Self::Run(variants) => variants.output(),
            Self::Sweep(variants) => variants.output(),
            Self::Observe(settings) => settings.output.clone(),
            Self::Map(settings) => settings.output.clone(),
        }
    }

    /// Runs or resumes the job, or reports it if it is finished, and writes its files and its report into its folder.
    ///
    /// A failed gate or verification is not an error here: [`Finished::status`] reports it.
    pub fn carry_out(self, memory: InMemory<'_>, monitor: &dyn Monitor) -> Result<Finished> {
        let folder = self.output().out;
        let results = match self {
            Self::Run(Variants::One(settings)) => Results::Run(Box::new(crate::run::run(&settings, memory, monitor)?)),
            Self::Run(Variants::Several(all)) => comparison::run(all, folder.as_deref(), memory, monitor)?,
            Self::Sweep(Variants::One(settings)) => {
                Results::Sweep(Box::new(crate::sweep::sweep(&settings, memory, monitor)?))
            }
            Self::Sweep(Variants::Several(all)) => comparison::sweep(all, folder.as_deref(), memory, monitor)?,
            Self::Observe(settings) => Results::Observe(Box::new(crate::observe::observe(&settings, memory, monitor)?)),
            Self::Map(settings) => Results::Map(Box::new(crate::map::map(&settings, memory, monitor)?)),
        };
        Finished::new(results, folder.as_deref())
    }
}
