//! Which model `corrupt` reads, and which faults it puts into its copy.

use std::path::PathBuf;

use super::faults::TargetSettings;
use super::field::{list, optional, optional_path, path, switch, with_default};
use super::replay::ReplayAddress;
use super::values::rate;
use crate::fault::FaultModel;
use crate::import::InputShapes;

settings! {
    /// Faults that all occur together.
    DamageSettings [targets: TargetSettings]
    "Faults" {
        /// These faults, such as conv1.weight:17:30:sa1 or fc.weight:3::set:1000, joined with +
        replay: Option<ReplayAddress> = optional("TENSOR:INDEX:BIT:FAULT", str::parse)
            .conflicts(&["fault-list", "ber", "target", "tensors", "bits"]),
        /// All faults in a CSV file with columns tensor,index,bit,fault or Injection,Layer,TensorIndex,Bit
        fault_list: Option<PathBuf> = optional_path("FILE").conflicts(&["ber", "target"]),
        /// Make each bit of the target faulty at this rate, from 0 to 1
        ber: Option<f64> = optional("RATE", rate).signed(),
        /// What happens to each faulty bit of --ber: flip, sa0, sa1 or stuck-at [default: flip]
        fault: Option<FaultModel> = optional("MODEL", FaultModel::of_bits).requires("ber"),
        /// Decides the bits of --ber, and the words of random faults
        seed: u64 = with_default("N", "0", str::parse),
    }
}

settings! {
    /// The model that is copied.
    SourceSettings []
    "Model" {
        /// The model's file in any format that the other commands read, or a Hugging Face folder
        model: PathBuf = path("PATH"),
        /// A Darknet cfg's weights [default: the .weights file beside it]
        weights: Option<PathBuf> = optional_path("FILE"),
        /// The tensors at which to end a network whose last operators are not supported. The copy keeps them all
        outputs: Vec<String> = list("NAME,...", str::parse),
        /// The lengths of an ONNX model's open axes: 3,224,224 or ids=16+mask=16
        input_shape: Option<InputShapes> = optional("SHAPE", str::parse),
    }
}

settings! {
    /// The settings of `corrupt`.
    CorruptSettings [source: SourceSettings, damage: DamageSettings]
    "Results" {
        /// The faulty model, in the format of --model. For Darknet: the weights, or a .cfg with the weights beside it
        out: PathBuf = path("PATH"),
        /// Replace --out if it exists
        overwrite: bool = switch(),
        /// Print what has changed as JSON
        json: bool = switch(),
    }
}
