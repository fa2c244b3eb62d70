//! Which faults are chosen.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use serde::Serialize;

use super::{Share, absolute_if_given, at_least_one};
use crate::error::Result;
use crate::fault::sampling::FaultModel;
use crate::fault::site::{self, Site};
use crate::fault::target::{Bits, Targets};

/// Where faults can be.
#[derive(Clone, Debug, Default, Args, Serialize)]
#[command(next_help_heading = "Faults")]
pub struct TargetOptions {
    /// In a network: weight (the default), bias, norm, parameters (those three), activation, input. In a forest:
    /// threshold, feature-value, feature-index, child-index, leaf. Join kinds with +
    #[arg(long, value_name = "KIND", value_delimiter = ',')]
    pub target: Vec<Targets>,

    /// Only the tensors whose names match; `bitstorm inspect` lists them
    #[arg(long, value_name = "GLOB", value_delimiter = ',')]
    pub tensors: Vec<String>,

    /// Only these bits, such as 23-30,31. Bit 0 is the least significant
    #[arg(long, value_name = "RANGES")]
    pub bits: Option<Bits>,
}

impl TargetOptions {
    /// The sites of all the targets together.
    pub fn select(&self, all: &[Site]) -> Result<Vec<Site>> {
        site::narrow(self.select_with_all_bits(all)?, self.bits)
    }

    /// The same before `--bits` has narrowed them.
    pub fn select_with_all_bits(&self, all: &[Site]) -> Result<Vec<Site>> {
        site::select(all, Targets::union(&self.target).as_ref(), &self.tensors)
    }
}

/// Which single faults are drawn.
#[derive(Clone, Debug, Args, Serialize)]
#[command(next_help_heading = "Faults")]
pub struct SelectionOptions {
    #[command(flatten)]
    #[serde(flatten)]
    pub targets: TargetOptions,

    /// The fault model [default: stuck-at]
    #[arg(long, value_name = "MODEL")]
    pub fault: Option<FaultModel>,

    /// Draw enough faults to know each rate within this margin [default: 1%]
    #[arg(long, value_name = "SHARE", value_parser = Share::proper, conflicts_with_all = OTHER_WAYS)]
    pub margin: Option<Share>,

    /// The confidence of the margin and of the intervals
    #[arg(long, value_name = "SHARE", value_parser = Share::proper, default_value = "95%")]
    pub confidence: Share,

    /// What the margin holds for [default: tensor]
    #[arg(long, conflicts_with_all = OTHER_WAYS)]
    pub per: Option<Per>,

    /// Draw exactly N faults, shared among the tensors in proportion to their populations
    #[arg(long, value_name = "N", value_parser = at_least_one::<u64>, conflicts_with_all = ["exhaustive", "fault_list"])]
    pub count: Option<u64>,

    /// Run every fault
    #[arg(long, conflicts_with = "fault_list")]
    pub exhaustive: bool,

    /// Run the faults in a CSV file with columns tensor,index,bit,fault or Injection,Layer,TensorIndex,Bit
    #[arg(long, value_name = "FILE")]
    #[serde(serialize_with = "absolute_if_given")]
    pub fault_list: Option<PathBuf>,
}

/// The ways to choose faults other than by a margin.
const OTHER_WAYS: [&str; 3] = ["count", "exhaustive", "fault_list"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Per {
    /// Each tensor
    #[default]
    Tensor,
    /// Each bit of each tensor
    Bit,
    /// The model as a whole
    Model,
}
