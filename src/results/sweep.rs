//! `summary.json` of a sweep.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::golden::Golden;
use super::preamble::Preamble;
use crate::engine::{CopyTally, Strays};
use crate::outcome::Tally;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SweepSummary {
    #[serde(flatten)]
    pub preamble: Preamble,
    #[serde(flatten)]
    pub golden: Golden,
    /// Each curve's, by its target. It needs labels, a rate above zero, and every pass.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub resilience: Map<String, Value>,
    /// The accuracy of always answering the commonest class, and the resilience that this would score.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commonest_class_accuracy: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resilience_floor: Option<f64>,
    pub total: PassCounts,
    pub curves: Vec<Curve>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Curve {
    #[serde(flatten)]
    pub design: CurveDesign,
    /// 100 x the mean accuracy over the rates above zero / golden accuracy.
    pub resilience: Option<f64>,
    /// The lowest of the rates whose mean accuracy is a point or more below golden.
    pub ber_one_point_lost: Option<f64>,
    pub by_ber: Vec<RatePoint>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CurveDesign {
    pub target: String,
    /// `read`, `repeat`, or `repeat+read` where the curve's targets differ in their defaults.
    pub redraw: String,
    /// The bits that can flip in one copy and one input.
    pub exposed_bits: u64,
    /// The share of the model's stored bits that can flip.
    pub stored_bits_covered: f64,
}

/// All repeats at one rate.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RatePoint {
    pub ber: f64,
    pub accuracy: Option<Spread>,
    #[serde(flatten)]
    pub counts: PassCounts,
}

/// Sums over some passes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PassCounts {
    pub passes: u64,
    pub flips: u64,
    pub trials: u64,
    #[serde(flatten)]
    pub tally: Tally,
    /// Only a forest has these.
    #[serde(flatten)]
    pub strays: Option<Strays>,
}

/// How a figure varies over the repeats.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spread {
    pub mean: f64,
    /// The sample standard deviation, which needs two repeats.
    pub std: Option<f64>,
    pub min: f64,
    pub max: f64,
}

impl Curve {
    /// Without a `golden` accuracy the curve gets no figures.
    pub fn new(design: &CurveDesign, by_ber: Vec<RatePoint>, golden: Option<f64>) -> Self {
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

impl PassCounts {
    pub fn of<'a>(passes: impl Iterator<Item = &'a CopyTally>, of_forest: bool) -> Self {
        let mut sum = CopyTally::default();
        let passes = passes.map(|pass| sum += *pass).count() as u64;
        let CopyTally { tally, flips, strays, .. } = sum;
        Self { passes, flips, trials: tally.trials(), tally, strays: of_forest.then_some(strays) }
    }
}

impl Spread {
    /// The spread of each repeat's share of `correct` answers to so many `inputs`.
    pub fn of(correct: &[u64], inputs: usize) -> Option<Self> {
        let (inputs, repeats) = (inputs as f64, correct.len() as f64);
        let (min, max) = (*correct.iter().min()? as f64 / inputs, *correct.iter().max()? as f64 / inputs);
        let mean = correct.iter().sum::<u64>() as f64 / repeats;
        let squares: f64 = correct.iter().map(|&count| (count as f64 - mean).powi(2)).sum();
        let std = (correct.len() > 1).then(|| (squares / (repeats - 1.0)).sqrt() / inputs);
        Some(Self { mean: mean / inputs, std, min, max })
    }
}
