//! What `run`, `sweep`, `observe` and `map`, the commands that write a result folder, have in common.

use std::path::PathBuf;
use std::sync::atomic::Ordering;

use super::console::{self, Console};
use super::exit::Exit;
use super::flags::Flags;
use super::{report, signals};
use crate::api::{Command, Finished, Job, Status};
use crate::error::Result;
use crate::settings::{JobSettings, SubjectSettings};
use crate::subject::InMemory;

#[derive(clap::Args)]
pub struct JobArgs<S: JobSettings> {
    /// A TOML file whose keys are these flags. Flags override it, and its paths are relative to it
    campaign: Option<PathBuf>,

    #[command(flatten)]
    flags: Flags<S>,
}

impl<S: JobSettings> JobArgs<S> {
    pub fn execute(&self, command: Command) -> Result<Exit> {
        let job = Job::new(command, &self.flags.over(self.campaign.clone()))?;
        let output = job.output();
        signals::CAN_RESUME.store(output.out.is_some() && command != Command::Map, Ordering::Relaxed);
        limit_threads(job.subject());
        show(&job.carry_out(InMemory::default(), &Console::default())?, output.json)
    }
}

/// Limits all of the process's work to `--threads`, including reading files, drawing faults and the reference engine.
/// The library limits only the native engine, since rayon's global pool belongs to the library's caller.
pub fn limit_threads(settings: &SubjectSettings) {
    if let Some(threads) = settings.threads {
        // Building the pool fails if it exists already or threads cannot be started. Neither is a reason to stop here.
        _ = rayon::ThreadPoolBuilder::new().num_threads(threads).build_global();
    }
}

/// Prints a job's results, as JSON or as text, and returns the exit status that its gates call for.
pub fn show(finished: &Finished, as_json: bool) -> Result<Exit> {
    if as_json { console::print_json(finished) } else { console::print(finished.text()?) }?;
    Some(finished.profile())
        .iter()
        .filter(|tables| !tables.is_empty())
        .for_each(|tables| console::say(tables.trim_end()));
    finished.report.iter().for_each(|path| report::announce(path));
    let (exit, reason) = match finished.status()? {
        Status::Done => return Ok(Exit::Done),
        Status::Interrupted => (Exit::Interrupted, signals::farewell().into()),
        Status::GateFailed(reason) => (Exit::GateFailed, reason),
        Status::Undecided(reason) => (Exit::Undecided, reason),
    };
    console::say(&reason);
    Ok(exit)
}
