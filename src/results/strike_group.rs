//! Strike groups: rows of a fault list that occur together. A group counts as one fault, in the tensor of its first
//! row.

use serde::{Deserialize, Serialize};

use super::stored;
use super::words::FaultAddress;
use crate::fault::Fault;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StrikeGroup {
    /// The group's label, as the fault list has it.
    pub label: String,
    /// The group's faults, of which there is at least one.
    pub rows: Vec<GroupRow>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GroupRow {
    pub tensor: String,
    #[serde(with = "stored")]
    pub fault: Fault,
    /// The golden and the faulty value, as the bits of an f32, since JSON has no NaN.
    pub values: Option<[u32; 2]>,
    pub list_position: u64,
}

impl StrikeGroup {
    pub fn address(&self) -> FaultAddress {
        let mut together: Vec<_> = self.rows.iter().map(|row| FaultAddress::new(&row.tensor, row.fault)).collect();
        let first = together.remove(0);
        FaultAddress { strike_group: Some(self.label.clone()).filter(|label| !label.is_empty()), together, ..first }
    }
}
