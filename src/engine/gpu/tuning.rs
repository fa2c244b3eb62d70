//! Chooses a card's tile by a short timing, and remembers the choice. No count depends on it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::adapter::AdapterInfo;
use super::device::Device;
use super::network::NetworkEngine;
use super::profile::{Profile, TILES};
use crate::engine::Engine;
use crate::engine::Request;
use crate::engine::samples::networks::{Case, layers, places};
use crate::error::Result;
use crate::fault::{Fault, FaultKind};

/// The least length of a timed run, which hides the cost of a submission.
const ENOUGH: Duration = Duration::from_millis(30);

/// The profile for `device` when the user names none.
pub fn default_profile(device: &Arc<Device>) -> Profile {
    if device.info().software {
        return Profile::suited_to(device);
    }
    let case = layers(&[1, 3, 32, 32], &[(16, 1), (16, 1), (16, 1), (32, 2), (32, 1), (64, 2), (64, 1)], 8);
    let file = dirs::cache_dir().map(|cache| choice_file(&cache, device.info()));
    fastest(file.as_deref(), |profile| faults_per_second(device, profile, &case))
}

/// The cache file that stores the choice of tile. Each adapter, driver and release has its own.
fn choice_file(cache: &Path, info: &AdapterInfo) -> PathBuf {
    let key = format!("{} {} {} {}", info.name, info.driver, info.backend, env!("CARGO_PKG_VERSION"));
    cache.join("bitstorm").join(format!("tile-{:08x}.txt", crc32fast::hash(key.as_bytes())))
}

/// The hardware profile with the tile that `file` names, or else with that of the highest `rate`.
fn fastest(file: Option<&Path>, mut rate: impl FnMut(Profile) -> Result<f64>) -> Profile {
    let profiles = TILES.map(|(name, tile)| (name, Profile { tile, ..Profile::HARDWARE }));
    let remembered = file.and_then(|file| std::fs::read_to_string(file).ok());
    if let Some((_, profile)) = profiles.iter().find(|(name, _)| Some(*name) == remembered.as_deref().map(str::trim)) {
        return *profile;
    }
    let rates = profiles.into_iter().filter_map(|(name, profile)| Some((rate(profile).ok()?, name, profile)));
    // If no tile runs, the campaign meets the same error and reports it.
    let Some((_, name, profile)) = rates.max_by(|a, b| a.0.total_cmp(&b.0)) else { return Profile::HARDWARE };
    if let Some((file, folder)) = file.zip(file.and_then(Path::parent)) {
        // A cache that cannot be written only costs the next run a timing.
        let _ = std::fs::create_dir_all(folder).and_then(|()| std::fs::write(file, format!("{name}\n")));
    }
    profile
}

/// Times faults in the first layer, whose trials run all the others.
fn faults_per_second(device: &Arc<Device>, profile: Profile, case: &Case) -> Result<f64> {
    let mut engine =
        NetworkEngine::new(device.clone(), profile, case.network.clone(), case.dataset.clone(), case.rule, &())?;
    let (place, elements, _) = places(&case.network)[0];
    let mut time = |count: usize| {
        let fault = |number| Fault { index: (number % elements) as u32, bit: 31, kind: FaultKind::Flip };
        let (faults, started): (Vec<_>, _) = ((0..count).map(fault).collect(), Instant::now());
        engine.run(Request::faults(place, &faults), &()).map(|_| started.elapsed())
    };
    // The first run compiles the kernels.
    time(1)?;
    let mut count = 1;
    while time(count)? < ENOUGH {
        count *= 2;
    }
    Ok(count as f64 / time(count)?.min(time(count)?).as_secs_f64())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::gpu::test_device;
    use crate::error::Error;

    #[test]
    fn the_fastest_tile_that_runs_is_remembered_for_its_driver() {
        let (cache, info) = (tempfile::tempdir().unwrap(), test_device().info().clone());
        let file = choice_file(cache.path(), &info);
        let rate = |profile: Profile| match profile.tile {
            Some(tile) => Ok(100.0 / tile.channels as f64),
            None => Err(Error::OutOfDeviceMemory),
        };
        assert_eq!(fastest(Some(&file), rate).tile, TILES[1].1);
        assert_eq!(fastest(Some(&file), |_| panic!("timed again")).tile, TILES[1].1);
        assert_ne!(file, choice_file(cache.path(), &AdapterInfo { driver: "newer".into(), ..info }));

        std::fs::write(&file, "64x").unwrap();
        assert_eq!(fastest(Some(&file), rate).tile, TILES[1].1, "a damaged file is timed again");
        assert_eq!(fastest(Some(&file.join("not a folder")), rate).tile, TILES[1].1);
    }

    #[test]
    fn a_tile_can_be_timed() {
        let case = layers(&[1, 3, 8, 8], &[(16, 1); 3], 4);
        assert!(faults_per_second(&test_device(), Profile::HARDWARE, &case).unwrap().is_normal());
    }
}
