//! Keeps copies of files that came from memory in a result folder, so that the folder's campaign file runs.

use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::error::{Error, Result};
use crate::lifecycle::campaign_file;
use crate::report;
use crate::results::{Preamble, files};
use crate::settings::Shard;
use crate::subject::sha256_of;

/// The subfolder of a result that keeps the copies.
const COPIES: &str = "inputs";

/// A file that exists only in memory.
pub struct Contents<'a> {
    /// The setting that would give the file's path, such as `fault_list`.
    pub setting: &'a str,
    /// The file's name in a result folder.
    pub name: &'a str,
    /// What the file holds.
    pub bytes: &'a [u8],
}

impl Contents<'_> {
    fn is_at(&self, path: &Path) -> bool {
        fs::metadata(path).is_ok_and(|file| file.len() == self.bytes.len() as u64)
            && fs::read(path).is_ok_and(|found| found == self.bytes)
    }

    fn write(&self, path: &Path) -> Result<()> {
        path.parent().map_or(Ok(()), files::create_folder)?;
        files::write(path, self.bytes)
    }
}

/// Runs a `job` that writes its results into `folder`, and gives it the path of a copy of each of `all`. The copies are
/// written first, since the job may be killed at any time.
///
/// The folder may hold another campaign, whose files must outlast a refusal. So a name that is taken gets a hash at
/// first, and a file that no campaign file names in the end is removed again.
pub fn with_copies<T>(folder: &Path, all: &[Contents<'_>], job: impl FnOnce(Vec<PathBuf>) -> Result<T>) -> Result<T> {
    let store = folder.join(COPIES);
    let new_folders = Vec::from_iter([&store, folder].into_iter().filter(|path| !path.exists()));
    let mut provisional = Vec::new();
    let place = |contents: &Contents<'_>| {
        let mut path = store.join(contents.name);
        if !contents.is_at(&path) {
            if path.exists() {
                let (stem, ending) = contents.name.split_once('.').unwrap_or((contents.name, ""));
                path = store.join(format!("{stem}-{:.16}.{ending}", sha256_of(contents.bytes)));
            }
            contents.write(provisional.push_mut(path.clone()))?;
        }
        Ok(path)
    };
    let mut result = all.iter().map(place).collect::<Result<_>>().and_then(job);
    if matches!(result, Ok(_) | Err(Error::Interrupted)) {
        result = keep(folder, all).and(result);
    }
    // Tidy up. A failure to remove a spare copy is harmless, and a new folder is removed only if it is empty.
    let named = Vec::from_iter(campaigns(folder).iter().flat_map(|(campaign, _)| campaign_file::texts(campaign)));
    let is_named = |path: &Path| named.iter().any(|text| Path::new(text).file_name() == path.file_name());
    provisional.iter().filter(|path| !is_named(path)).for_each(|path| _ = fs::remove_file(path));
    new_folders.into_iter().for_each(|path| _ = fs::remove_dir(path));
    result
}

/// Stores `all` under their plain names in `folder`, and points the summary and the campaign file of each campaign that
/// ran on them to those copies.
pub fn keep(folder: &Path, all: &[Contents<'_>]) -> Result<()> {
    if all.is_empty() {
        return Ok(());
    }
    let (hashes, mut changed) = (Vec::from_iter(all.iter().map(|it| sha256_of(it.bytes))), Vec::new());
    for (campaign, depth) in campaigns(folder) {
        let Some(mut summary) = files::read_summary(&campaign) else { continue };
        let Ok(preamble) = Preamble::deserialize(&summary) else { continue };
        let recorded = |contents: &Contents<'_>| preamble.campaign.sha256.get(contents.setting);
        // In a comparison, only the schemes that bound activations read `calibrate`.
        let used = all.iter().zip(&hashes).filter(|(it, _)| it.setting != "calibrate" || recorded(it).is_some());
        if used.clone().any(|(contents, hash)| recorded(contents) != Some(hash)) {
            continue;
        }
        let mut settings = preamble.campaign.settings.clone();
        for (contents, _) in used {
            let path = folder.join(COPIES).join(contents.name);
            if !contents.is_at(&path) {
                contents.write(&path)?;
            }
            let absolute = std::path::absolute(&path).map_err(|cause| Error::file(&path, cause))?;
            summary["campaign"][contents.setting] = absolute.to_string_lossy().into();
            // A relative path lets the campaign file run after the folder has moved.
            let relative = format!("{}{COPIES}/{}", "../".repeat(depth), contents.name);
            settings = settings.with(&serde_json::json!({ contents.setting: relative }));
        }
        files::write_summary(&campaign, &summary)?;
        let shard = preamble.shard.map_or(Shard::WHOLE, |state| state.shard);
        campaign_file::write(&campaign, &preamble.command, &settings, shard)?;
        changed.push(campaign);
    }
    if changed.first().is_some_and(|first| first != folder) {
        changed.push(folder.into());
    }
    changed
        .iter()
        .filter(|own| own.join(report::NAME).exists())
        .try_for_each(|own| report::write(&[own], own).map(drop))
}

/// The folders with a journal or a map among `folder` and its subfolders, each with its depth. The subfolders hold a
/// comparison's variants, or a protected campaign's run with no protection.
fn campaigns(folder: &Path) -> Vec<(PathBuf, usize)> {
    let (mut found, mut level) = (Vec::new(), vec![folder.to_owned()]);
    let is_map = |own: &Path| files::read_summary(own).is_some_and(|summary| summary["command"] == "map");
    for depth in 0..=2 {
        found.extend(
            level.iter().filter(|own| own.join(files::JOURNAL).exists() || is_map(own)).map(|own| (own.clone(), depth)),
        );
        let entries = level.iter().filter(|_| depth < 2).flat_map(fs::read_dir).flatten().flatten();
        level = entries.map(|entry| entry.path()).collect();
    }
    found
}
