//! How results name a fault, and the values of the word that it hits.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::fault::{Fault, FaultKind};

/// A fault as `faults.csv` and fault lists name it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FaultAddress {
    pub tensor: String,
    pub index: u32,
    pub bit: u8,
    pub fault: String,
}

impl FaultAddress {
    pub fn new(tensor: &str, fault: Fault) -> Self {
        Self { tensor: tensor.to_owned(), index: fault.index, bit: fault.bit, fault: kind_name(fault.kind).into() }
    }
}

pub fn kind_name(kind: FaultKind) -> &'static str {
    match kind {
        FaultKind::StuckAt0 => "sa0",
        FaultKind::StuckAt1 => "sa1",
        FaultKind::Flip => "flip",
    }
}

/// The value of a stored word. JSON has no NaN or infinity, so those are the strings `NaN`, `inf` and `-inf`.
#[derive(Clone, Copy, Debug)]
pub struct WordValue(pub f32);

impl Serialize for WordValue {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        if self.0.is_finite() { out.serialize_f32(self.0) } else { out.collect_str(&self.0) }
    }
}

impl<'de> Deserialize<'de> for WordValue {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let text = serde_json::Value::deserialize(from)?.to_string();
        text.trim_matches('"').parse().map(Self).map_err(serde::de::Error::custom)
    }
}
