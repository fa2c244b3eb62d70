//! Finds the settings of a command by its name.

use super::group::Group;
use super::jobs::{JobSettings, ObserveSettings, RunSettings, SweepSettings};
use super::key::Key;
use super::map::MapSettings;

/// The keys of the settings of `command`, as a journal or a summary names it. An unknown command has none.
pub fn keys_of(command: &str) -> Vec<Key> {
    match command {
        RunSettings::COMMAND => RunSettings::keys(),
        SweepSettings::COMMAND => SweepSettings::keys(),
        ObserveSettings::COMMAND => ObserveSettings::keys(),
        MapSettings::COMMAND => MapSettings::keys(),
        _ => Vec::new(),
    }
}
