//! The faults of a list, site by site.

use std::collections::HashMap;
use std::path::Path;

use super::groups::{FaultGroup, Together, stand_for_group};
use crate::error::{Error, Result};
use crate::fault::Fault;
use crate::fault::list::{Addressable, FaultList};
use crate::fault::sampling::{Draws, FaultModel};
use crate::fault::site::{self, Site};
use crate::fault::target::Bits;
use crate::settings::{FaultSettings, TargetSettings};

pub struct Listed {
    pub groups: Vec<FaultGroup>,
    pub fault_models: Vec<FaultModel>,
    pub has_bursts: bool,
    pub together: Vec<Together>,
    /// The sites of all rows. One that only later rows of strike groups name has no group of its own.
    pub named: Vec<Site>,
}

/// The faults of a list that `--tensors` and `--bits` leave.
pub fn listed(path: &Path, options: &FaultSettings, all: &[Site]) -> Result<Listed> {
    let (tensors, sites): (Vec<Addressable>, _) =
        (all.iter().map(Site::addressable).collect(), open(&options.targets, all));
    let mut found: Vec<Option<(Vec<Fault>, Vec<u64>)>> = vec![None; all.len()];
    let (mut together, mut numbers): (Vec<Together>, HashMap<String, usize>) = Default::default();
    let (mut has_stuck_at, mut has_flip, mut has_bursts) = (false, false, false);
    let mut list = FaultList::open(path, &tensors)?;
    for position in 0.. {
        let Some((tensor, mut fault)) = list.next().transpose()? else { break };
        if !sites[tensor].bits.contains(fault.bit) {
            continue;
        }
        *(if fault.kind.is_stuck_at() { &mut has_stuck_at } else { &mut has_flip }) = true;
        has_bursts |= fault.kind.size() > 1;
        let (faults, positions) = found[tensor].get_or_insert_default();
        if !list.strike_group.is_empty() {
            let row = (sites[tensor].clone(), fault, position);
            if let Some(&number) = numbers.get(&list.strike_group) {
                together[number].rows.push(row);
                continue;
            }
            fault = stand_for_group(together.len(), fault);
            numbers.insert(list.strike_group.clone(), together.len());
            together.push(Together { label: list.strike_group.clone(), rows: vec![row] });
        }
        faults.push(fault);
        positions.push(position);
    }
    if !has_stuck_at && !has_flip {
        return Err(Error::file(path, "--tensors and --bits leave none of its faults"));
    }
    let (mut groups, mut named) = (Vec::new(), Vec::new());
    for (site, (faults, list_positions)) in sites.into_iter().zip(found).filter_map(|(site, it)| Some((site, it?))) {
        named.push(site.clone());
        groups.extend((!faults.is_empty()).then(|| FaultGroup { site, draws: Draws::listed(faults), list_positions }));
    }
    let models = [has_stuck_at.then_some(FaultModel::StuckAt), has_flip.then_some(FaultModel::Flip)];
    Ok(Listed { groups, fault_models: models.into_iter().flatten().collect(), has_bursts, together, named })
}

/// `all`, with only the bits open that the filters leave. A check tensor goes with its data, and keeps all its bits.
fn open(filters: &TargetSettings, all: &[Site]) -> Vec<Site> {
    let patterns: Vec<_> = filters.tensors.iter().map(|pattern| site::matcher(pattern)).collect();
    let is_named = |site: &Site| patterns.is_empty() || patterns.iter().any(|matches| matches(&site.name));
    let open = |site: &Site| {
        let data = site.guards.and_then(|place| all.iter().find(|data| data.place == place));
        let bits = filters.bits.filter(|_| data.is_none()).unwrap_or(site.bits).0 & site.bits.0;
        Site { bits: Bits(if is_named(site) || data.is_some_and(is_named) { bits } else { 0 }), ..site.clone() }
    };
    all.iter().map(open).collect()
}
