//! What the commands that keep a journal have in common.

use std::path::PathBuf;
use std::sync::atomic::Ordering;

use serde::Serialize;

use super::flags::Flags;
use super::table::{count, percent, table};
use super::{console, report, signals};
use crate::error::Result;
use crate::results::{Preamble, TimeProfile};
use crate::settings::{JobSettings, OutputSettings, SubjectSettings, Variants};

#[derive(clap::Args)]
pub struct JobArgs<S: JobSettings> {
    /// A TOML file whose keys are these flags. Flags override it, and its paths are relative to it
    campaign: Option<PathBuf>,

    #[command(flatten)]
    flags: Flags<S>,
}

impl<S: JobSettings> JobArgs<S> {
    pub fn settings(&self) -> Result<S> {
        self.flags.over(self.campaign.clone()).for_job().inspect(ready_process)
    }

    /// The same for a command that compares a list of schemes or formats.
    pub fn variants(&self) -> Result<Variants<S>> {
        self.flags.over(self.campaign.clone()).variants().inspect(|variants| match variants {
            Variants::One(settings) => ready_process(&**settings),
            Variants::Several(all) => ready_process(&all[0].1),
        })
    }
}

fn ready_process(settings: &impl JobSettings) {
    signals::CAN_RESUME.store(settings.output().out.is_some(), Ordering::Relaxed);
    limit_threads(settings.subject());
}

/// Holds all of the process's work to `--threads`: reading, drawing faults and the reference engine too. The library
/// limits only the native engine, since the shared pool is its caller's.
pub fn limit_threads(settings: &SubjectSettings) {
    if let Some(threads) = settings.threads {
        // It fails where the pool exists already or threads cannot be started, and neither is reason to stop here.
        _ = rayon::ThreadPoolBuilder::new().num_threads(threads).build_global();
    }
}

/// Prints a job's `summary`, as JSON or as `text`, and reports on it in its folder.
pub fn show(summary: &impl Serialize, preamble: &Preamble, output: &OutputSettings, text: String) -> Result<()> {
    if output.json { console::print_json(summary) } else { console::print(text) }?;
    preamble.profile.iter().for_each(|times| console::say(profile(times).trim_end()));
    report::leave_in(output.out.as_deref().filter(|_| !preamble.dry_run))
}

pub fn profile(profile: &TimeProfile) -> String {
    let whole: f64 = profile.stages.iter().map(|stage| stage.seconds).sum();
    let times =
        [("stage", &profile.stages), ("within those (some overlap)", &profile.details)].map(|(title, stages)| {
            let rows = stages
                .iter()
                .map(|it| vec![it.stage.into(), format!("{:.3}", it.seconds), percent(it.seconds / whole)]);
            table(&[title, "seconds", "share"], 1, rows)
        });
    let shortcuts = profile.shortcuts.iter().map(|it| vec![it.shortcut.into(), count(it.trials), percent(it.share)]);
    let shortcuts = (!profile.shortcuts.is_empty()).then(|| table(&["settled by", "trials", "share"], 1, shortcuts));
    times.into_iter().chain(shortcuts).map(|table| format!("\n{table}")).collect()
}
