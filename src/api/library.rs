//! Jobs as the Rust library offers them: settings in, the main figures out. Nothing is printed.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use super::finished::Results;
use super::{Command, Job};
use crate::error::{Error, Result};
use crate::monitor::{Monitor, Progress};
use crate::results::run::RunSummary;
use crate::results::sweep::SweepSummary;
use crate::results::variants::Named;
use crate::results::{Golden, Outcomes};
use crate::settings::{Settings, Variants};
use crate::stats::Rate;
use crate::subject::InMemory;

/// The main figures of a campaign. With the setting `out`, that folder holds all the rest.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Summary {
    /// Whether the whole campaign is counted. It is false for a dry run, for one shard of several, and for a campaign that
    /// [`run_until`] has stopped.
    pub complete: bool,
    /// How many inputs each fault was run on.
    pub inputs: usize,
    /// The share of the inputs that the fault-free model classifies correctly, if there are labels.
    pub golden_accuracy: Option<f64>,
    /// Whether every gate passed, if any gate was set and this is no shard. An undecided baseline gate does not pass,
    /// and neither does any gate of a campaign that was stopped.
    pub gate_passed: Option<bool>,
    /// The outcomes of all faults together.
    pub total: Outcomes,
    /// The outcomes of each tensor's faults, in the model's order of tensors.
    pub by_tensor: Vec<Outcomes>,
    /// The outcomes of the faults in each bit position of each tensor.
    pub by_bit: Vec<Outcomes>,
    /// With the setting `protect`: how many bits the scheme adds, as check bits and copies.
    pub extra_bits: Option<u64>,
    /// With the setting `ser`: the rate of failures that raise no alarm, in FIT (failures in 10^9 hours).
    pub residual_fit: Option<Rate>,
    /// With a plan, or `auto`, as the setting `protect`: the name and the scheme of each of its tensors.
    pub plan: Vec<(String, String)>,
    /// With the setting `max-fit`: the longest time between scrubs that passes it, in seconds, if any does.
    pub longest_scrub: Option<f64>,
    /// With the setting `test-inputs`: the position in the data of each input for a self-test.
    pub test_inputs: Vec<usize>,
    /// The share of the unprotected failure rate that the protection scheme removes or flags. It needs the setting
    /// `ser`, or a comparison with the scheme `none`.
    pub diagnostic_coverage: Option<Rate>,
    /// Reasons to doubt the figures, which the command line would have printed.
    pub warnings: Vec<String>,
}

/// The main figures of a sweep over bit error rates.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Sweep {
    /// Whether the whole sweep is counted. It is false for one shard of several.
    pub complete: bool,
    /// The share of the inputs that the fault-free model classifies correctly, if there are labels.
    pub golden_accuracy: Option<f64>,
    /// A curve for each target, such as the weights or the activations.
    pub curves: Vec<Curve>,
    /// Reasons to doubt the figures, which the command line would have printed.
    pub warnings: Vec<String>,
}

/// Accuracy and outcomes against the bit error rate, for bit errors in one target.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Curve {
    /// The kind of data that the bit errors are in, as the setting `target` names it.
    pub target: String,
    /// The mean accuracy over the rates above zero, as a percentage of the fault-free accuracy, if there are labels.
    pub resilience: Option<f64>,
    /// A point for each bit error rate.
    pub points: Vec<Point>,
}

/// The outcome of all passes over the inputs at one bit error rate.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Point {
    /// The bit error rate.
    pub ber: f64,
    /// The share of the trials that are Unsafe.
    pub r#unsafe: Rate,
    /// The share of the answers that are correct and finite, if there are labels.
    pub accuracy: Option<Rate>,
}

/// The results of a list of schemes or formats, on the same faults and inputs.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Comparison<T> {
    /// Each variant's name and its results, in the order of the list.
    pub variants: Vec<(String, T)>,
    /// Of the variants that pass the gates, the one with the fewest extra bits.
    pub cheapest: Option<String>,
}

/// Runs a campaign of single faults as `bitstorm run` does.
///
/// # Errors
///
/// If a setting or a file is wrong, the device fails, or the setting `verify` finds that the engines disagree.
/// A gate that fails is no error: see [`Summary::gate_passed`].
pub fn run(settings: &Settings) -> Result<Summary> {
    run_until(settings, |_| false)
}

/// Runs a campaign as [`run`] does, and stops it once `stop` returns true. `stop` is called several times a second,
/// from any thread.
///
/// A stopped campaign's summary is not `complete`. If it is a sample, it counts the complete prefix of its draws, and
/// its intervals hold whatever made `stop` return true. With the setting `out`, the same settings resume it.
///
/// ```
/// let settings = bitstorm::Settings::new("models/lenet5.onnx", "models/digits-images.idx.gz")
///     .set("limit", "100")
///     .set("margin", "0.1%");
/// let is_below_a_tenth = |rate: bitstorm::Rate| rate.high.is_some_and(|high| high < 0.1);
/// let summary = bitstorm::run_until(&settings, |progress| progress.unsafe_rate.is_some_and(is_below_a_tenth))?;
/// assert!(!summary.complete && is_below_a_tenth(summary.total.rates.r#unsafe));
/// # Ok::<(), bitstorm::Error>(())
/// ```
///
/// # Errors
///
/// Fails in the same cases as [`run`].
pub fn run_until(settings: &Settings, stop: impl Fn(&Progress) -> bool + Sync) -> Result<Summary> {
    match carry_out_until(Command::Run, settings, false, &stop)? {
        (Results::Run(summary), heard) => Ok(Summary::new(*summary, &heard)),
        _ => unreachable!("a job gives results of its own kind"),
    }
}

/// Runs a campaign for each item of the lists in the settings `protect` and `format`, and compares them.
///
/// ```
/// let settings = bitstorm::Settings::new("models/lenet5.onnx", "models/digits-images.idx.gz")
///     .set("limit", "4")
///     .set("count", "200")
///     .set("protect", "none,secded");
/// let comparison = bitstorm::compare(&settings)?;
/// assert_eq!(comparison.variants[1].0, "secded");
/// assert_eq!(comparison.variants[1].1.total.r#unsafe, 0);
/// # Ok::<(), bitstorm::Error>(())
/// ```
///
/// # Errors
///
/// Fails in the same cases as [`run`], and if neither `protect` nor `format` is a list.
pub fn compare(settings: &Settings) -> Result<Comparison<Summary>> {
    match carry_out(Command::Run, settings, true)? {
        (Results::Runs(all, named), heard) => Ok(Comparison::new(named, all.cheapest, |it| Summary::new(it, &heard))),
        _ => unreachable!("a job gives results of its own kind"),
    }
}

/// Measures accuracy and outcomes against the bit error rate, as `bitstorm sweep` does.
///
/// ```
/// let settings = bitstorm::Settings::new("models/lenet5.onnx", "models/digits-images.idx.gz")
///     .set("limit", "4")
///     .set("ber", "0,0.1")
///     .set("repeat", "2");
/// let points = &bitstorm::sweep(&settings)?.curves[0].points;
/// assert_eq!([points[0].r#unsafe.estimate, points[1].r#unsafe.estimate], [Some(0.0), Some(1.0)]);
/// # Ok::<(), bitstorm::Error>(())
/// ```
///
/// # Errors
///
/// If a setting or a file is wrong, or the device fails.
pub fn sweep(settings: &Settings) -> Result<Sweep> {
    match carry_out(Command::Sweep, settings, false)? {
        (Results::Sweep(summary), heard) => Ok(Sweep::new(*summary, &heard)),
        _ => unreachable!("a job gives results of its own kind"),
    }
}

/// Runs a sweep for each item of the lists in the settings `protect` and `format`, all at the same rates.
///
/// # Errors
///
/// Fails in the same cases as [`sweep`], and if neither `protect` nor `format` is a list.
pub fn compare_sweeps(settings: &Settings) -> Result<Comparison<Sweep>> {
    match carry_out(Command::Sweep, settings, true)? {
        (Results::Sweeps(_, named), heard) => Ok(Comparison::new(named, None, |it| Sweep::new(it, &heard))),
        _ => unreachable!("a job gives results of its own kind"),
    }
}

/// Runs a job, and returns its results and warnings. With `compares` the settings must list several schemes or formats,
/// and without it they must not.
fn carry_out(command: Command, settings: &Settings, compares: bool) -> Result<(Results, Vec<String>)> {
    carry_out_until(command, settings, compares, &|_| false)
}

type Stop<'a> = &'a (dyn Fn(&Progress) -> bool + Sync);

/// The library's monitor, which collects the warnings and asks the caller whether to stop.
struct Listener<'a> {
    heard: Mutex<Vec<String>>,
    stop: Stop<'a>,
    is_stopped: AtomicBool,
}

impl Monitor for Listener<'_> {
    fn warn(&self, message: &str) {
        self.heard.warn(message);
    }

    fn progress(&self, progress: Option<Progress>) {
        self.is_stopped.fetch_or(progress.as_ref().is_some_and(self.stop), Ordering::Relaxed);
    }

    fn stop_requested(&self) -> bool {
        self.is_stopped.load(Ordering::Relaxed)
    }
}

fn carry_out_until(
    command: Command,
    settings: &Settings,
    compares: bool,
    stop: Stop<'_>,
) -> Result<(Results, Vec<String>)> {
    let job = Job::new(command, settings)?;
    if matches!(job, Job::Run(Variants::Several(_)) | Job::Sweep(Variants::Several(_))) != compares {
        return Err(Error::Usage(match compares {
            true => "there is nothing to compare; give a list as `protect` or `format`, such as none,secded".into(),
            false => "a list of schemes or formats needs `bitstorm::compare` or `bitstorm::compare_sweeps`".into(),
        }));
    }
    let listener = Listener { heard: Mutex::default(), stop, is_stopped: AtomicBool::new(false) };
    let finished = job.carry_out(InMemory::default(), &listener)?;
    finished.status()?;
    Ok((finished.results, listener.heard.into_inner().unwrap_or_else(PoisonError::into_inner)))
}

/// The warnings that were `heard` while the job ran and the warnings that its summary stores, without duplicates.
fn warnings(golden: Golden, heard: &[String]) -> Vec<String> {
    let mut seen = std::collections::HashSet::new();
    heard.iter().chain(&golden.warnings).filter(|&warning| seen.insert(warning)).cloned().collect()
}

impl Summary {
    fn new(summary: RunSummary, heard: &[String]) -> Self {
        Self {
            complete: summary.preamble.complete,
            inputs: summary.golden.inputs,
            golden_accuracy: summary.golden.golden_accuracy,
            gate_passed: summary.gate.and_then(|verdict| verdict.passed),
            total: summary.total,
            by_tensor: summary.by_tensor,
            by_bit: summary.by_bit,
            extra_bits: summary.golden.extra_bits,
            plan: summary
                .golden
                .protection
                .iter()
                .flat_map(|it| it.plan.clone())
                .map(|row| (row.tensor, row.scheme))
                .collect(),
            longest_scrub: summary.fit.as_ref().and_then(|fit| fit.longest_scrub?),
            test_inputs: summary.test_inputs.iter().flat_map(|it| &it.inputs).map(|it| it.input).collect(),
            residual_fit: summary.fit.map(|fit| fit.residual),
            diagnostic_coverage: summary.diagnostic_coverage,
            warnings: warnings(summary.golden, heard),
        }
    }
}

impl Sweep {
    fn new(summary: SweepSummary, heard: &[String]) -> Self {
        let curves = summary.curves.into_iter().map(|curve| {
            let points = curve.by_ber.iter();
            let points = points.map(|it| Point { ber: it.ber, r#unsafe: it.unsafe_rate, accuracy: it.finite_accuracy });
            Curve { points: points.collect(), target: curve.design.target, resilience: curve.finite_resilience }
        });
        Self {
            complete: summary.preamble.complete,
            golden_accuracy: summary.golden.golden_accuracy,
            curves: curves.collect(),
            warnings: warnings(summary.golden, heard),
        }
    }
}

impl<T> Comparison<T> {
    fn new<S>(named: Named<S>, cheapest: Option<String>, convert: impl Fn(S) -> T) -> Self {
        Self { variants: named.into_iter().map(|(name, summary)| (name, convert(summary))).collect(), cheapest }
    }
}
