//! Rows of a fault list that strike together. They count as one fault, which is booked to the first row's tensor.

use serde::{Deserialize, Serialize};

use super::stored;
use super::words::FaultAddress;
use crate::fault::Fault;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StrikeGroup {
    /// As the list has it.
    pub label: String,
    /// There is at least one.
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
