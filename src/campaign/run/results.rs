//! From a journal to the result files. A fresh, a resumed and a merged campaign all end here.

use std::path::Path;

use serde::Deserialize;

use super::gate::GateOptions;
use super::profile::Stopwatch;
use super::record::Totals;
use super::summary::RunSummary;
use super::verify::Verification;
use super::{Context, PerFault, rows};
use crate::campaign::monitor::Monitor;
use crate::campaign::store::{Preamble, Shards, Store, files, settings_map};
use crate::error::{Error, Result};

/// The topic of the journal's notes on `--verify`.
pub const VERIFY: &str = "verify";

/// A campaign's journal, and the sum of what it holds.
pub struct Results {
    pub store: Store,
    pub context: Context,
    pub totals: Totals,
    gate: GateOptions,
    /// Whether the campaign was unfinished when it was read.
    has_grown: bool,
}

impl Results {
    pub fn read(store: Store, gate: GateOptions) -> Result<Self> {
        let context: Context = store.context()?;
        if !context.design.tensors.iter().map(|tensor| &tensor.faults).eq(&store.header().units) {
            return Err(Error::Invalid("the journal's header contradicts itself".into()));
        }
        let mut totals = Totals::new(context.design.tensors.len(), context.positions.len());
        store.replay(|block, record| {
            totals.add(block.group, record);
            Ok(())
        })?;
        Ok(Self { has_grown: !store.is_finished(), store, context, totals, gate })
    }

    fn summary(&self, preamble: Preamble) -> Result<RunSummary> {
        let mut summary = RunSummary::new(preamble, &self.context, &self.totals, &self.gate);
        summary.verify = self.store.notes(VERIFY)?.into_iter().reduce(Verification::join);
        summary.golden.warnings.extend(self.store.mixture_warning());
        Ok(summary)
    }

    /// Writes a summary that is marked incomplete, unless this sitting found the campaign finished.
    pub fn write_unfinished(&self) -> Result<()> {
        let Some(folder) = self.store.folder().filter(|_| self.has_grown) else { return Ok(()) };
        let mut preamble = Preamble { complete: false, ..self.store.preamble() };
        preamble.shard.iter_mut().for_each(|shard| shard.finished = false);
        files::write_summary(folder, &self.summary(preamble)?)
    }

    /// Leaves the folder in order after `error`, as far as that can be done: the disk may be full.
    pub fn abandon(mut self, error: Error) -> Error {
        let _ = self.write_unfinished();
        let _ = self.store.settle();
        error
    }

    /// Writes the files of a campaign, or a shard, that has run all its faults.
    pub fn finish(mut self, stopwatch: Option<Stopwatch>, monitor: &dyn Monitor) -> Result<RunSummary> {
        if let Err(error) = self.write_rows(monitor) {
            return Err(self.abandon(error));
        }
        if self.has_grown {
            self.store.settle()?;
        }
        self.store.mixture_warning().inspect(|warning| monitor.warn(warning));
        let mut summary = self.summary(self.store.preamble())?;
        summary.profile = stopwatch.map(|mut stopwatch| {
            stopwatch.end("writing results");
            stopwatch.profile
        });
        if let Some(folder) = self.store.folder() {
            files::write_summary(folder, &summary)?;
        }
        Ok(summary)
    }

    fn write_rows(&self, monitor: &dyn Monitor) -> Result<()> {
        let path =
            self.store.folder().filter(|_| self.context.per_fault != PerFault::None).map(|it| it.join(rows::NAME));
        match path {
            Some(path) if self.has_grown || !path.exists() => {
                rows::write(&path, &self.store, &self.context.design, monitor)
            }
            _ => Ok(()),
        }
    }
}

/// Joins the shards of a `run` in `out`. Gates that are not given are those that the shards were run with.
pub fn merge(
    mut shards: Shards,
    out: &Path,
    overwrite: bool,
    gate: GateOptions,
    monitor: &dyn Monitor,
) -> Result<RunSummary> {
    let unreadable = |cause| Error::Invalid(format!("the shards' journals cannot be read: {cause}"));
    let context = Context::deserialize(&shards.header.context).map_err(unreadable)?;
    let gate = gate.or(GateOptions::deserialize(&shards.header.settings).map_err(unreadable)?);
    gate.check_passable(&context.design, context.golden.golden_accuracy.is_some())?;
    shards.header.settings.extend(settings_map(&gate)?);
    Results::read(shards.join(out, overwrite, monitor)?, gate)?.finish(None, monitor)
}
