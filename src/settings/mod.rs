//! One typed struct of settings for each job, which flags, campaign files and the library all fill alike.
//!
//! A setting is declared once, as a field in `settings!`. The declaration gives its flag and help, its key in a
//! campaign file and in a summary, and whether it is part of a campaign's identity.

#[macro_use]
mod group;

mod array;
mod bursts;
mod commands;
mod corrupt;
mod faults;
mod field;
pub mod file;
mod given;
mod jobs;
mod key;
mod map;
mod mission;
mod protect;
mod protection;
mod recorded;
mod replay;
mod request;
mod shard;
mod share;
mod subject;
mod tolerance;
mod values;
mod variants;

pub use commands::keys_of;
pub use corrupt::{CorruptSettings, DamageSettings, SourceSettings};
pub use faults::{FaultSettings, Per, TargetSettings};
pub use group::Group;
pub use jobs::{
    GateSettings, JobSettings, MergeSettings, ObserveSettings, OutputSettings, PerFault, PredictSettings, RunSettings,
    SweepSettings,
};
pub use key::{Form, Key, Role};
pub use map::MapSettings;
pub use mission::{FIT_PER_HOURLY_UPSET, Mission, SECONDS_PER_HOUR, ScrubPeriod};
pub use protect::Protect;
pub use protection::ProtectSettings;
pub use recorded::Recorded;
pub use request::Settings;
pub use shard::Shard;
pub use share::Share;
pub use subject::{Boxes, InspectSettings, SubjectSettings};
pub use tolerance::Tolerance;
pub use values::{RateList, Storage, parse_threads};
pub use variants::Variants;
