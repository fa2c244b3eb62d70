//! The settings of `observe`.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use clap::Args;
use serde::{Serialize, Serializer};

use crate::campaign::options::{SelectionOptions, SubjectOptions, at_least_one};
use crate::campaign::run::PerFault;
use crate::error::{Error, Result};
use crate::fault::Fault;
use crate::fault::ber::Redraw;
use crate::fault::list::{self, Addressable};
use crate::fault::site::Site;

/// The flags that choose single faults, and so mean nothing beside a rate or one given fault.
const SINGLE_FAULTS: [&str; 7] = ["fault", "margin", "per", "count", "exhaustive", "fault_list", "verify"];

#[derive(Clone, Debug, Args, Serialize)]
pub struct ObserveOptions {
    #[command(flatten)]
    #[serde(flatten)]
    pub subject: SubjectOptions,

    #[command(flatten)]
    #[serde(flatten)]
    pub selection: SelectionOptions,

    /// One fault alone, such as conv1.weight:17:30:sa1. Shows its old and new value, and the inputs that it breaks
    #[arg(long, value_name = "TENSOR:INDEX:BIT:FAULT", conflicts_with_all = SINGLE_FAULTS, conflicts_with = "ber")]
    pub replay: Option<Address>,

    /// Instead of single faults, flip each bit of the target at this rate, from 0 to 1
    #[arg(long, value_name = "RATE", value_parser = rate, allow_negative_numbers = true)]
    #[arg(conflicts_with_all = SINGLE_FAULTS, conflicts_with = "per_fault")]
    pub ber: Option<f64>,

    /// How many faulty copies are drawn at that rate [default: 1]
    #[arg(long, value_name = "N", value_parser = at_least_one::<u32>, requires = "ber")]
    pub repeat: Option<u32>,

    /// When its flips are drawn [default: repeat, but read for activations and inputs]
    #[arg(long, value_name = "WHEN", requires = "ber")]
    pub redraw: Option<Redraw>,

    /// Observe only the tensors whose names match [default: all, stored and computed]
    #[arg(long, value_name = "GLOB", value_delimiter = ',', help_heading = "Results")]
    pub watch: Vec<String>,

    /// The folder for observers.csv, summary.json, the .npy files and report.html
    #[arg(long, value_name = "DIR", help_heading = "Results")]
    #[serde(skip)]
    pub out: Option<PathBuf>,

    /// Discard whatever results the folder holds
    #[arg(long, help_heading = "Results")]
    #[serde(skip)]
    pub overwrite: bool,

    /// Write no .npy files. It is faster, since whole tensors then stay on the device
    #[arg(long, help_heading = "Results")]
    pub no_arrays: bool,

    /// Which single faults get a row in faults.csv [default: all]
    #[arg(long, value_name = "ROWS", help_heading = "Results")]
    pub per_fault: Option<PerFault>,

    /// Rerun N of the faults on the reference engine, list every disagreement, and fail if the counts do not agree
    #[arg(long, value_name = "N", help_heading = "Results")]
    pub verify: Option<u64>,

    /// Show how many faulty copies and which tensors would be observed, and run nothing
    #[arg(long, help_heading = "Results")]
    #[serde(skip)]
    pub dry_run: bool,
}

fn rate(text: &str) -> Result<f64, &'static str> {
    let rate = text.trim().parse().ok().filter(|rate| (0.0..=1.0).contains(rate));
    // A rate's bits key its flips, so -0 must not differ from 0.
    rate.map(f64::abs).ok_or("expected one rate from 0 to 1, such as 1e-5")
}

/// The value of `--replay`: the four cells of a row of a fault list, with colons between them.
#[derive(Clone, Debug)]
pub struct Address([String; 4]);

impl Address {
    /// The site among `all`, and the fault in it.
    pub fn find(&self, all: &[Site]) -> Result<(Site, Fault)> {
        let tensors: Vec<Addressable> = all.iter().map(Site::addressable).collect();
        let [name, index, bit, fault] = &self.0;
        let wrong = |cause| Error::Usage(format!("--replay {self}: {cause}"));
        let position = tensors.iter().position(|tensor| tensor.name.trim() == name);
        let position = position.ok_or_else(|| wrong(list::no_such_tensor(&tensors, name)))?;
        Ok((all[position].clone(), tensors[position].fault(index, bit, fault).map_err(wrong)?))
    }
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // Commas serve too, as in `faults.csv`. From the right, since a tensor's name may hold either.
        let separator = text.chars().rfind(|letter| [':', ','].contains(letter)).unwrap_or(':');
        match text.rsplitn(4, separator).map(str::trim).collect::<Vec<_>>()[..] {
            [fault, bit, index, tensor] => Ok(Self([tensor, index, bit, fault].map(str::to_owned))),
            _ => Err("expected TENSOR:INDEX:BIT:FAULT, where FAULT is sa0, sa1 or flip"),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0.join(":"))
    }
}

impl Serialize for Address {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}
