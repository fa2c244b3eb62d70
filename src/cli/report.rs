//! `bitstorm report`, and the report that the other commands leave in their folders.

use std::io::{IsTerminal, stderr};
use std::path::{Path, PathBuf};

use super::console;
use super::exit::Exit;
use crate::error::{Error, Result};
use crate::report;
use crate::results::files;

/// Write report.html and its plots again, or compare several result folders
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  bitstorm report results\n  bitstorm report f32 f16 int8 --out formats")]
pub struct Args {
    /// The --out folder of a run, sweep, observe, map or code
    #[arg(required = true, value_name = "DIR")]
    folders: Vec<PathBuf>,

    /// The folder to write to [default: the result folder, or `comparison` for several]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,

    /// Write even into a folder that holds other results, in place of their report
    #[arg(long)]
    overwrite: bool,
}

pub fn execute(args: &Args) -> Result<Exit> {
    let own = match &args.folders[..] {
        [folder] => Some(folder.as_path()),
        _ => None,
    };
    let out = args.out.as_deref().or(own).unwrap_or(Path::new("comparison"));
    let is_own = own.is_some_and(|own| own.canonicalize().ok() == out.canonicalize().ok());
    if !is_own && !args.overwrite && out.join(files::SUMMARY).exists() {
        return Err(Error::file(
            out,
            "holds results with a report of their own; choose another --out, or add --overwrite",
        ));
    }
    console::print(format!("{}\n", report::write(&args.folders, out)?.display()))?;
    Ok(Exit::Done)
}

/// Tells a person at a terminal where a command has left its report.
pub fn announce(report: &Path) {
    if stderr().is_terminal() {
        console::say(&format!("The report is {}", report.display()));
    }
}
