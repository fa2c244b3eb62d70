//! The report on a job that has just ended, as a terminal shows it.

use super::folder::notices;
use super::page::Page;
use super::{code, map, observe, run, sweep, terminal};
use crate::error::Result;
use crate::results::code::CodeSummary;
use crate::results::map::MapSummary;
use crate::results::observe::ObserveSummary;
use crate::results::run::RunSummary;
use crate::results::sweep::SweepSummary;
use crate::results::variants::{Named, VariantsSummary};
use crate::results::{Preamble, Verification};

fn rendered(
    preamble: &Preamble,
    verify: Option<&Verification>,
    fill: impl FnOnce(&mut Page) -> Result<()>,
) -> Result<String> {
    let mut page = Page { notices: notices(preamble, verify), ..Page::default() };
    fill(&mut page)?;
    Ok(terminal::render(&page))
}

pub fn of_run(summary: &RunSummary) -> Result<String> {
    let describe = if summary.preamble.dry_run { run::plan } else { run::describe };
    rendered(&summary.preamble, summary.verify.as_ref(), |page| describe(page, summary))
}

pub fn of_sweep(summary: &SweepSummary) -> Result<String> {
    rendered(&summary.preamble, None, |page| sweep::describe(page, summary))
}

/// A sweep's text without its tables of each bit error rate.
pub fn of_sweep_in_brief(summary: &SweepSummary) -> Result<String> {
    rendered(&summary.preamble, None, |page| sweep::describe_in_brief(page, summary))
}

pub fn of_observation(summary: &ObserveSummary) -> Result<String> {
    let describe = if summary.preamble.dry_run { observe::plan } else { observe::describe };
    rendered(&summary.preamble, summary.verify.as_ref(), |page| describe(page, summary))
}

pub fn of_map(summary: &MapSummary) -> Result<String> {
    rendered(&summary.preamble, None, |page| map::describe(page, summary))
}

pub fn of_code(summary: &CodeSummary) -> Result<String> {
    rendered(&summary.preamble, None, |page| code::describe(page, summary))
}

/// A row for each scheme or format, or in a dry run the plan of each.
pub fn of_runs(comparison: &VariantsSummary, named: &Named<RunSummary>) -> Result<String> {
    if comparison.dry_run {
        return one_by_one(named, of_run);
    }
    rendered(&named[0].1.preamble, None, |page| run::variants::describe(page, comparison, named))
}

/// Each variant's own `text` under its name.
pub fn one_by_one<T>(named: &Named<T>, text: fn(&T) -> Result<String>) -> Result<String> {
    let texts = named.iter().map(|(name, summary)| Ok(format!("{name}\n\n{}", text(summary)?)));
    Ok(texts.collect::<Result<Vec<_>>>()?.join("\n"))
}
