//! From the records of a sweep to its result files.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::plan::SweepDesign;
use crate::engine::CopyTally;
use crate::error::{Error, Result};
use crate::lifecycle::{Block, Ledger, Store};
use crate::monitor::Monitor;
use crate::results::sweep::{Curve, PassCounts, RatePoint, Spread, SweepSummary};
use crate::results::{Golden, Preamble, files, stored};
use crate::settings::SweepSettings;

const TABLE: &str = "sweep.csv";
const COLUMNS: &str = "target,redraw,ber,repeat,flips,accuracy,trials,masked,safe,unsafe,top1_changed,non_finite";

#[derive(Serialize, Deserialize)]
pub struct SweepContext {
    pub design: SweepDesign,
    /// The share of the inputs that have the commonest label. There is one whenever there is an accuracy.
    pub commonest_class_accuracy: Option<f64>,
}

#[derive(Serialize, Deserialize)]
pub struct PassRecord {
    #[serde(with = "stored")]
    pub passes: Vec<CopyTally>,
}

pub struct SweepLedger {
    context: SweepContext,
    /// By curve, rate and repeat.
    passes: BTreeMap<(usize, usize, u32), CopyTally>,
}

impl Ledger for SweepLedger {
    type Settings = SweepSettings;
    type Context = SweepContext;
    type Record = PassRecord;
    type Summary = SweepSummary;

    fn new(_: SweepSettings, context: SweepContext) -> Self {
        Self { context, passes: BTreeMap::new() }
    }

    fn units(&self) -> Vec<u64> {
        self.context.design.units()
    }

    fn add(&mut self, block: &Block, record: PassRecord) -> Result<()> {
        if record.passes.len() as u64 != block.size() {
            return Err(Error::Invalid("a block of the journal has the wrong number of passes".into()));
        }
        for (unit, pass) in block.units.clone().zip(record.passes) {
            let (rate, repeat) = self.context.design.rate_and_repeat(unit);
            self.passes.insert((block.group, rate, repeat), pass);
        }
        Ok(())
    }

    fn write_tables(&self, folder: &Path, _: &Store, _: &dyn Monitor) -> Result<()> {
        let SweepDesign { curves, rates, of_forest, .. } = &self.context.design;
        let has_accuracy = self.context.commonest_class_accuracy.is_some();
        let mut text = format!("{COLUMNS}{}\n", if *of_forest { ",out_of_range,endless" } else { "" });
        for (&(curve, rate, repeat), CopyTally { tally, correct, flips, strays }) in &self.passes {
            let accuracy = has_accuracy.then(|| (*correct as f64 / tally.trials() as f64).to_string());
            let (curve, ber, accuracy) = (&curves[curve], rates[rate], accuracy.unwrap_or_default());
            let _ = write!(text, "{},{},{ber:?},{repeat},{flips},{accuracy}", curve.target, curve.redraw);
            let outcomes =
                [tally.trials(), tally.masked, tally.safe, tally.r#unsafe, tally.top1_changed, tally.non_finite];
            let strays = [strays.out_of_range, strays.endless].into_iter().filter(|_| *of_forest);
            text.extend(outcomes.into_iter().chain(strays).map(|count| format!(",{count}")));
            text.push('\n');
        }
        files::write(&folder.join(TABLE), text.as_bytes())
    }

    fn summary(&self, preamble: Preamble, golden: Golden, _: &Store) -> Result<SweepSummary> {
        let (design, commonest_class_accuracy) = (&self.context.design, self.context.commonest_class_accuracy);
        let point = |curve: usize, (rate, &ber): (usize, &f64)| {
            let passes = self.passes.range((curve, rate, 0)..=(curve, rate, u32::MAX)).map(|(_, pass)| pass);
            let correct: Vec<u64> = passes.clone().map(|pass| pass.correct).collect();
            let accuracy = golden.golden_accuracy.and(Spread::of(&correct, golden.inputs));
            RatePoint { ber, accuracy, counts: PassCounts::of(passes, design.of_forest) }
        };
        let whole_golden = golden.golden_accuracy.filter(|&accuracy| preamble.complete && accuracy > 0.0);
        let points = |curve| design.rates.iter().enumerate().map(|rate| point(curve, rate)).collect();
        let curves = design.curves.iter().enumerate().map(|(curve, of)| Curve::new(of, points(curve), whole_golden));
        let curves: Vec<Curve> = curves.collect();
        let figure = |curve: &Curve| Some((curve.design.target.clone(), curve.resilience?.into()));
        Ok(SweepSummary {
            resilience: curves.iter().filter_map(figure).collect(),
            resilience_floor: commonest_class_accuracy.zip(whole_golden).map(|(floor, golden)| 100.0 * floor / golden),
            total: PassCounts::of(self.passes.values(), design.of_forest),
            preamble,
            golden,
            commonest_class_accuracy,
            curves,
        })
    }
}
