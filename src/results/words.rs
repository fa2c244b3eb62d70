//! How results name a fault, and the values of the word that it hits.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::fault::Fault;

/// A fault as `faults.csv` and fault lists name it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FaultAddress {
    pub tensor: String,
    pub index: u32,
    /// The bit. A fault that replaces its whole word has none.
    pub bit: Option<u8>,
    pub fault: String,
    /// The size of a burst of more than one bit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub burst: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub strike_group: Option<String>,
    /// The other faults of this fault's strike group, which occur together with it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub together: Vec<FaultAddress>,
}

impl FaultAddress {
    pub fn new(tensor: &str, fault: Fault) -> Self {
        let (Fault { index, kind, .. }, bit) = (fault, fault.shown_bit());
        let (fault, burst) = (kind.name().into(), Some(kind.size()).filter(|&size| size > 1));
        Self { tensor: tensor.to_owned(), index, bit, fault, burst, strike_group: None, together: Vec::new() }
    }

    /// The kind of fault, as `--replay` takes it.
    pub fn kind(&self) -> String {
        self.burst.map_or(self.fault.clone(), |size| format!("burst{size}"))
    }

    /// The bit as a cell of a table, which is empty for a replaced word.
    pub fn bit_cell(&self) -> String {
        self.bit.map(|bit| bit.to_string()).unwrap_or_default()
    }

    /// The value of `--replay` that names this fault and all others in its strike group.
    pub fn for_replay(&self) -> String {
        let all = [self].into_iter().chain(&self.together);
        Vec::from_iter(all.map(|it| format!("{}:{}:{}:{}", it.tensor, it.index, it.bit_cell(), it.kind()))).join("+")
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
