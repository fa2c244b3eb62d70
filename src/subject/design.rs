//! The design of a sample: how many faults each tensor has, and what population they stand for.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::bursts::BurstDesign;
use super::reach::Reach;
use crate::fault::site::Site;
use crate::fault::target::Bits;
use crate::fault::{FaultId, FaultModel};
use crate::model::layer_names;
use crate::protect::{Decoders, Scheme};
use crate::results::fault_table::{Extras, FaultRow};
use crate::results::{FaultAddress, StrikeGroup};

/// All that the statistics need to know of a [`FaultPlan`](super::FaultPlan). Journals keep it, so that shards can be
/// merged without the model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SampleDesign {
    pub tensors: Vec<TensorDesign>,
    /// The fault models. Only a fault list that mixes them has more than one.
    pub fault_models: Vec<FaultModel>,
    /// The intervals' confidence. A fault list, which is no random sample, has none.
    pub confidence: Option<f64>,
    /// Whether each bit of a tensor was sampled on its own.
    pub per_bit: bool,
    /// The share of the model's stored bits that faults can hit.
    pub stored_bits_covered: f64,
    /// With `--target buffer`, which may cover none of them: the number of all the model's stored bits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stored_bits: Option<u64>,
    /// How many inputs each fault is run on, or `None` for all inputs.
    #[serde(default)]
    pub inputs_per_fault: Option<u64>,
    /// Whether any fault is a burst, and whether alarms are counted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_bursts: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_alarms: bool,
    /// Whether any fault is in an input, an activation, a feature value or an array, other than through `--target
    /// buffer`. Journals of the first release do not record it.
    #[serde(default)]
    pub hits_values: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub strike_groups: Vec<StrikeGroup>,
    /// How much of each of a language model's computed tensors the texts reach, by the tensor's name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub reach: BTreeMap<String, Reach>,
    /// The layer of each tensor that a fault lies in. Read it through [`Self::layer`].
    #[serde(default)]
    pub(super) layers: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TensorDesign {
    pub name: String,
    /// The bit positions that faults can hit, as a mask.
    pub bits: u32,
    /// The number of possible faults in one bit position of the tensor.
    pub bit_population: u64,
    /// The number of faults that are drawn. In rounds, it is the most that can be drawn.
    pub faults: u64,
    /// The number of bits in a word, or zero in a journal of the first release.
    #[serde(default)]
    pub width: u8,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub burst: Option<BurstDesign>,
    /// Whether the tensor is data or check bits of a code. It is `None` for an uncoded tensor, and in a fault list.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub coding: Option<Coding>,
    /// Whether the faults replace whole words. They are then counted under bit 0, which is the only one of `bits`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub whole_words: bool,
    /// Under a plan, the scheme of a data tensor that has codes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scheme: Option<String>,
    /// For a tensor of `--target buffer`, the share of an inference for which it is in memory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub live_share: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Coding {
    Data,
    /// The check bits of the tensor `data`. `code` is the position of their code in the order of decoding.
    Check {
        data: String,
        code: usize,
    },
}

impl TensorDesign {
    pub fn is_check(&self) -> bool {
        matches!(self.coding, Some(Coding::Check { .. }))
    }

    pub fn population(&self) -> u64 {
        self.bit_population * u64::from(Bits(self.bits).count())
    }
}

impl SampleDesign {
    pub fn faults(&self) -> u64 {
        self.tensors.iter().map(|tensor| tensor.faults).sum()
    }

    /// How many faults each tensor has.
    pub fn units(&self) -> Vec<u64> {
        self.tensors.iter().map(|tensor| tensor.faults).collect()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.tensors.iter().map(|tensor| tensor.name.as_str())
    }

    /// The layer of the tensor `name`. Journals from before 0.2.0 record none, so there the name alone must tell.
    pub fn layer(&self, name: &str) -> String {
        self.layers.get(name).cloned().or_else(|| layer_names::of_name(name)).unwrap_or_else(|| name.into())
    }

    /// Records the layers of those `sites` that a fault lies in.
    pub(super) fn note_layers<'a>(&mut self, sites: impl IntoIterator<Item = &'a Site>) {
        let struck = self.strike_groups.iter().flat_map(|group| &group.rows).map(|row| row.tensor.as_str());
        let named = BTreeSet::from_iter(self.names().chain(struck));
        let sites = sites.into_iter().filter(|site| named.contains(site.name.as_str()));
        let mut layers = sites.map(|site| (site.name.clone(), site.layer.clone())).collect();
        self.layers.append(&mut layers);
    }

    /// The weight of one fault of each tensor in a total. With a mix of burst sizes, it makes each size weigh as its
    /// share of the upsets.
    pub fn weights(&self) -> Vec<f64> {
        let mut sizes: BTreeMap<u8, (f64, f64)> = BTreeMap::new();
        for (tensor, burst) in self.tensors.iter().filter_map(|tensor| Some((tensor, tensor.burst?))) {
            sizes.entry(burst.size).or_insert((burst.share, 0.0)).1 += tensor.population() as f64;
        }
        let mean: f64 = sizes.values().map(|(share, population)| share * population).sum();
        let weight = |burst: BurstDesign| burst.share * mean / sizes[&burst.size].1;
        self.tensors.iter().map(|tensor| tensor.burst.map_or(1.0, weight)).collect()
    }

    /// The population of the `chosen` tensors, with each fault counted by its weight.
    pub fn mass(&self, chosen: impl Fn(&TensorDesign) -> bool) -> f64 {
        let weighted = self.tensors.iter().zip(self.weights()).filter(|(tensor, _)| chosen(tensor));
        weighted.map(|(tensor, weight)| tensor.population() as f64 * weight).sum()
    }

    /// The bits that upsets can hit in each tensor, by its name.
    pub fn exposed_bits(&self) -> BTreeMap<&str, u64> {
        let bits = |tensor: &TensorDesign| tensor.burst.map_or(tensor.population(), |burst| burst.exposed_bits);
        self.tensors.iter().map(|tensor| (tensor.name.as_str(), bits(tensor))).collect()
    }

    /// Fills in each tensor's `coding` from the names, where a journal from before 0.2.0 does not record it.
    pub fn infer_coding(&mut self, scheme: &Scheme) {
        if self.is_list() || self.tensors.iter().any(|tensor| tensor.coding.is_some()) {
            return;
        }
        let mut codings = BTreeMap::new();
        for TensorDesign { name, width, .. } in &self.tensors {
            for (code, kind) in Decoders::new(scheme, *width).names().enumerate() {
                let check = if code == 0 { format!("{name}.check") } else { format!("{name}.{kind}.check") };
                if self.names().any(|name| name == check) {
                    codings.extend([(name.clone(), Coding::Data), (check, Coding::Check { data: name.clone(), code })]);
                }
            }
        }
        self.tensors.iter_mut().for_each(|tensor| tensor.coding = codings.get(&tensor.name).cloned());
    }

    /// How results name a fault of the tensor at position `tensor`.
    pub fn address(&self, tensor: usize, fault: FaultId) -> FaultAddress {
        match fault {
            FaultId::Single(fault) => FaultAddress::new(&self.tensors[tensor].name, fault),
            FaultId::StrikeGroup { number, .. } => self.strike_groups[number as usize].address(),
        }
    }

    /// The golden and the faulty value of the word that `row` is listed under.
    pub fn values(&self, row: &FaultRow) -> Option<[f32; 2]> {
        // Older journals store the golden value in place of a strike group's faulty value, so take both values from the
        // group's first fault.
        let FaultId::StrikeGroup { number, .. } = row.fault else { return row.values };
        self.strike_groups[number as usize].rows[0].values.map(|values| values.map(f32::from_bits))
    }

    /// The optional columns that `faults.csv` needs for these faults.
    pub fn extras(&self) -> Extras<'_> {
        Extras {
            screened: false,
            objects: false,
            alarms: self.has_alarms,
            bursts: self.has_bursts,
            not_reached: !self.reach.is_empty(),
            strike_groups: &self.strike_groups,
        }
    }

    /// Whether every fault is surely in a stored tensor.
    pub fn is_of_stored_tensors(&self) -> bool {
        !self.hits_values && self.strike_groups.is_empty()
    }

    pub fn is_list(&self) -> bool {
        self.confidence.is_none()
    }
}
