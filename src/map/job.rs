//! One invocation of `map`, from its settings to its files.

use std::path::Path;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use zip::ZipWriter;

use super::arrays;
use super::check::Sample;
use super::part::{Count, Part};
use super::predictions::Predictions;
use super::totals::Totals;
use crate::engine::native::prediction::Readers;
use crate::error::{Error, Result};
use crate::fault::Place;
use crate::gradient::probes::outputs::has_bounds;
use crate::lifecycle::{Header, Stopwatch, campaign_file};
use crate::model::Model;
use crate::monitor::Monitor;
use crate::plan::Graph;
use crate::results::files::{self, AtomicFile};
use crate::results::map::{self, MapSummary, PredictedFault};
use crate::results::{FaultAddress, Preamble};
use crate::settings::{Group, JobSettings, MapSettings, Recorded, Shard};
use crate::subject::{FaultPlan, InMemory, Subject};

/// Predicts the faults that `settings` choose, checks the predictions, and writes the result files.
pub fn map(settings: &MapSettings, memory: InMemory<'_>, monitor: &dyn Monitor) -> Result<MapSummary> {
    let (started, began) = (Instant::now(), humantime::format_rfc3339_seconds(SystemTime::now()).to_string());
    let refusals = [
        (settings.check == 1, "--check needs at least 2 faults, or 0 for no check"),
        (settings.output.shard.is_some(), "a map has no shards; divide it with --tensors"),
        (settings.subject.own_rule.is_some(), "a map needs the gradient of the rule, and a rule of your own has none"),
    ];
    if let Some((_, cause)) = refusals.into_iter().find(|&(applies, _)| applies) {
        return Err(Error::Usage(cause.into()));
    }
    let (mut stopwatch, mut faults) = (Stopwatch::new(started), settings.faults()?);
    let mut subject = Subject::load(&settings.subject, memory, &|all| FaultPlan::aim(&faults, all), monitor)?;
    let plan = FaultPlan::new(&mut faults, settings.subject.seed, &mut subject)?;
    subject.needs_only_outputs = plan.design.is_of_stored_tensors();
    let Model::Network(network) = subject.model_for_engine().into_owned() else {
        let cause = "a tree ensemble has no gradient, and so no map; `run --exhaustive` runs all its bits";
        return Err(Error::Invalid(cause.into()));
    };
    let graph = Arc::new(Graph::new(Arc::new(network)));
    let parts = parts(&subject, &graph, &plan)?;
    let folder = settings.output.out.as_deref();
    if let Some(folder) = folder {
        let read = Recorded::of(settings).paths(&MapSettings::keys());
        read.iter().try_for_each(|(flag, path)| files::spare(folder, &format!("--{flag}"), path))?;
        files::claim(folder, settings.output.overwrite)?;
    }
    stopwatch.end("reading files and opening the device");
    let golden = subject.golden(subject.engine(monitor)?.as_mut(), monitor)?;
    stopwatch.end("golden run");

    let (inputs, predictions) = (subject.dataset.len(), Predictions { subject: &subject, graph, monitor });
    let lengths = match &subject.language {
        Some(language) => Vec::from_iter((0..inputs).map(|at| language.decoder.length(subject.dataset.input(at)))),
        None => Vec::new(),
    };
    let mut found =
        Found { totals: Totals::new(inputs, lengths), sample: Sample::new(settings.check, settings.subject.seed) };
    let probes = match inputs {
        ..0x100 => found.gather::<u8>(&predictions, &plan, &parts, folder),
        0x100..0x1_0000 => found.gather::<u16>(&predictions, &plan, &parts, folder),
        _ => found.gather::<u32>(&predictions, &plan, &parts, folder),
    }?;
    stopwatch.end("predictions");

    let (Found { totals, sample }, population) = (found, plan.design.faults());
    let (by_tensor, by_bit, predicted_unsafe_faults) =
        (totals.by_tensor(), totals.by_bit(), sample.predicted_unsafe_faults());
    let predicted: u64 = by_tensor.iter().map(|row| row.predicted_unsafe_trials).sum();
    let reached = by_tensor.iter().map(|row| row.reached()).sum::<u64>().max(1) as f64;
    let (predicted_unsafe, share_reached) = (predicted as f64 / reached, reached / (population as f64 * inputs as f64));
    let check = match settings.check {
        0 => None,
        _ => Some(sample.run(
            subject.engine(monitor)?.as_mut(),
            (predicted_unsafe, settings.confidence.0),
            share_reached,
            monitor,
        )?),
    };
    stopwatch.end("the check");

    let header = Header::new(&MapSettings { targets: faults.targets, ..settings.clone() }, &subject, Vec::new());
    let is_whole = !plan.design.is_list();
    let summary = MapSummary {
        preamble: Preamble {
            complete: true,
            started: Some(began),
            seconds: (started.elapsed().as_secs_f64() * 1e3).round() / 1e3,
            device: Some(subject.hardware.info()),
            profile: settings.output.profile.then_some(stopwatch.profile),
            ..header.preamble()
        },
        golden,
        check,
        predicted_unsafe,
        population,
        predicted_unsafe_faults,
        stored_bits_covered: plan.design.stored_bits_covered,
        probes,
        by_tensor,
        by_bit,
        worst_channels: totals.worst_channels(),
        curves: if is_whole { totals.curves() } else { Vec::new() },
    };
    if let Some(folder) = folder {
        map::write_rows(folder, "tensors.csv", None, summary.by_tensor.clone())?;
        map::write_rows(folder, "bits.csv", Some("bit"), summary.by_bit.clone())?;
        if is_whole {
            map::write_rows(folder, "channels.csv", Some("channel"), totals.by_channel())?;
        }
        campaign_file::write(folder, MapSettings::COMMAND, &header.settings, Shard::WHOLE)?;
        files::write_summary(folder, &summary)?;
    }
    Ok(summary)
}

/// The part of the map for each tensor of `plan`. It refuses faults whose effect cannot be predicted.
fn parts<'a>(subject: &Subject, graph: &Graph, plan: &'a FaultPlan) -> Result<Vec<Part<'a>>> {
    let refuse = |cause: String| Error::Usage(format!("{cause}; `bitstorm run` runs such faults"));
    if !plan.design.strike_groups.is_empty() {
        return Err(refuse("a map predicts single faults, and the list has strike groups".into()));
    }
    let mut parts = Vec::new();
    for group in &plan.groups {
        let (site, listed) = (&group.site, plan.design.is_list().then(|| group.draws.range(0..group.draws.count())));
        let cannot = |cause: &str| refuse(format!("the faults of {} cannot be predicted, since {cause}", site.name));
        if site.guards.is_some() || subject.protection.memory.covers(site.place) {
            return Err(cannot("a code protects them"));
        } else if listed.is_none() && matches!(site.place, Place::Value(_)) {
            return Err(cannot("a map is of stored tensors, unless a --fault-list names others"));
        }
        let readers = Readers::new(graph, site.place, has_bounds(subject.rule.task.judge()));
        parts.push(Part { site, readers: readers.map_err(|cause| cannot(&cause))?, listed });
    }
    Ok(parts)
}

/// What is kept of the predictions.
struct Found<'a> {
    totals: Totals<'a>,
    sample: Sample,
}

impl<'a> Found<'a> {
    /// Predicts all `parts`, and writes `map.npz` or `predicted.csv` into `folder`. Gives the number of probes.
    fn gather<C: Count>(
        &mut self,
        predictions: &Predictions<'_>,
        plan: &FaultPlan,
        parts: &[Part<'a>],
        folder: Option<&Path>,
    ) -> Result<usize> {
        let path = folder.filter(|_| !plan.design.is_list()).map(|folder| folder.join(arrays::NAME));
        let unwritable = |cause| files::unwritable(path.as_deref().unwrap_or(Path::new(arrays::NAME)), cause);
        let mut file = path.as_deref().map(AtomicFile::create).transpose()?;
        let (mut archive, mut listed) = (file.as_mut().map(|file| ZipWriter::new(file.writer())), Vec::new());
        let probes = predictions.run(parts, |position, counts: &[C]| {
            let (part, in_list) = (&parts[position], &plan.groups[position].list_positions);
            for ((&fault, &count), &at) in part.listed.iter().flatten().zip(counts).zip(in_list) {
                listed.push((at, (FaultAddress::new(&part.site.name, fault), part.site.layer.as_str(), count.into())));
            }
            let add_up = || {
                let above_zero = self.totals.add(&predictions.graph.network, part, counts);
                self.sample.add(part, counts, above_zero);
            };
            let write = || archive.iter_mut().try_for_each(|archive| arrays::add(archive, part.site, counts));
            predictions.subject.hardware.on_its_threads(|| rayon::join(add_up, write)).1.map_err(unwritable)
        })?;
        archive.map(ZipWriter::finish).transpose().map_err(|cause| unwritable(cause.into()))?;
        file.map(AtomicFile::commit).transpose()?;
        if let Some(folder) = folder.filter(|_| plan.design.is_list()) {
            listed.sort_by_key(|(at, _)| *at);
            let rows: Vec<PredictedFault<'_>> = listed.into_iter().map(|(_, row)| row).collect();
            map::write_predicted(folder, &rows, predictions.subject.dataset.len())?;
        }
        Ok(probes)
    }
}
