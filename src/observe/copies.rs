//! The faulty copies that are observed.

use std::ops::Range;

use super::ObserveOptions;
use crate::campaign::run::Plan;
use crate::error::{Error, Result};
use crate::fault::ber::{Exposure, Pass, Redraw};
use crate::fault::site::Site;
use crate::fault::{Corruption, Fault, Place};
use crate::model::Model;

/// The copies that an engine gets at a time. It is fixed, so that sums are always added in the same order.
const BATCH: u64 = 1024;

pub enum Copies {
    /// One for each of the faults.
    Faults(Plan),
    Replay(Site, Fault),
    /// So many repeats of the pass.
    Passes(Pass, u32),
}

impl Copies {
    pub fn new(options: &ObserveOptions, model: &Model, all: &[Site]) -> Result<Self> {
        let seed = options.subject.seed;
        if let Some(address) = &options.replay {
            let (site, fault) = address.find(all)?;
            return Ok(Self::Replay(site, fault));
        }
        let Some(ber) = options.ber else { return Plan::new(&options.selection, seed, all).map(Self::Faults) };
        if matches!(model, Model::Forest(_)) {
            let cause = "--ber observes networks alone; for a forest, use `bitstorm sweep` or choose single faults";
            return Err(Error::Usage(cause.into()));
        }
        let exposures =
            options.selection.targets.select(all)?.iter().map(|site| site.exposure(options.redraw)).collect();
        Ok(Self::Passes(Pass { exposures, ber, seed, repeat: 0 }, options.repeat.unwrap_or(1)))
    }

    /// The sites that `options` aim at, whatever their formats turn out to be.
    pub fn aim(options: &ObserveOptions, all: &[Site]) -> Result<Vec<Site>> {
        let Some(address) = &options.replay else { return Plan::aim(&options.selection, all) };
        // A campaign's `--tensors` decide which activations it stored in the format, and a replay must do the same.
        let mut sites = match options.selection.targets.tensors[..] {
            [] => Vec::new(),
            _ => Plan::aim(&options.selection, all)?,
        };
        // A wrong address is told later, with the bits that the format leaves.
        sites.extend(address.find(all).map(|(site, _)| site));
        Ok(sites)
    }

    pub fn count(&self) -> u64 {
        match self {
            Self::Faults(plan) => plan.design.faults(),
            Self::Replay(..) => 1,
            Self::Passes(_, repeats) => (*repeats).into(),
        }
    }

    /// All copies in order. The single faults of a batch are in one place.
    pub fn batches(&self) -> Box<dyn Iterator<Item = Vec<Corruption>> + '_> {
        match self {
            Self::Faults(plan) => Box::new(plan.groups.iter().flat_map(|group| {
                let copy = |draw| Corruption::Fault(group.site.place, group.draws.get(draw));
                ranges(group.draws.count()).map(move |draws| draws.map(copy).collect())
            })),
            Self::Replay(site, fault) => Box::new([vec![Corruption::Fault(site.place, *fault)]].into_iter()),
            Self::Passes(first, _) => {
                let copy = |repeat| Corruption::Pass(Pass { repeat: repeat as u32, ..first.clone() });
                Box::new(ranges(self.count()).map(move |repeats| repeats.map(copy).collect()))
            }
        }
    }

    /// How many versions of the tensor at `place` each copy has: one for each input, unless they all share one.
    pub fn reads(&self, place: Place, inputs: usize) -> usize {
        let redrawn = |exposure: &Exposure| exposure.place == place && exposure.redraw == Redraw::Read;
        match (place, self) {
            (Place::Value(_), _) => inputs,
            (_, Self::Passes(pass, _)) if pass.exposures.iter().any(redrawn) => inputs,
            _ => 1,
        }
    }
}

fn ranges(count: u64) -> impl Iterator<Item = Range<u64>> {
    (0..count).step_by(BATCH as usize).map(move |start| start..count.min(start + BATCH))
}
