//! The faulty copies that are observed, in batches.

use std::ops::Range;

use crate::error::{Error, Result};
use crate::fault::ber::{Exposure, Pass, Redraw};
use crate::fault::site::Site;
use crate::fault::{Corruption, Place};
use crate::model::Model;
use crate::settings::ObserveSettings;
use crate::subject::{FaultPlan, Subject};

/// A batch has about `BATCH_TRIALS` trials, and at most `BATCH_COPIES` copies. Its size must not depend on the clock,
/// since sums of floats depend on how they are grouped. Stored journals rely on both figures.
const BATCH_TRIALS: u64 = 4096;
const BATCH_COPIES: u64 = 1024;

pub enum Faults {
    /// One copy for each fault, in a group for each tensor.
    Single(FaultPlan),
    /// One copy for each repeat of this pass at a bit error rate, all in one group.
    Rate(Pass),
}

pub struct FaultyCopies {
    pub faults: Faults,
    /// For each group, the range of its copies' numbers.
    groups: Vec<Range<u64>>,
    pub batch_size: u64,
}

impl FaultyCopies {
    /// Plans the copies, and writes the defaults that it uses into `settings`.
    pub fn new(settings: &mut ObserveSettings, subject: &mut Subject) -> Result<Self> {
        let seed = settings.subject.seed;
        let faults = match (&settings.replay, settings.ber) {
            (Some(address), _) => Faults::Single(FaultPlan::of_one(
                address.find(&subject.sites(), settings.faults.burst.as_ref(), settings.subject.seed)?,
                subject,
            )),
            (None, None) => Faults::Single(FaultPlan::new(&mut settings.faults, seed, subject)?),
            (None, Some(_)) if matches!(subject.model, Model::Forest(_)) => {
                let cause = "--ber observes networks alone; for a forest, use `bitstorm sweep` or choose single faults";
                return Err(Error::Usage(cause.into()));
            }
            (None, Some(ber)) => {
                let sites = settings.faults.targets.select(&subject.sites())?;
                let exposures = sites.iter().map(|site| site.exposure(settings.redraw)).collect();
                subject.aim_protection(&sites)?;
                subject.check_redraws(&exposures)?;
                Faults::Rate(Pass::flipping(exposures, ber, seed, 0))
            }
        };
        let sizes = match &faults {
            Faults::Single(plan) => plan.design.units(),
            Faults::Rate(_) => vec![(*settings.repeat.get_or_insert(1)).into()],
        };
        let groups = sizes.iter().scan(0, |next, size| Some(std::mem::replace(next, *next + size)..*next)).collect();
        Ok(Self { faults, groups, batch_size: (BATCH_TRIALS / subject.dataset.len() as u64).clamp(1, BATCH_COPIES) })
    }

    /// The tensors that `settings` select for faults, before their number formats are known.
    pub fn aim(settings: &ObserveSettings, all: &[Site]) -> Result<Vec<Site>> {
        let Some(address) = &settings.replay else { return FaultPlan::aim(&settings.faults, all) };
        // `--tensors` decides which activations a campaign rounds to the number format, so a replay of its fault must
        // round the same ones.
        let mut sites = match settings.faults.targets.tensors[..] {
            [] => Vec::new(),
            _ => FaultPlan::aim(&settings.faults, all)?,
        };
        sites.extend(address.sites(all));
        Ok(sites)
    }

    pub fn count(&self) -> u64 {
        self.groups.last().map_or(0, |group| group.end)
    }

    /// How many batches each group has.
    pub fn batches(&self) -> Vec<u64> {
        self.groups.iter().map(|group| (group.end - group.start).div_ceil(self.batch_size)).collect()
    }

    /// The range of fault draws, or of repeats at a bit error rate, that a range of a group's `batches` covers.
    pub fn draws(&self, group: usize, batches: Range<u64>) -> Range<u64> {
        let first_of = |batch: u64| (batch * self.batch_size).min(self.groups[group].end - self.groups[group].start);
        first_of(batches.start)..first_of(batches.end)
    }

    /// The number of a batch's first copy, and the corruption of each of its copies.
    pub fn batch(&self, group: usize, batch: u64) -> (u64, Vec<Corruption>) {
        let copy = |draw: u64| match &self.faults {
            Faults::Single(plan) => plan.groups[group].corruption(plan.groups[group].id_of_draw(draw)),
            Faults::Rate(first) => Corruption::Pass(Pass { repeat: draw as u32, ..first.clone() }),
        };
        let draws = self.draws(group, batch..batch + 1);
        (self.groups[group].start + draws.start, draws.map(copy).collect())
    }

    /// The tensor under which the fault of copy number `copy` is counted. It is `None` under a bit error rate.
    pub fn place_of_copy(&self, copy: u64) -> Option<Place> {
        let Faults::Single(plan) = &self.faults else { return None };
        Some(plan.groups[self.groups.partition_point(|group| group.end <= copy)].site.place)
    }

    /// How many versions of the tensor at `place` each copy has: one for each input, or one if all inputs share it.
    pub fn reads(&self, place: Place, inputs: usize) -> usize {
        let redrawn = |exposure: &Exposure| exposure.place == place && exposure.redraw == Redraw::Read;
        match (place, &self.faults) {
            (Place::Value(_), _) => inputs,
            (_, Faults::Rate(pass)) if pass.exposures.iter().any(redrawn) => inputs,
            _ => 1,
        }
    }
}
