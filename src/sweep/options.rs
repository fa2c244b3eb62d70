//! The settings of `sweep`.

use std::str::FromStr;

use clap::Args;
use serde::Serialize;

use super::plan::Plan;
use crate::campaign::options::{StoreOptions, SubjectOptions, TargetOptions, at_least_one};
use crate::fault::ber::Redraw;

#[derive(Clone, Debug, Args, Serialize)]
pub struct SweepOptions {
    #[command(flatten)]
    #[serde(flatten)]
    pub subject: SubjectOptions,

    #[command(flatten)]
    #[serde(flatten)]
    pub targets: TargetOptions,

    /// Bit error rates from 0 to 1, or tream for 27 rates from 1e-7 to 0.5 [default: tream for a forest; for a
    /// network two a decade, from a hundredth of a flip per copy up to 0.1]
    #[arg(long, value_name = "A,B,...", value_delimiter = ',', allow_hyphen_values = true)]
    pub ber: Vec<Rates>,

    /// The passes over the inputs at each rate [default: 5 for a forest, 30 for a network]
    #[arg(long, value_name = "N", value_parser = at_least_one::<u32>)]
    pub repeat: Option<u32>,

    /// When flips are drawn [default: repeat for a network's parameters, else read]
    #[arg(long, value_name = "WHEN")]
    pub redraw: Option<Redraw>,

    #[command(flatten)]
    #[serde(skip)]
    pub store: StoreOptions,
}

/// One item of `--ber`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Rates {
    One(f64),
    Tream,
}

impl FromStr for Rates {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim().parse::<f64>() {
            Ok(rate) if (0.0..=1.0).contains(&rate) => Ok(Self::One(rate.abs())),
            _ if text.trim().eq_ignore_ascii_case("tream") => Ok(Self::Tream),
            _ => Err("expected rates from 0 to 1, such as 1e-6,1e-5,0.001, or tream"),
        }
    }
}

impl SweepOptions {
    /// These settings with the defaults that `plan` used written out, so that giving one changes no sweep.
    pub(super) fn spelt_out(&self, plan: &Plan) -> Self {
        let mut options = Self {
            ber: plan.design.rates.iter().copied().map(Rates::One).collect(),
            repeat: Some(plan.design.repeats),
            redraw: plan.sole_redraw(),
            ..self.clone()
        };
        // With other targets, the same patterns might match more.
        if self.targets.tensors.is_empty() {
            options.targets.target.clone_from(&plan.targets);
        }
        options
    }
}
