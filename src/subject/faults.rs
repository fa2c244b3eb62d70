//! Which faults a campaign runs.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::bursts::{self, BurstDesign};
use super::groups::{FaultGroup, Together};
use super::hashes::sha256;
use super::listed::{Listed, listed};
use super::loading::Subject;
use super::reach::{self, Reach};
use crate::error::{Error, Result};
use crate::fault::sampling::Draws;
use crate::fault::site::{self, Site};
use crate::fault::target::{Bits, Target};
use crate::fault::{Fault, FaultId, FaultModel, Place, array};
use crate::model::buffers::Liveness;
use crate::model::layer_names;
use crate::protect::{Decoders, Memory, Scheme};
use crate::results::fault_table::{Extras, FaultRow};
use crate::results::{FaultAddress, StrikeGroup};
use crate::settings::{FaultSettings, Per, Share};
use crate::stats;

const DEFAULT_MARGIN: Share = Share(0.01);
/// How many faults `--every-tensor` draws in a tensor that would get none.
const DRAWS_ON_TOP: u64 = 32;

/// A campaign's faults, in a group for each tensor.
pub struct FaultPlan {
    pub groups: Vec<FaultGroup>,
    pub design: SampleDesign,
}

/// All that the statistics need to know of a [`FaultPlan`]. Journals keep it, so that shards can be merged without the
/// model.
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
    layers: BTreeMap<String, String>,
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
    fn note_layers<'a>(&mut self, sites: impl IntoIterator<Item = &'a Site>) {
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

impl FaultPlan {
    /// The faults that `options` select.
    ///
    /// The defaults that are used are written into `options`, so that giving one explicitly is the same campaign. A
    /// fault list's hash is added to the `subject`'s hashes.
    pub fn new(options: &mut FaultSettings, seed: u64, subject: &mut Subject) -> Result<Self> {
        let all = subject.sites();
        let mut plan = match &options.fault_list {
            Some(path) => {
                let Listed { groups, fault_models, has_bursts, together, named } = listed(path, options, seed, &all)?;
                subject.aim_protection(&named)?;
                subject.provenance.sha256.insert("fault_list".into(), sha256(path)?);
                let mut plan = Self::of_groups(groups, fault_models);
                plan.design.has_bursts = has_bursts;
                plan.design.strike_groups = together.into_iter().map(|group| group.described(&subject.model)).collect();
                plan.design.stored_bits_covered = site::share_of_stored_bits(&named, &all);
                plan.design.note_layers(&all);
                plan
            }
            None => {
                let model = options.fault.or(options.burst.as_ref().map(|_| FaultModel::Flip)).unwrap_or_default();
                let mut sites = array::with_faults_of(options.targets.select(&all)?, model)?;
                subject.aim_protection(&sites)?;
                let places = places(options, model, &sites)?;
                if options.every_tensor {
                    // Keep `every_tensor` only where it adds faults, so that elsewhere it does not change the
                    // campaign's identity.
                    let mut plain = FaultSettings { every_tensor: false, ..options.clone() };
                    let groups = bursts::sample(&mut plain, seed, &places, sampled)?;
                    options.every_tensor = groups.iter().any(|(group, _)| group.draws.count() == 0);
                }
                let (groups, bursts): (Vec<_>, Vec<_>) =
                    bursts::sample(options, seed, &places, sampled)?.into_iter().unzip();
                let drawn_from = BTreeSet::from_iter(groups.iter().map(|group| group.site.place));
                sites.retain(|site| drawn_from.contains(&site.place));
                let target = site::default_target(&all);
                if options.targets.target.is_empty()
                    && groups.iter().all(|group| group.site.target.is_some_and(|own| target.contains(own)))
                {
                    options.targets.target.push(target);
                }
                if options.count.is_none() && !options.exhaustive {
                    options.margin.get_or_insert(DEFAULT_MARGIN);
                    options.per.get_or_insert(Per::Tensor);
                }
                let mut plan = Self::of_groups(groups, vec![*options.fault.get_or_insert_default()]);
                plan.design.tensors.iter_mut().zip(bursts).for_each(|(tensor, burst)| tensor.burst = burst);
                let names = BTreeMap::from_iter(all.iter().map(|site| (site.place, site.name.as_str())));
                for (tensor, group) in plan.design.tensors.iter_mut().zip(&plan.groups) {
                    // What a code does to a replaced word depends on the stored word, so only the trials tell.
                    let coding = coding(&group.site, &names, &subject.protection.memory);
                    tensor.coding = coding.filter(|_| !tensor.whole_words);
                    let has_own_scheme = subject.protection_setup.is_plan && tensor.coding == Some(Coding::Data);
                    tensor.scheme = has_own_scheme.then(|| subject.scheme_of(&group.site).to_string());
                }
                if options.targets.target.iter().any(|targets| targets.contains(Target::Buffer)) {
                    plan.note_buffers(&all);
                }
                plan.design.has_bursts = options.burst.is_some();
                plan.design.stored_bits_covered = site::share_of_stored_bits(&sites, &all);
                plan
            }
        };
        plan.design.confidence = options.fault_list.is_none().then_some(options.confidence.0);
        plan.design.reach = reach::of_groups(&subject.model, &subject.dataset, &plan.groups, plan.design.is_list());
        plan.design.per_bit = options.per == Some(Per::Bit);
        plan.design.has_alarms = subject.protection.scheme.is_some();
        Ok(plan)
    }

    /// Every fault that `options` select, shuffled within each bit position, so that each round of `--precision` or
    /// `--time` can take the next ones.
    pub fn for_rounds(options: &mut FaultSettings, seed: u64, subject: &mut Subject) -> Result<Self> {
        if options.burst.as_ref().is_some_and(|bursts| bursts.0.len() > 1) {
            let cause = "--precision and --time take one size of --burst; for a mix, use --count or --margin";
            return Err(Error::Usage(cause.into()));
        }
        let mut whole = FaultSettings { exhaustive: true, per: None, ..options.clone() };
        let mut plan = Self::new(&mut whole, seed, subject)?;
        for (group, tensor) in plan.groups.iter_mut().zip(&plan.design.tensors) {
            group.draws =
                Draws::sample_per_bit(&group.site, whole.fault.unwrap_or_default(), seed, tensor.bit_population);
            if let Some(burst) = tensor.burst {
                group.draws = group.draws.clone().in_bursts(burst.size);
            }
        }
        plan.design.per_bit = true;
        *options = FaultSettings { exhaustive: false, per: options.per.or(Some(Per::Model)), ..whole };
        Ok(plan)
    }

    /// A plan with one fault, or with several that occur together.
    pub fn of_one(faults: Vec<(Site, Fault)>, subject: &Subject) -> Self {
        let (site, first) = faults[0].clone();
        let group = FaultGroup::listed(site, vec![first]);
        let mut plan = Self::of_groups(vec![group], vec![FaultModel::of_listed(first.kind)]);
        plan.design.has_bursts = faults.iter().any(|(_, fault)| fault.kind.size() > 1);
        plan.design.has_alarms = subject.protection.scheme.is_some();
        plan.design.reach = reach::of_groups(&subject.model, &subject.dataset, &plan.groups, true);
        if faults.len() > 1 {
            let rows = faults.iter().cloned().zip(0..).map(|((site, fault), at)| (site, fault, at)).collect();
            let together = Together { label: "1".into(), rows };
            plan.groups[0].add_strike_group(0, 0, &together);
            plan.design.strike_groups = vec![together.described(&subject.model)];
            plan.design.note_layers(faults.iter().map(|(site, _)| site));
        }
        plan
    }

    /// Records what failure rates need to know of the buffers among the plan's tensors. `all` are the model's tensors.
    fn note_buffers(&mut self, all: &[Site]) {
        let is_stored = |site: &Site| matches!(site.place, Place::Stored(_));
        for (tensor, group) in self.design.tensors.iter_mut().zip(&self.groups) {
            tensor.live_share = group.site.buffer.map(Liveness::share);
        }
        self.design.hits_values = self.groups.iter().any(|it| !is_stored(&it.site) && it.site.buffer.is_none());
        self.design.stored_bits = Some(site::stored_bits(all));
    }

    fn of_groups(groups: Vec<FaultGroup>, fault_models: Vec<FaultModel>) -> Self {
        let kinds: usize = fault_models.iter().map(|model| model.kinds().len()).sum();
        let tensor = |FaultGroup { site, draws, .. }: &FaultGroup| TensorDesign {
            name: site.name.clone(),
            bits: site.bits.0,
            bit_population: site.elements() * if draws.replace_words() { 1 } else { kinds as u64 },
            faults: draws.count(),
            width: site.width,
            burst: None,
            coding: None,
            whole_words: draws.replace_words(),
            scheme: None,
            live_share: None,
        };
        let tensors = groups.iter().map(tensor).collect();
        let design = SampleDesign {
            tensors,
            fault_models,
            confidence: None,
            per_bit: false,
            stored_bits_covered: 0.0,
            stored_bits: None,
            inputs_per_fault: None,
            has_bursts: false,
            has_alarms: false,
            hits_values: groups.iter().any(|group| !matches!(group.site.place, Place::Stored(_))),
            strike_groups: Vec::new(),
            reach: BTreeMap::new(),
            layers: groups.iter().map(|group| (group.site.name.clone(), group.site.layer.clone())).collect(),
        };
        Self { groups, design }
    }

    /// The tensors that `options` select for faults, before their number formats are known.
    pub fn aim(options: &FaultSettings, all: &[Site]) -> Result<Vec<Site>> {
        match &options.fault_list {
            Some(path) => Ok(listed(path, options, 0, all)?.named),
            None => options.targets.select_with_all_bits(all),
        }
    }
}

/// The `sites` as the faults of `model` are drawn from them.
fn places(options: &FaultSettings, model: FaultModel, sites: &[Site]) -> Result<Vec<Site>> {
    let by_bit = [("--bits", options.targets.bits.is_some()), ("--per bit", options.per == Some(Per::Bit))];
    if let Some((flag, _)) = by_bit.into_iter().find(|&(_, is_given)| is_given && model.replaces_words()) {
        return Err(Error::Usage(format!("--fault {model} replaces whole words, so it cannot be used with {flag}")));
    }
    model.places(sites.to_vec()).map_err(Error::Usage)
}

fn coding(site: &Site, names: &BTreeMap<Place, &str>, memory: &Memory) -> Option<Coding> {
    let Some(guarded) = site.guards else { return memory.covers(site.place).then_some(Coding::Data) };
    let data = names.get(&guarded)?.to_string();
    Some(Coding::Check { data, code: memory.checks(guarded).position(|check| check.place == site.place)? })
}

fn sampled(options: &FaultSettings, seed: u64, sites: Vec<Site>) -> Result<Vec<FaultGroup>> {
    let model = options.fault.unwrap_or_default();
    let populations: Vec<u64> = sites.iter().map(|site| model.population(site)).collect();
    let total: u64 = populations.iter().sum();
    let size =
        |population| stats::sample_size(population, options.margin.unwrap_or(DEFAULT_MARGIN).0, options.confidence.0);
    let counts = match (options.count, options.per) {
        _ if options.exhaustive => populations.clone(),
        (Some(count), _) if count > total => {
            let cause = format!("--count {count} is more than the population of {total} faults; use --exhaustive");
            return Err(Error::Usage(cause));
        }
        (Some(count), _) => stats::apportion(count, &populations),
        (None, Some(Per::Model)) => stats::apportion(size(total), &populations),
        (None, _) => populations.iter().map(|&population| size(population)).collect(),
    };
    let group = |(site, count): (Site, u64)| {
        let draws = match options.per {
            Some(Per::Bit) => {
                Draws::sample_per_bit(&site, model, seed, size(model.population(&site) / u64::from(site.bits.count())))
            }
            _ if count == 0 && options.every_tensor => {
                Draws::sample(&site, model, seed, DRAWS_ON_TOP.min(model.population(&site)))
            }
            _ => Draws::sample(&site, model, seed, count),
        };
        FaultGroup::new(site, draws)
    };
    Ok(sites.into_iter().zip(counts).map(group).collect())
}
