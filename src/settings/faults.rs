//! Which faults are chosen.

use std::path::PathBuf;

use serde::Serialize;

use super::bursts::Bursts;
use super::field::{choice, list, optional, optional_path, switch, with_default};
use super::share::Share;
use super::values::at_least_one;
use crate::fault::FaultModel;
use crate::fault::site::{self, Site};
use crate::fault::target::{Bits, Targets};

/// The flags that conflict with `--margin`, since they choose the faults in another way.
const OTHER_WAYS: &[&str] = &["count", "exhaustive", "fault-list"];

settings! {
    /// Which tensors and bits faults can be in.
    TargetSettings []
    "Faults" {
        /// In a network: weight (the default), bias, norm, scale, parameters (those four), other, activation, input,
        /// buffer (what layers read from memory), array (the default with --systolic). In a forest: threshold,
        /// feature-value, feature-index, child-index, leaf. In both: stored (every stored number, and the default with
        /// --ser). Join kinds with +
        target: Vec<Targets> = list("KIND", str::parse),
        /// Only the tensors whose names match; `bitstorm inspect` lists them
        tensors: Vec<String> = list("GLOB", str::parse),
        /// Only these bits, such as 23-30,31. Bit 0 is the least significant
        bits: Option<Bits> = optional("RANGES", str::parse),
    }
}

settings! {
    /// Which single faults are drawn.
    FaultSettings [targets: TargetSettings]
    "Faults" {
        /// In one bit: stuck-at (at 0 and at 1), sa0, sa1, flip. In a whole word: zero, set:VALUE (the nearest word to
        /// that number), word:BITS (such as word:0x7f), random [default: stuck-at]
        fault: Option<FaultModel> = optional("MODEL", str::parse),
        /// Flip N adjacent bits of a word, from each bit upward; or a mix of sizes, such as 1:90%,2:8%,3:2%
        burst: Option<Bursts> = optional("N", str::parse).conflicts(&["fault-list", "ber"]),
        /// Draw enough faults to know each rate within this margin [default: 1%]
        margin: Option<Share> = optional("SHARE", Share::proper).conflicts(OTHER_WAYS),
        /// The confidence of the margin and of the intervals
        confidence: Share = with_default("SHARE", "95%", Share::proper).always_recorded(),
        /// Which rates the margin or the precision applies to [default: tensor for a margin, model for a precision]
        per: Option<Per> = choice("PER").conflicts(OTHER_WAYS),
        /// Draw exactly N faults, shared among the tensors in proportion to their populations
        count: Option<u64> = optional("N", at_least_one).conflicts(&["exhaustive", "fault-list"]),
        /// Draw some faults on top of the sample in each tensor that would get none. --ser does so in a new campaign
        every_tensor: bool = switch(),
        /// Run every fault
        exhaustive: bool = switch().conflicts(&["fault-list"]),
        /// Run the faults in a CSV file with columns tensor,index,bit,fault or Injection,Layer,TensorIndex,Bit
        fault_list: Option<PathBuf> = optional_path("FILE"),
    }
}

impl TargetSettings {
    /// The tensors that the targets select, each followed by the tensors of its check bits.
    pub fn select(&self, all: &[Site]) -> crate::Result<Vec<Site>> {
        Ok(site::with_checks(site::narrow(self.select_with_all_bits(all)?, self.bits)?, all))
    }

    /// The tensors that the targets select, without their check bits and before `--bits` has narrowed them.
    pub fn select_with_all_bits(&self, all: &[Site]) -> crate::Result<Vec<Site>> {
        site::select(&site::without_checks(all), Targets::union(&self.target).as_ref(), &self.tensors)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::VariantArray, strum::EnumMessage, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Per {
    /// Each tensor
    Tensor,
    /// Each bit of each tensor
    Bit,
    /// The model as a whole
    Model,
}
