//! Reads a fault list into a group of faults for each tensor.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use super::groups::{FaultGroup, Together};
use crate::error::{Error, Result};
use crate::fault::list::{Addressable, FaultList};
use crate::fault::site::{self, Site};
use crate::fault::target::Bits;
use crate::fault::{Fault, FaultModel, array};
use crate::settings::{FaultSettings, TargetSettings};
use crate::text::excerpt;

pub struct Listed {
    pub groups: Vec<FaultGroup>,
    pub fault_models: Vec<FaultModel>,
    pub has_bursts: bool,
    pub together: Vec<Together>,
    /// The tensors that any row names. A tensor that appears only in the later rows of strike groups has no entry in
    /// `groups`.
    pub named: Vec<Site>,
}

/// The rows of a fault list that are counted under one tensor.
#[derive(Default)]
struct Rows {
    faults: Vec<Fault>,
    positions: Vec<u64>,
    /// The draws that start a strike group, each with the group's number.
    strike_groups: Vec<(u64, usize)>,
}

/// Reads the fault list at `path`, keeping the faults that `--tensors` and `--bits` select.
pub fn listed(path: &Path, options: &FaultSettings, seed: u64, all: &[Site]) -> Result<Listed> {
    let (tensors, sites): (Vec<Addressable>, _) =
        (all.iter().map(Site::addressable).collect(), open(&options.targets, all)?);
    // The rows of each tensor. Those that replace words are counted apart, since they lie in no bit.
    let mut found: BTreeMap<(usize, bool), Rows> = BTreeMap::new();
    let (mut together, mut numbers): (Vec<Together>, HashMap<String, usize>) = Default::default();
    let (mut fault_models, mut has_bursts) = (BTreeSet::new(), false);
    let mut list = FaultList::open(path, &tensors, seed)?;
    for position in 0.. {
        let Some((tensor, fault)) = list.next().transpose()? else { break };
        if !is_chosen(path, &options.targets, &sites[tensor], fault)? {
            continue;
        }
        array::check_fault(&sites[tensor], fault).map_err(|cause| Error::file(path, cause))?;
        fault_models.insert(FaultModel::of_listed(fault.kind));
        has_bursts |= fault.kind.size() > 1;
        let rows = found.entry((tensor, fault.kind.is_whole_word())).or_default();
        if !list.strike_group.is_empty() {
            let row = (sites[tensor].clone(), fault, position);
            if let Some(&number) = numbers.get(&list.strike_group) {
                together[number].rows.push(row);
                continue;
            }
            rows.strike_groups.push((rows.faults.len() as u64, together.len()));
            numbers.insert(list.strike_group.clone(), together.len());
            together.push(Together { label: list.strike_group.clone(), rows: vec![row] });
        }
        rows.faults.push(fault);
        rows.positions.push(position);
    }
    if fault_models.is_empty() {
        return Err(Error::file(path, "--tensors and --bits leave none of its faults"));
    }
    for Together { label, rows } in &together {
        let refusal = |cause| Error::file(path, format!("strike group {}: {cause}", excerpt(label)));
        array::check_together(rows.iter().map(|(site, ..)| site)).map_err(refusal)?;
    }
    let (mut groups, mut named) = (Vec::new(), Vec::new());
    for ((tensor, _), rows) in found {
        named.push(sites[tensor].clone());
        let mut group = FaultGroup::listed(sites[tensor].clone(), rows.faults);
        group.list_positions = rows.positions;
        for (draw, number) in rows.strike_groups {
            group.add_strike_group(draw, number, &together[number]);
        }
        groups.extend((group.draws.count() > 0).then_some(group));
    }
    named.dedup_by_key(|site| site.place);
    Ok(Listed { groups, fault_models: fault_models.into_iter().collect(), has_bursts, together, named })
}

/// Whether the `filters` keep a `fault` of the list at `path`. `site` is its tensor as [`open`] gives it.
pub(super) fn is_chosen(path: &Path, filters: &TargetSettings, site: &Site, fault: Fault) -> Result<bool> {
    if fault.kind.is_whole_word() && filters.bits.is_some() {
        return Err(Error::file(path, "--bits cannot choose among faults that replace whole words; leave it out"));
    }
    Ok(site.bits.contains(fault.bit))
}

/// The tensors `all`, each with only the bits that `filters` select. A tensor of check bits is selected with its data,
/// and keeps all its bits.
pub(super) fn open(filters: &TargetSettings, all: &[Site]) -> Result<Vec<Site>> {
    let patterns = site::rejoined("--tensors", &filters.tensors, all)?;
    let patterns: Vec<_> = patterns.iter().map(|pattern| site::matcher(pattern)).collect();
    let is_named = |site: &Site| patterns.is_empty() || patterns.iter().any(|matches| site.is_called(matches));
    let open = |site: &Site| {
        let data = site.guards.and_then(|place| all.iter().find(|data| data.place == place));
        let bits = filters.bits.filter(|_| data.is_none()).unwrap_or(site.bits).0 & site.bits.0;
        Site { bits: Bits(if is_named(site) || data.is_some_and(is_named) { bits } else { 0 }), ..site.clone() }
    };
    Ok(all.iter().map(open).collect())
}
