//! From a journal to the result files. A fresh, a resumed and a merged sweep all end here.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;

use super::Context;
use super::plan::Design;
use super::summary::SweepSummary;
use crate::campaign::Monitor;
use crate::campaign::store::{Block, Shards, Store, files};
use crate::engine::CopyTally;
use crate::error::{Error, Result};

const ROWS: &str = "sweep.csv";
const COLUMNS: &str = "target,redraw,ber,repeat,flips,accuracy,trials,masked,safe,unsafe,top1_changed,non_finite";

/// A sweep's journal, and what it holds.
pub struct Results {
    pub store: Store,
    pub passes: Counted,
    context: Context,
    /// Whether the sweep was unfinished when it was read.
    has_grown: bool,
}

/// The passes that have been run.
pub struct Counted {
    design: Design,
    /// By curve, rate and repeat.
    counts: BTreeMap<(usize, usize, u32), CopyTally>,
}

impl Counted {
    pub fn add(&mut self, block: &Block, counts: Vec<CopyTally>) -> Result<()> {
        if counts.len() as u64 != block.size() {
            return Err(Error::Invalid("a block of the journal has the wrong number of passes".into()));
        }
        for (unit, counts) in block.units.clone().zip(counts) {
            let (rate, repeat) = self.design.rate_and_repeat(unit);
            self.counts.insert((block.group, rate, repeat), counts);
        }
        Ok(())
    }

    /// The repeats at one rate of one curve.
    pub fn at(&self, curve: usize, rate: usize) -> impl Iterator<Item = &CopyTally> {
        self.counts.range((curve, rate, 0)..=(curve, rate, u32::MAX)).map(|(_, counts)| counts)
    }

    fn csv(&self, has_accuracy: bool) -> String {
        let Design { curves, rates, of_forest, .. } = &self.design;
        let mut text = format!("{COLUMNS}{}\n", if *of_forest { ",out_of_range,endless" } else { "" });
        for (&(curve, rate, repeat), CopyTally { tally, correct, flips, strays }) in &self.counts {
            let accuracy = has_accuracy.then(|| (*correct as f64 / tally.trials() as f64).to_string());
            let (curve, ber, accuracy) = (&curves[curve], rates[rate], accuracy.unwrap_or_default());
            let _ = write!(text, "{},{},{ber:?},{repeat},{flips},{accuracy}", curve.target, curve.redraw);
            let outcomes =
                [tally.trials(), tally.masked, tally.safe, tally.r#unsafe, tally.top1_changed, tally.non_finite];
            let strays = [strays.out_of_range, strays.endless].into_iter().filter(|_| *of_forest);
            text.extend(outcomes.into_iter().chain(strays).map(|count| format!(",{count}")));
            text.push('\n');
        }
        text
    }
}

impl Results {
    pub fn read(store: Store) -> Result<Self> {
        let context: Context = store.context()?;
        if context.design.units() != store.header().units {
            return Err(Error::Invalid("the journal's header contradicts itself".into()));
        }
        let mut passes = Counted { design: context.design.clone(), counts: BTreeMap::new() };
        store.replay(|block, counts| passes.add(block, counts))?;
        Ok(Self { has_grown: !store.is_finished(), store, passes, context })
    }

    /// Writes the summary as things stand, and before it the rows if they are all there.
    pub fn write(&self) -> Result<SweepSummary> {
        let mut summary = SweepSummary::new(self.store.preamble(), &self.context, &self.passes);
        summary.golden.warnings.extend(self.store.mixture_warning());
        if let Some(folder) = self.store.folder() {
            if self.store.is_finished() {
                files::write(&folder.join(ROWS), self.passes.csv(summary.golden.golden_accuracy.is_some()).as_bytes())?;
            }
            files::write_summary(folder, &summary)?;
        }
        Ok(summary)
    }

    /// Leaves the folder in order after `error`, as far as that can be done: the disk may be full.
    pub fn abandon(mut self, error: Error) -> Error {
        let _ = self.write();
        let _ = self.store.settle();
        error
    }

    /// Writes the files of a sweep, or a shard, that has run all its passes.
    pub fn finish(mut self, monitor: &dyn Monitor) -> Result<SweepSummary> {
        if self.has_grown {
            self.store.settle()?;
        }
        self.store.mixture_warning().inspect(|warning| monitor.warn(warning));
        self.write()
    }
}

/// Joins the shards of a sweep in `out`.
pub fn merge(shards: Shards, out: &Path, overwrite: bool, monitor: &dyn Monitor) -> Result<SweepSummary> {
    Results::read(shards.join(out, overwrite, monitor)?)?.finish(monitor)
}
