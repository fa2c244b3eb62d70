//! The settings of `map`.

use std::path::PathBuf;

use super::faults::{FaultSettings, TargetSettings};
use super::field::{one_of, optional_path, with_default};
use super::group::Group;
use super::jobs::{JobSettings, OutputSettings, RunSettings};
use super::key::Key;
use super::request::Settings;
use super::share::Share;
use super::subject::SubjectSettings;
use crate::error::Result;
use crate::fault::FaultModel;

settings! {
    /// The settings of `map`.
    MapSettings [subject: SubjectSettings, targets: TargetSettings, output: OutputSettings]
    "Faults" {
        /// The fault model. A map is of flips, and a --fault-list may have any single faults
        fault: Option<FaultModel> = one_of("MODEL", vec![(FaultModel::Flip, None)]),
        /// Predict only the faults in this CSV file, and write predicted.csv in place of the whole map
        fault_list: Option<PathBuf> = optional_path("FILE"),
        /// Run N faults exactly to check the predictions, half of them from those that are predicted Unsafe
        check: u64 = with_default("N", "1000", str::parse),
        /// The confidence of the check's interval
        confidence: Share = with_default("SHARE", "95%", Share::proper),
    }
}

impl JobSettings for MapSettings {
    const COMMAND: &'static str = "map";

    fn output(&self) -> &OutputSettings {
        &self.output
    }
}

impl MapSettings {
    /// Parses `settings`, whose campaign file may have been written for `run`.
    pub fn new(settings: &Settings) -> Result<Self> {
        let (own, of_run) = (Self::keys(), RunSettings::keys());
        let others = of_run.iter().map(|key| key.name.as_str()).filter(|name| Key::find(&own, name).is_err());
        settings.typed(Self::COMMAND, &Vec::from_iter(others.chain(["fault", "shard"])))
    }

    /// The settings of a campaign of all the faults that the map predicts.
    pub fn faults(&self) -> Result<FaultSettings> {
        let (targets, fault_list) = (self.targets.clone(), self.fault_list.clone());
        let (fault, exhaustive) = (Some(FaultModel::Flip), fault_list.is_none());
        Ok(FaultSettings { targets, fault, exhaustive, fault_list, ..FaultSettings::fill(&[])? })
    }
}
