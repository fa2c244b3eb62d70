//! Runs a job once for each of a list of schemes or formats, on the same faults and inputs, and compares the results.

use std::path::Path;
use std::sync::Mutex;

use super::finished::Results;
use crate::error::Result;
use crate::fault::ber::Redraw;
use crate::monitor::Monitor;
use crate::protect::Scheme;
use crate::results::run::RunSummary;
use crate::results::sweep::SweepSummary;
use crate::results::variants::{Named, VariantsSummary};
use crate::results::{files, fit};
use crate::run::unprotected;
use crate::settings::{OutputSettings, Protect, RunSettings, SweepSettings};
use crate::subject::InMemory;

/// Runs or resumes each variant's campaign in its subfolder of `out`, or reports it if it is finished. A variant that
/// cannot be run is refused before any campaign begins.
pub fn run(
    variants: Named<RunSettings>,
    out: Option<&Path>,
    memory: InMemory<'_>,
    monitor: &dyn Monitor,
) -> Result<Results> {
    let spell_out = |(name, settings): (String, RunSettings)| Ok((name, crate::run::with_defaults(&settings)?));
    let variants = variants.into_iter().map(spell_out).collect::<Result<Named<_>>>()?;
    let run_alone = |settings: &RunSettings| crate::run::run_alone(settings, memory, monitor);
    if variants[0].1.dry_run {
        return of_runs(each(variants, monitor, run_alone)?, &[], None);
    }
    for (_, settings) in &variants {
        let plan = RunSettings { dry_run: true, output: OutputSettings::default(), ..settings.clone() };
        crate::run::run_alone(&plan, memory, &Mutex::new(Vec::new()))?;
    }
    claim_for(&variants[0].1.output)?;
    let mut named = Vec::new();
    for variant in announced(variants.clone(), monitor) {
        if named.push_mut((variant.0, run_alone(&variant.1)?)).1.preamble.interrupted {
            return of_runs(named, &[], out);
        }
    }

    // The schemes of one format share one unprotected campaign. It is the variant `none` if that is listed, and
    // otherwise it is run for the first scheme that needs it.
    let is_bare = |settings: &RunSettings| settings.subject.protection.protect == [Protect::Scheme(Scheme::default())];
    let mut formats: Vec<_> = variants.iter().filter(|(_, it)| is_bare(it)).map(|(_, it)| it.subject.format).collect();
    let mut others = Vec::new();
    for (position, (_, settings)) in variants.iter().enumerate() {
        if unprotected::is_needed(settings, &named[position].1.golden) && !formats.contains(&settings.subject.format) {
            formats.push(settings.subject.format);
            let Some(bare) = unprotected::run(settings, &run_alone, monitor)? else {
                named.iter_mut().for_each(|(_, summary)| summary.preamble.interrupted = true);
                break;
            };
            others.push(bare);
        }
    }
    of_runs(named, &others, out)
}

/// Runs or resumes each variant's sweep, or reports it if it is finished. All sweeps get the same bit error rates and
/// the same `--redraw`.
pub fn sweep(
    mut variants: Named<SweepSettings>,
    out: Option<&Path>,
    memory: InMemory<'_>,
    monitor: &dyn Monitor,
) -> Result<Results> {
    let spell_out = |(_, settings): &(_, _)| crate::sweep::spell_out(settings, memory, &Mutex::new(Vec::new()));
    let spelt = variants.iter().map(spell_out).collect::<Result<Vec<_>>>()?;
    let rates = spelt.iter().map(|settings| &settings.ber).max_by_key(|rates| rates.len());
    // The default of `--redraw` differs between schemes only for a forest.
    let redraws_differ = spelt.iter().any(|settings| settings.redraw != spelt[0].redraw);
    for (_, settings) in &mut variants {
        settings.ber = rates.cloned().unwrap_or_default();
        settings.redraw = settings.redraw.or(redraws_differ.then_some(Redraw::Repeat));
    }
    variants.iter().take(1).try_for_each(|(_, first)| claim_for(&first.output))?;
    of_sweeps(each(variants, monitor, |settings| crate::sweep::sweep(settings, memory, monitor))?, out)
}

fn each<S, T>(variants: Named<S>, monitor: &dyn Monitor, job: impl Fn(&S) -> Result<T>) -> Result<Named<T>> {
    announced(variants, monitor).map(|(name, settings)| Ok((name, job(&settings)?))).collect()
}

/// The `variants`, each of which is named to the user as it is taken.
fn announced<S>(variants: Named<S>, monitor: &dyn Monitor) -> impl Iterator<Item = (String, S)> {
    let count = variants.len();
    (1..).zip(variants).map(move |(number, variant): (usize, _)| {
        monitor.note(&format!("{}, {number} of {count}", variant.0));
        variant
    })
}

fn claim_for(variant: &OutputSettings) -> Result<()> {
    variant.own_shard()?;
    variant.out.as_deref().and_then(Path::parent).map_or(Ok(()), |out| claim(out, variant.overwrite))
}

/// Makes the folder `out` ready for a comparison. An earlier comparison there may be resumed, since each variant's
/// subfolder checks its own journal.
pub fn claim(out: &Path, overwrite: bool) -> Result<()> {
    if VariantsSummary::read(out).is_some() && !overwrite { Ok(()) } else { files::claim(out, overwrite) }
}

/// Compares the `named` campaigns. A campaign's diagnostic coverage is measured against its counterpart in
/// `unprotected`, if it has one. Writes the comparison into `out`, and rewrites each variant's files with its coverage.
pub fn of_runs(mut named: Named<RunSummary>, unprotected: &[RunSummary], out: Option<&Path>) -> Result<Results> {
    for (_, summary) in &mut named {
        if let Some(bare) = unprotected.iter().find(|bare| summary.is_protected_form_of(bare)) {
            summary.measure_coverage(bare);
        }
    }
    let comparison = VariantsSummary::of_runs(&mut named);
    if let Some(out) = out {
        for (name, summary) in named.iter().filter(|(_, summary)| summary.diagnostic_coverage.is_some()) {
            fit::write_table(summary.fit.as_ref(), &out.join(name))?;
            files::write_summary(&out.join(name), summary)?;
        }
        files::write_summary(out, &comparison)?;
    }
    Ok(Results::Runs(comparison, named))
}

/// Compares sweeps, and writes the comparison into `out`.
pub fn of_sweeps(named: Named<SweepSummary>, out: Option<&Path>) -> Result<Results> {
    let comparison = VariantsSummary::of_sweeps(&named);
    out.map_or(Ok(()), |out| files::write_summary(out, &comparison))?;
    Ok(Results::Sweeps(comparison, named))
}
