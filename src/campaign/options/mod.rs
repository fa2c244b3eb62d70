//! The settings that flags, campaign files and the library share, in groups that commands put together.
//!
//! Each field is a flag, its comment is the flag's help, and it serialises as a campaign file would give it.

pub mod file;
mod selection;
mod settings;
mod share;
mod subject;

use std::path::{Path, PathBuf};

use clap::Args;
use serde::Serializer;

pub use selection::{Per, SelectionOptions, TargetOptions};
pub use settings::Settings;
pub use share::Share;
pub use subject::{Boxes, Storage, SubjectOptions};

use super::shard::{Shard, ShardChoice};
use crate::error::{Error, Result};

/// Where a campaign that keeps a journal puts it.
#[derive(Clone, Debug, Default, Args)]
#[command(next_help_heading = "Results")]
pub struct StoreOptions {
    /// The folder for the results. If it holds the same campaign, that is resumed or, if finished, just reported
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,

    /// Run only part K of N, counting from 0; `auto` reads them from a Slurm job array. Join the parts with `merge`
    #[arg(long, value_name = "K/N")]
    pub shard: Option<ShardChoice>,

    /// Discard whatever results the folder holds
    #[arg(long)]
    pub overwrite: bool,
}

impl StoreOptions {
    pub fn shard(&self) -> Result<Shard> {
        let shard = self.shard.map_or(Ok(Shard::WHOLE), ShardChoice::resolve)?;
        if shard != Shard::WHOLE && self.out.is_none() {
            return Err(Error::Usage("--shard needs an --out of its own, for `bitstorm merge` to read".into()));
        }
        Ok(shard)
    }
}

/// Serialises a path so that it names the same file from anywhere.
fn absolute<S: Serializer>(path: &Path, out: S) -> Result<S::Ok, S::Error> {
    out.collect_str(&std::path::absolute(path).as_deref().unwrap_or(path).display())
}

fn absolute_if_given<S: Serializer>(path: &Option<PathBuf>, out: S) -> Result<S::Ok, S::Error> {
    match path {
        Some(path) => absolute(path, out),
        None => out.serialize_none(),
    }
}

/// Reads a count that cannot be zero, which may be written `1_000_000` or `1e6`.
pub fn at_least_one<T: TryFrom<u64>>(text: &str) -> Result<T, &'static str> {
    let digits = text.trim().replace('_', "");
    let scientific = || digits.contains(['e', 'E']).then(|| digits.parse::<f64>().ok()).flatten();
    let whole = digits.parse().ok().or_else(|| scientific().filter(|it| it.fract() == 0.0).map(|it| it as u64));
    whole
        .filter(|&number| number > 0)
        .and_then(|number| number.try_into().ok())
        .ok_or("expected a whole number above 0")
}
