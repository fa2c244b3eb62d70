//! The campaign file in a result folder, which repeats the folder's campaign.

use std::fs;
use std::path::Path;

use crate::error::Result;
use crate::results::files;
use crate::settings::{Recorded, Shard, file};

/// The first line of a campaign file starts with this if bitstorm wrote it. Only such a file may be replaced.
const OURS: &str = "# Written by bitstorm.";

/// The name of bitstorm's campaign file in `folder`. A `campaign.toml` that the user wrote keeps that name.
fn name(folder: &Path) -> &'static str {
    let is_taken = fs::read(folder.join("campaign.toml")).is_ok_and(|text| !text.starts_with(OURS.as_bytes()));
    if is_taken { "campaign-as-run.toml" } else { "campaign.toml" }
}

pub fn write(folder: &Path, command: &str, settings: &Recorded, shard: Shard) -> Result<()> {
    // A plan that the folder holds is named without its path, so that the campaign file runs after the folder has moved.
    let settings = settings.with_plans(|path| {
        let name = Path::new(path).file_name().unwrap_or_default();
        let is_here = fs::read(folder.join(name)).is_ok_and(|here| fs::read(path).is_ok_and(|plan| plan == here));
        if is_here { name.to_string_lossy().into() } else { path.into() }
    });
    let (name, settings) = (name(folder), file::text(&settings, shard)?);
    let text = format!("{OURS} To repeat: bitstorm {command} {name} --out FOLDER\n{settings}");
    files::write(&folder.join(name), text.as_bytes())
}

/// The values in the campaign file of `folder` that are text, such as its paths. A missing file has none.
pub fn texts(folder: &Path) -> Vec<String> {
    let text = fs::read_to_string(folder.join(name(folder))).unwrap_or_default();
    let table: toml::Table = text.parse().unwrap_or_default();
    table.values().filter_map(|value| Some(value.as_str()?.to_owned())).collect()
}
