//! Which faults a campaign runs.

use serde::{Deserialize, Serialize};

use super::hashes::sha256;
use super::loading::Subject;
use crate::error::{Error, Result};
use crate::fault::list::{Addressable, FaultList};
use crate::fault::sampling::{Draws, FaultModel};
use crate::fault::site::{self, Site};
use crate::fault::target::Bits;
use crate::fault::{Fault, FaultKind, Place};
use crate::model::Model;
use crate::outcome::Tally;
use crate::results::fault_table::FaultRow;
use crate::settings::{FaultSettings, Per, Share};
use crate::stats;

const DEFAULT_MARGIN: Share = Share(0.01);

/// The faults, site by site.
pub struct FaultPlan {
    pub groups: Vec<FaultGroup>,
    pub design: SampleDesign,
}

pub struct FaultGroup {
    pub site: Site,
    pub draws: Draws,
    /// Each draw's position in the fault list. Empty without one.
    pub list_positions: Vec<u64>,
}

/// All that the statistics need to know of a plan. Journals keep it, so that shards merge without the model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SampleDesign {
    pub tensors: Vec<TensorDesign>,
    /// More than one only in a fault list that mixes them.
    pub fault_models: Vec<FaultModel>,
    /// The intervals' confidence. A fault list, which is no random sample, has none.
    pub confidence: Option<f64>,
    /// Whether each bit of a tensor was sampled on its own.
    pub per_bit: bool,
    /// The share of the bits of the model's stored tensors that is open to faults.
    pub stored_bits_covered: f64,
    /// How many inputs a fault meets, unless it meets all.
    #[serde(default)]
    pub inputs_per_fault: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TensorDesign {
    pub name: String,
    /// The open bits, as a mask.
    pub bits: u32,
    /// The population of each of them.
    pub bit_population: u64,
    /// In rounds, the most that can be drawn.
    pub faults: u64,
    /// The bits in a word, or zero in a journal of release 0.1.0.
    #[serde(default)]
    pub width: u8,
}

impl FaultGroup {
    /// The row of `fault`, which is draw number `draw`.
    pub fn row(&self, model: &Model, draw: u64, fault: Fault, tally: Tally) -> FaultRow {
        let values = match self.site.place {
            Place::Stored(id) => {
                let (tensor, index) = (&model.tensors()[id.0], fault.index as usize);
                let word = tensor.words[index];
                Some([word, fault.mask().apply(word)].map(|word| tensor.codec.decode(index, word)))
            }
            Place::Value(_) => None,
        };
        FaultRow { fault, tally, values, list_position: self.list_positions.get(draw as usize).copied().unwrap_or(0) }
    }
}

impl TensorDesign {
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

    pub fn is_list(&self) -> bool {
        self.confidence.is_none()
    }
}

impl FaultPlan {
    /// The faults that `options` select.
    ///
    /// The defaults that it takes are spelt out in `options`, so that giving one of them makes no other campaign. A
    /// fault list's hash joins those of the `subject`.
    pub fn new(options: &mut FaultSettings, seed: u64, subject: &mut Subject) -> Result<Self> {
        let all = subject.sites();
        let mut plan = match &options.fault_list {
            Some(path) => {
                let (groups, fault_models) = listed(path, options, &all)?;
                subject.sha256.insert("fault_list".into(), sha256(path)?);
                Self::of_groups(groups, fault_models)
            }
            None => {
                let (groups, target) =
                    (sampled(options, seed, options.targets.select(&all)?)?, site::default_target(&all));
                if options.targets.target.is_empty()
                    && groups.iter().all(|group| group.site.target.is_some_and(|own| target.contains(own)))
                {
                    options.targets.target.push(target);
                }
                if options.count.is_none() && !options.exhaustive {
                    options.margin.get_or_insert(DEFAULT_MARGIN);
                    options.per.get_or_insert(Per::Tensor);
                }
                Self::of_groups(groups, vec![*options.fault.get_or_insert_default()])
            }
        };
        plan.design.confidence = options.fault_list.is_none().then_some(options.confidence.0);
        plan.design.per_bit = options.per == Some(Per::Bit);
        plan.design.stored_bits_covered = site::share_of_stored_bits(plan.groups.iter().map(|group| &group.site), &all);
        Ok(plan)
    }

    /// Every fault that `options` select, in a shuffled order for each bit, from which rounds can take what they need.
    pub fn for_rounds(options: &mut FaultSettings, seed: u64, subject: &mut Subject) -> Result<Self> {
        let mut whole = FaultSettings { exhaustive: true, per: None, ..options.clone() };
        let mut plan = Self::new(&mut whole, seed, subject)?;
        for (group, tensor) in plan.groups.iter_mut().zip(&plan.design.tensors) {
            group.draws =
                Draws::sample_per_bit(&group.site, whole.fault.unwrap_or_default(), seed, tensor.bit_population);
        }
        plan.design.per_bit = true;
        *options = FaultSettings { exhaustive: false, per: options.per.or(Some(Per::Model)), ..whole };
        Ok(plan)
    }

    /// A list of one fault.
    pub fn of_one((site, fault): (Site, Fault)) -> Self {
        let model = if fault.kind == FaultKind::Flip { FaultModel::Flip } else { FaultModel::StuckAt };
        Self::of_groups(
            vec![FaultGroup { site, draws: Draws::listed(vec![fault]), list_positions: Vec::new() }],
            vec![model],
        )
    }

    fn of_groups(groups: Vec<FaultGroup>, fault_models: Vec<FaultModel>) -> Self {
        let kinds: usize = fault_models.iter().map(|model| model.kinds().len()).sum();
        let tensor = |FaultGroup { site, draws, .. }: &FaultGroup| TensorDesign {
            name: site.name.clone(),
            bits: site.bits.0,
            bit_population: site.elements() * kinds as u64,
            faults: draws.count(),
            width: site.width,
        };
        let tensors = groups.iter().map(tensor).collect();
        let design = SampleDesign {
            tensors,
            fault_models,
            confidence: None,
            per_bit: false,
            stored_bits_covered: 0.0,
            inputs_per_fault: None,
        };
        Self { groups, design }
    }

    /// The sites that `options` aim at, whatever their formats turn out to be.
    pub fn aim(options: &FaultSettings, all: &[Site]) -> Result<Vec<Site>> {
        match &options.fault_list {
            Some(path) => Ok(listed(path, options, all)?.0.into_iter().map(|group| group.site).collect()),
            None => options.targets.select_with_all_bits(all),
        }
    }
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
            _ => Draws::sample(&site, model, seed, count),
        };
        FaultGroup { site, draws, list_positions: Vec::new() }
    };
    Ok(sites.into_iter().zip(counts).map(group).collect())
}

/// The faults of a list that `--tensors` and `--bits` leave, and the fault models among them.
fn listed(path: &std::path::Path, options: &FaultSettings, all: &[Site]) -> Result<(Vec<FaultGroup>, Vec<FaultModel>)> {
    let tensors: Vec<Addressable> = all.iter().map(Site::addressable).collect();
    let patterns: Vec<_> = options.targets.tensors.iter().map(|pattern| site::matcher(pattern)).collect();
    let open_bits = |site: &Site| {
        let wanted = patterns.is_empty() || patterns.iter().any(|matches| matches(&site.name));
        Bits(if wanted { site.bits.0 & options.targets.bits.unwrap_or(site.bits).0 } else { 0 })
    };
    let mut found: Vec<(Bits, Vec<Fault>, Vec<u64>)> =
        all.iter().map(|site| (open_bits(site), vec![], vec![])).collect();
    let (mut has_stuck_at, mut has_flip) = (false, false);
    for (position, entry) in (0..).zip(FaultList::open(path, &tensors)?) {
        let (tensor, fault) = entry?;
        let (bits, faults, positions) = &mut found[tensor];
        if bits.contains(fault.bit) {
            *(if fault.kind == FaultKind::Flip { &mut has_flip } else { &mut has_stuck_at }) = true;
            faults.push(fault);
            positions.push(position);
        }
    }
    if !has_stuck_at && !has_flip {
        return Err(Error::file(path, "--tensors and --bits leave none of its faults"));
    }
    let groups = all.iter().zip(found).filter(|(_, (_, faults, _))| !faults.is_empty());
    let groups = groups.map(|(site, (bits, faults, list_positions))| FaultGroup {
        site: Site { bits, ..site.clone() },
        draws: Draws::listed(faults),
        list_positions,
    });
    let models = [has_stuck_at.then_some(FaultModel::StuckAt), has_flip.then_some(FaultModel::Flip)];
    Ok((groups.collect(), models.into_iter().flatten().collect()))
}
