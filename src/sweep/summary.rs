//! `summary.json` of a sweep.

use serde::Serialize;
use serde_json::{Map, Value};

use super::Context;
use super::plan::CurveDesign;
use super::results::Counted;
use crate::campaign::store::Preamble;
use crate::campaign::subject::Golden;
use crate::engine::{CopyTally, Strays};
use crate::outcome::Tally;

#[derive(Clone, Debug, Serialize)]
pub struct SweepSummary {
    #[serde(flatten)]
    pub preamble: Preamble,
    #[serde(flatten)]
    pub golden: Golden,
    /// Each curve's, by its target. It needs labels, a rate above zero, and every pass.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub resilience: Map<String, Value>,
    /// The accuracy of always answering the commonest class, and the resilience that this would score.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commonest_class_accuracy: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resilience_floor: Option<f64>,
    pub total: Counts,
    pub curves: Vec<Curve>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Curve {
    #[serde(flatten)]
    pub design: CurveDesign,
    /// 100 x the mean accuracy over the rates above zero / golden accuracy.
    pub resilience: Option<f64>,
    /// The lowest of the rates whose mean accuracy is a point or more below golden.
    pub ber_one_point_lost: Option<f64>,
    pub by_ber: Vec<Point>,
}

/// All repeats at one rate.
#[derive(Clone, Debug, Serialize)]
pub struct Point {
    pub ber: f64,
    pub accuracy: Option<Spread>,
    #[serde(flatten)]
    pub counts: Counts,
}

/// Sums over some passes.
#[derive(Clone, Debug, Serialize)]
pub struct Counts {
    pub passes: u64,
    pub flips: u64,
    pub trials: u64,
    #[serde(flatten)]
    pub tally: Tally,
    /// For a forest.
    #[serde(flatten)]
    pub strays: Option<Strays>,
}

/// Of a figure over the repeats.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Spread {
    pub mean: f64,
    /// The sample standard deviation, which needs two repeats.
    pub std: Option<f64>,
    pub min: f64,
    pub max: f64,
}

impl SweepSummary {
    pub(super) fn new(preamble: Preamble, context: &Context, passes: &Counted) -> Self {
        let Context { design, golden, commonest_class_accuracy } = context.clone();
        let point = |curve: usize, (rate, &ber): (usize, &f64)| {
            let correct: Vec<u64> = passes.at(curve, rate).map(|pass| pass.correct).collect();
            let accuracy = golden.golden_accuracy.and(Spread::of(&correct, golden.inputs));
            Point { ber, accuracy, counts: Counts::of(passes.at(curve, rate), design.of_forest) }
        };
        let whole_golden = golden.golden_accuracy.filter(|&accuracy| preamble.complete && accuracy > 0.0);
        let curves: Vec<Curve> = (design.curves.iter().enumerate())
            .map(|(curve, of)| {
                Curve::new(of, design.rates.iter().enumerate().map(|rate| point(curve, rate)).collect(), whole_golden)
            })
            .collect();
        let all = (0..curves.len()).flat_map(|curve| (0..design.rates.len()).flat_map(move |at| passes.at(curve, at)));
        let figure = |curve: &Curve| Some((curve.design.target.clone(), curve.resilience?.into()));
        Self {
            resilience: curves.iter().filter_map(figure).collect(),
            resilience_floor: commonest_class_accuracy.zip(whole_golden).map(|(floor, golden)| 100.0 * floor / golden),
            total: Counts::of(all, design.of_forest),
            preamble,
            golden,
            commonest_class_accuracy,
            curves,
        }
    }
}

impl Curve {
    /// Without a `golden` accuracy the curve gets no figures.
    fn new(design: &CurveDesign, by_ber: Vec<Point>, golden: Option<f64>) -> Self {
        let faulty = by_ber.iter().filter(|point| point.ber > 0.0);
        let means: Vec<(f64, f64)> = faulty.filter_map(|point| Some((point.ber, point.accuracy?.mean))).collect();
        let golden = golden.filter(|_| !means.is_empty());
        let mean = means.iter().map(|(_, mean)| mean).sum::<f64>() / means.len() as f64;
        // A loss of exactly one point counts, however its subtraction rounds.
        let lost = |golden: f64| means.iter().find(|(_, mean)| golden - mean > 0.01 - 1e-12).map(|(ber, _)| *ber);
        Self {
            design: design.clone(),
            resilience: golden.map(|golden| 100.0 * mean / golden),
            ber_one_point_lost: golden.and_then(lost),
            by_ber,
        }
    }
}

impl Counts {
    fn of<'a>(passes: impl Iterator<Item = &'a CopyTally>, of_forest: bool) -> Self {
        let mut sum = CopyTally::default();
        let passes = passes.map(|pass| sum += *pass).count() as u64;
        let CopyTally { tally, flips, strays, .. } = sum;
        Self { passes, flips, trials: tally.trials(), tally, strays: of_forest.then_some(strays) }
    }
}

impl Spread {
    /// Of each repeat's share of `correct` answers to so many `inputs`.
    fn of(correct: &[u64], inputs: usize) -> Option<Self> {
        let (inputs, repeats) = (inputs as f64, correct.len() as f64);
        let (min, max) = (*correct.iter().min()? as f64 / inputs, *correct.iter().max()? as f64 / inputs);
        let mean = correct.iter().sum::<u64>() as f64 / repeats;
        let squares: f64 = correct.iter().map(|&count| (count as f64 - mean).powi(2)).sum();
        let std = (correct.len() > 1).then(|| (squares / (repeats - 1.0)).sqrt() / inputs);
        Some(Self { mean: mean / inputs, std, min, max })
    }
}
