//! Which faults a campaign runs.

use std::collections::{BTreeMap, BTreeSet};

use super::bursts;
use super::design::{Coding, SampleDesign, TensorDesign};
use super::groups::{FaultGroup, Together};
use super::hashes::sha256;
use super::listed::{Listed, listed};
use super::loading::Subject;
use super::reach;
use crate::error::{Error, Result};
use crate::fault::sampling::Draws;
use crate::fault::site::{self, Site};
use crate::fault::target::Target;
use crate::fault::{Fault, FaultModel, Place, array};
use crate::model::buffers::Liveness;
use crate::protect::Memory;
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
