//! A result folder, and what every kind of summary has in common.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};
use crate::results::{Preamble, Verification, files};
use crate::text;

pub struct Folder {
    pub path: PathBuf,
    pub preamble: Preamble,
    doubts: Doubts,
    json: String,
}

/// The keys of a summary that give reasons to doubt it.
#[derive(Deserialize)]
struct Doubts {
    #[serde(default)]
    warnings: Vec<String>,
    verify: Option<Verification>,
}

impl Folder {
    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(files::SUMMARY);
        if !path.is_file() {
            let cause = "holds no summary.json; name the --out folder of run, sweep, observe, map or code";
            return Err(Error::file(folder, cause));
        }
        let json = text::read(&path)?;
        let preamble: Preamble = parse(folder, &json)?;
        if preamble.format_version > Preamble::FORMAT_VERSION {
            return Err(Error::file(path, format!("format {} needs a newer bitstorm", preamble.format_version)));
        }
        Ok(Self { path: folder.to_owned(), preamble, doubts: parse(folder, &json)?, json })
    }

    /// Parses the folder's summary as `T`, which may have only some of its keys.
    pub fn summary<T: DeserializeOwned>(&self) -> Result<T> {
        parse(&self.path, &self.json)
    }

    pub fn settings<S: DeserializeOwned>(&self) -> Result<S> {
        self.preamble.campaign.settings.typed().map_err(|cause| Error::file(self.path.join(files::SUMMARY), cause))
    }

    pub fn notices(&self) -> Vec<String> {
        notices(&self.preamble, self.doubts.verify.as_ref())
    }

    pub fn warnings(&self) -> Vec<String> {
        self.doubts.warnings.iter().map(|warning| format!("The run warned: {warning}.")).collect()
    }
}

/// What a reader must know before believing the results with this preamble and verification.
pub fn notices(preamble: &Preamble, verify: Option<&Verification>) -> Vec<String> {
    let mut notices = Vec::new();
    match (preamble.complete || preamble.dry_run, &preamble.shard) {
        (true, _) => {}
        (false, Some(state)) => notices.push(format!("This is one shard ({}), not the whole. Join the shards with bitstorm merge.", state.shard)),
        (false, None) => notices.push(
            "This is incomplete, and its figures may be far from the final ones. Run the same command again to finish it.".into(),
        ),
    }
    if verify.is_some_and(|verify| !verify.passed) {
        notices.push("The reference engine disagrees with these counts (--verify). Do not use them.".into());
    }
    if !preamble.mixed.is_empty() {
        notices.push("The counts come from more than one device, driver or release; summary.json lists them.".into());
    }
    notices
}

fn parse<T: DeserializeOwned>(folder: &Path, json: &str) -> Result<T> {
    let refuse =
        |cause| Error::file(folder.join(files::SUMMARY), format!("this is no summary that can be reported: {cause}"));
    serde_json::from_str(json).map_err(refuse)
}
