//! `--protect auto`: searches for the plan with the fewest extra bits that passes the gates.
//!
//! The search only proposes. The gates judge an ordinary campaign of the plan, whose faults are drawn independently of
//! the search's, so a flaw in the search can cost bits or a pass, but cannot flatter a plan.

mod choices;
mod explore;
mod forecast;
mod knapsack;
mod risk;
mod sampler;
mod solve;
mod survey;

use std::fs;
use std::path::Path;

use serde::Deserialize;
use serde_json::json;

use self::explore::Explorer;
use crate::error::{Error, Result};
use crate::lifecycle::stored_header;
use crate::monitor::Monitor;
use crate::results::files;
use crate::results::search::{PLAN, StoredSearch};
use crate::settings::{OutputSettings, Protect, RunSettings, Shard};
use crate::subject::InMemory;

/// The first line of a plan file starts with this if the search wrote it. Only such a file may be replaced.
const OURS: &str = "# Written by bitstorm.";

/// Whether `settings` ask for a search. It is refused where it has no goal, or cannot foretell the campaign.
pub fn is_asked_for(settings: &RunSettings) -> Result<bool> {
    let gates = &settings.gate;
    let cause = match () {
        () if settings.subject.protection.protect != [Protect::Auto] => {
            let unused = "--schemes limits the choice of --protect auto; add that, or give the schemes to --protect";
            return if settings.schemes.is_empty() { Ok(false) } else { Err(Error::Usage(unused.into())) };
        }
        () if gates.baseline.is_some() => {
            "cannot aim at --baseline; give the rate to reach as --max-unsafe, and then compare the plan.toml that it writes"
        }
        () if gates.max_unsafe.is_none() && gates.max_fit.is_none() => {
            "needs a gate for its plan to pass: --max-unsafe, or --ser with --max-fit"
        }
        () if settings.faults.fault_list.is_some() => {
            "judges its plan on fresh faults, which a --fault-list does not have; use --count or --margin"
        }
        () if settings.faults.fault.is_some_and(|model| model.replaces_words()) => {
            "weighs codes by the bits that a fault hits, and this --fault replaces whole words; compare schemes or plans \
             in a list"
        }
        () if settings.draws_in_rounds() => {
            "sets its margin by the size of the campaign, which --precision and --time leave open; use --count or --margin"
        }
        () if settings.inputs_per_fault.is_some() => {
            "needs each fault on all chosen inputs; leave out --inputs-per-fault"
        }
        () if settings.output.own_shard()? != Shard::WHOLE => {
            "must make one plan for all shards; search without --shard, and give the shards its plan.toml"
        }
        () => return Ok(true),
    };
    Err(Error::Usage(format!("--protect auto {cause}")))
}

/// The campaign of `settings` with a plan that protects nothing.
pub fn before_plan(settings: &RunSettings) -> RunSettings {
    explore::with_plan(settings, &[])
}

/// Searches for the plan, unless the output folder holds it already, and writes its file. Returns the settings of the
/// plan's campaign, and the search.
pub fn plan(
    settings: &RunSettings,
    memory: InMemory<'_>,
    monitor: &dyn Monitor,
) -> Result<(RunSettings, StoredSearch)> {
    let (asked, output) = (json!([settings.gate, settings.schemes]), &settings.output);
    let earlier = earlier_search(output, &asked)?;
    let path = output.out.as_deref().unwrap_or(Path::new("")).join(PLAN);
    let present = output.out.as_ref().and_then(|_| fs::read(&path).ok());
    if present.as_ref().is_some_and(|text| !text.starts_with(OURS.as_bytes())) {
        return Err(Error::file(path, "bitstorm did not write this plan, and does not replace it; move it away"));
    }
    let stored = match earlier {
        Some(stored) => stored,
        None => {
            let explorer = Explorer::new(settings, memory, monitor)?;
            output.out.as_deref().map_or(Ok(()), files::create_folder)?;
            let unsaved = if output.out.is_none() { "; only with --out is it saved as plan.toml" } else { "" };
            monitor.note(&format!("searching for a plan{unsaved}"));
            let (lines, search) = explorer.run()?;
            let verdict = if search.found { "is the cheapest that is" } else { "comes closest, but is not" };
            let plan = format!("{OURS} This plan {verdict} expected to pass the gates.\n{}", explore::text(&lines));
            monitor.note("running the plan's campaign, on fresh faults");
            StoredSearch { asked, plan, search }
        }
    };
    if present.is_some_and(|text| text != stored.plan.as_bytes()) && !output.overwrite {
        return Err(Error::file(path, "this is not the plan that the search chose; move it away, or add --overwrite"));
    }
    if output.out.is_some() {
        files::write(&path, stored.plan.as_bytes())?;
    }
    let mut planned = before_plan(settings);
    planned.subject.protection.protect = vec![Protect::Plan { path, text: Some(stored.plan.clone()) }];
    Ok((planned, stored))
}

/// The search that the output folder holds. A folder with any other results is refused, before a search is wasted.
fn earlier_search(output: &OutputSettings, asked: &serde_json::Value) -> Result<Option<StoredSearch>> {
    let Some(folder) = output.out.as_ref().filter(|_| !output.overwrite) else { return Ok(None) };
    let Some(header) = stored_header(output) else { return files::refuse_results(folder).map(|()| None) };
    let cause = match StoredSearch::deserialize(&header.context["search"]) {
        Ok(stored) if stored.asked == *asked => return Ok(Some(stored)),
        Ok(_) => {
            "holds a plan that was chosen for other gates, failure rates or --schemes. To judge that plan anew, give \
                  its plan.toml to --protect. To search again, choose another --out, or add --overwrite"
        }
        Err(_) => "holds a campaign with no search. Choose another --out, or add --overwrite",
    };
    Err(Error::file(folder, cause))
}
