//! Draws samples of bursts, and adds faults in check bits to any sample.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::groups::FaultGroup;
use crate::error::{Error, Result};
use crate::fault::sampling::Draws;
use crate::fault::site::Site;
use crate::fault::target::Bits;
use crate::fault::{FaultModel, Place};
use crate::settings::{FaultSettings, Per, Share};
use crate::stats;

/// How one tensor's bursts of one size are weighted. With a mix of sizes, a tensor has a group of faults for each size.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct BurstDesign {
    pub size: u8,
    /// The share of all upsets that have this size.
    pub share: f64,
    /// The number of the tensor's bits that upsets can hit, whatever their size.
    pub exposed_bits: u64,
}

/// A function that draws single faults from the given tensors.
pub type Sampler = fn(&FaultSettings, u64, Vec<Site>) -> Result<Vec<FaultGroup>>;

/// Draws the faults of the tensors `sites`, in their order. With `--burst`, each group of faults comes with the
/// weighting of its burst size.
pub fn sample(
    options: &mut FaultSettings,
    seed: u64,
    sites: &[Site],
    sampler: Sampler,
) -> Result<Vec<(FaultGroup, Option<BurstDesign>)>> {
    let Some(bursts) = options.burst.clone() else {
        return Ok(with_checks(options, seed, sites, sampler)?.into_iter().map(|group| (group, None)).collect());
    };
    let model = *options.fault.get_or_insert(FaultModel::Flip);
    if model != FaultModel::Flip {
        return Err(Error::Usage(format!("--burst flips bits, so it cannot be used with --fault {model}")));
    }
    let shares: Vec<u64> = bursts.0.iter().map(|(_, share)| (share.0 * 1e15) as u64).collect();
    let counts = stats::apportion(options.count.unwrap_or(0), &shares);
    let (mut groups, positions) = (Vec::new(), positions(sites));
    for (&(size, Share(share)), count) in bursts.0.iter().zip(counts) {
        let lowest_bits = |site: &Site| Bits(site.bits.0 & Bits::lowest((site.width + 1).saturating_sub(size)).0);
        let mut fitting: Vec<Site> =
            sites.iter().map(|site| Site { bits: lowest_bits(site), ..site.clone() }).collect();
        fitting.retain(|site| site.bits.0 != 0);
        if fitting.iter().all(|site| site.guards.is_some()) {
            let width = sites.iter().filter(|site| site.guards.is_none()).map(|site| site.width).max().unwrap_or(0);
            let from = options.targets.bits.map(|bits| format!(" from --bits {bits} upward")).unwrap_or_default();
            return Err(Error::Usage(format!("--burst {bursts}: {size} bits{from} do not fit in words of {width}")));
        }
        let options = FaultSettings { count: options.count.and(Some(count)), ..options.clone() };
        // Each size has a seed of its own, so that the sizes of a mix do not hit the same words.
        for group in with_checks(&options, seed ^ u64::from(size - 1) << 56, &fitting, sampler)? {
            let position = positions[&group.site.place];
            let design = BurstDesign { size, share, exposed_bits: sites[position].open_bits() };
            groups.push((position, FaultGroup::new(group.site, group.draws.in_bursts(size)), Some(design)));
        }
    }
    groups.sort_by_key(|(position, ..)| *position);
    Ok(groups.into_iter().map(|(_, group, design)| (group, design)).collect())
}

/// Draws the data tensors' faults exactly as without protection, and adds faults in the check bits at the same sampling
/// rate.
fn with_checks(options: &FaultSettings, seed: u64, sites: &[Site], sampler: Sampler) -> Result<Vec<FaultGroup>> {
    let (checks, data): (Vec<Site>, Vec<Site>) = sites.iter().cloned().partition(|site| site.guards.is_some());
    let (model, mut groups) = (options.fault.unwrap_or_default(), sampler(options, seed, data)?);
    let is_per_tensor = options.count.is_none() && options.per != Some(Per::Model);
    let size = |group: &FaultGroup| [group.draws.count(), model.population(&group.site)].map(u128::from);
    let sizes = HashMap::<Place, [u128; 2]>::from_iter(groups.iter().map(|group| (group.site.place, size(group))));
    let whole = [0, 1].map(|part| sizes.values().map(|size| size[part]).sum::<u128>());
    let on_top = |site: Site| {
        let own = site.guards.and_then(|data| sizes.get(&data)).filter(|_| is_per_tensor);
        let [drawn, population] = *own.unwrap_or(&whole);
        let count = (u128::from(model.population(&site)) * drawn).div_ceil(population) as u64;
        let draws = Draws::sample(&site, model, seed, count);
        FaultGroup::new(site, draws)
    };
    let checks = match options.per {
        Some(Per::Bit) => sampler(options, seed, checks)?,
        _ => checks.into_iter().map(on_top).collect(),
    };
    groups.extend(checks);
    let positions = positions(sites);
    groups.sort_by_key(|group| positions[&group.site.place]);
    Ok(groups)
}

fn positions(sites: &[Site]) -> HashMap<Place, usize> {
    sites.iter().map(|site| site.place).zip(0..).collect()
}
