//! The inputs for a self-test: the summary's `test_inputs`, and `test-inputs.csv`.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::flat;
use crate::error::Result;
use crate::stats::Rate;

pub const TABLE: &str = "test-inputs.csv";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TestInputs {
    /// The share of the Unsafe faults that any of the inputs exposes.
    pub coverage: Rate,
    /// The number of Unsafe faults that the inputs were chosen on, and of the others that measured the coverage.
    pub chosen_on: u64,
    pub measured_on: u64,
    /// The inputs, in the order of their choice.
    pub inputs: Vec<TestInput>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TestInput {
    /// The input's position in the data.
    pub input: usize,
    /// The coverage of this input and those before it. It is `None` if no Unsafe fault was left to measure it on.
    pub coverage: Option<f64>,
    /// The input's file, if the data is a folder of images.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
}

/// Writes `test-inputs.csv` into `folder`. With no `chosen` inputs, a table from an earlier run of the campaign stays.
pub fn write_table(chosen: Option<&TestInputs>, folder: &Path) -> Result<()> {
    chosen.map_or(Ok(()), |chosen| flat::write(&folder.join(TABLE), &chosen.inputs, ""))
}
