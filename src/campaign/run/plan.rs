//! Which faults a campaign runs.

use serde::{Deserialize, Serialize};

use crate::campaign::options::{Per, SelectionOptions, Share};
use crate::error::{Error, Result};
use crate::fault::list::{Addressable, FaultList};
use crate::fault::sampling::{Draws, FaultModel};
use crate::fault::site::{self, Site};
use crate::fault::target::Bits;
use crate::fault::{Fault, FaultKind, Place};
use crate::stats;

pub const DEFAULT_MARGIN: Share = Share(0.01);

/// The faults, site by site.
pub struct Plan {
    pub groups: Vec<Group>,
    pub design: Design,
}

pub struct Group {
    pub site: Site,
    pub draws: Draws,
    /// Each draw's position in the fault list. Empty without one.
    pub list_positions: Vec<u64>,
}

/// All that the statistics need to know of a plan. Journals keep it, so that shards merge without the model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Design {
    pub tensors: Vec<TensorDesign>,
    /// More than one only in a fault list that mixes them.
    pub fault_models: Vec<FaultModel>,
    /// The intervals' confidence. A fault list, which is no random sample, has none.
    pub confidence: Option<f64>,
    /// Whether each bit of a tensor was sampled on its own.
    pub per_bit: bool,
    /// The share of the bits of the model's stored tensors that is open to faults.
    pub stored_bits_covered: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TensorDesign {
    pub name: String,
    /// The open bits, as a mask.
    pub bits: u32,
    /// The population of each of them.
    pub bit_population: u64,
    pub faults: u64,
}

impl TensorDesign {
    pub fn population(&self) -> u64 {
        self.bit_population * u64::from(Bits(self.bits).count())
    }
}

impl Design {
    pub fn faults(&self) -> u64 {
        self.tensors.iter().map(|tensor| tensor.faults).sum()
    }

    pub fn is_list(&self) -> bool {
        self.confidence.is_none()
    }
}

impl Plan {
    /// The faults that `options` select among `all` of a model's sites.
    pub fn new(options: &SelectionOptions, seed: u64, all: &[Site]) -> Result<Self> {
        let (groups, fault_models) = match &options.fault_list {
            Some(path) => listed(path, options, all)?,
            None => (sampled(options, seed, options.targets.select(all)?)?, vec![options.fault.unwrap_or_default()]),
        };
        let kinds: usize = fault_models.iter().map(|model| model.kinds().len()).sum();
        let tensor = |Group { site, draws, .. }: &Group| TensorDesign {
            name: site.name.clone(),
            bits: site.bits.0,
            bit_population: site.elements() * kinds as u64,
            faults: draws.count(),
        };
        let design = Design {
            tensors: groups.iter().map(tensor).collect(),
            fault_models,
            confidence: options.fault_list.is_none().then_some(options.confidence.0),
            per_bit: options.per == Some(Per::Bit),
            stored_bits_covered: stored_bits(groups.iter().map(|group| &group.site)) / stored_bits(all).max(1.0),
        };
        Ok(Self { groups, design })
    }

    /// The sites that `options` aim at, whatever their formats turn out to be.
    pub fn aim(options: &SelectionOptions, all: &[Site]) -> Result<Vec<Site>> {
        match &options.fault_list {
            Some(path) => Ok(listed(path, options, all)?.0.into_iter().map(|group| group.site).collect()),
            None => options.targets.select_with_all_bits(all),
        }
    }
}

fn stored_bits<'a>(sites: impl IntoIterator<Item = &'a Site>) -> f64 {
    sites.into_iter().filter(|site| matches!(site.place, Place::Stored(_))).map(Site::open_bits).sum::<u64>() as f64
}

fn sampled(options: &SelectionOptions, seed: u64, sites: Vec<Site>) -> Result<Vec<Group>> {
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
        Group { site, draws, list_positions: Vec::new() }
    };
    Ok(sites.into_iter().zip(counts).map(group).collect())
}

/// The faults of a list that `--tensors` and `--bits` leave, and the fault models among them.
fn listed(path: &std::path::Path, options: &SelectionOptions, all: &[Site]) -> Result<(Vec<Group>, Vec<FaultModel>)> {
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
    let groups = groups.map(|(site, (bits, faults, list_positions))| Group {
        site: Site { bits, ..site.clone() },
        draws: Draws::listed(faults),
        list_positions,
    });
    let models = [has_stuck_at.then_some(FaultModel::StuckAt), has_flip.then_some(FaultModel::Flip)];
    Ok((groups.collect(), models.into_iter().flatten().collect()))
}
