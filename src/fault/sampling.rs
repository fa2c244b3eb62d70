//! Which of a tensor's possible faults are run, and in what order.

use std::ops::Range;

use rayon::prelude::*;

use super::permutation::Permutation;
use super::replacement::{Replacement, Replacer};
use super::site::Site;
use super::target::Bits;
use super::{Fault, FaultKind, FaultModel};

impl FaultModel {
    /// The number of faults that `site` can have.
    pub fn population(self, site: &Site) -> u64 {
        let applies = site.place.in_array().is_none_or(|place| place.can_have(self));
        if applies { site.open_bits() * self.faults_per_place() } else { 0 }
    }

    /// The `sites` as this model's faults are drawn from them. A fault that replaces a word counts as lying in bit 0,
    /// and is drawn from no check bits. The error says which tensor cannot have such a fault.
    pub fn places(self, mut sites: Vec<Site>) -> Result<Vec<Site>, String> {
        let Self::Replace(replacement) = self else { return Ok(sites) };
        sites.retain(|site| site.guards.is_none());
        for site in &mut sites {
            replacer(site, 0).check(replacement, site.elements() as usize)?;
            site.bits = Bits(1);
        }
        Ok(sites)
    }
}

fn replacer(site: &Site, seed: u64) -> Replacer {
    Replacer::new(&site.name, site.width, &site.meaning, seed)
}

/// One tensor's faults as a sequence, any part of which can be computed directly. It is the same in every release.
#[derive(Clone, Debug)]
pub struct Draws {
    count: u64,
    order: Order,
}

#[derive(Clone, Debug)]
enum Order {
    /// The whole population, in the order of its numbering.
    Plain(Numbering),
    /// A shuffle of each stratum. The strata take turns, so any range of draws costs about the same to run.
    Shuffled(Vec<(Numbering, Permutation)>),
    Listed(Vec<Fault>),
}

/// Numbers a population by element, then bit, then kind.
#[derive(Clone, Debug)]
struct Numbering {
    /// The bit and kind of each possible fault in one element. It is empty if the faults replace words.
    each: Vec<(u8, FaultKind)>,
    words: Option<(Replacer, Replacement)>,
}

impl Numbering {
    fn new(site: &Site, bits: impl Iterator<Item = u8>, model: FaultModel, seed: u64) -> Self {
        let words = if let FaultModel::Replace(by) = model { Some((replacer(site, seed), by)) } else { None };
        Self { each: bits.flat_map(|bit| model.kinds().iter().map(move |&kind| (bit, kind))).collect(), words }
    }

    fn fault(&self, number: u64) -> Fault {
        if let Some((replacer, replacement)) = &self.words {
            let kind = replacer.kind(*replacement, number as u32, 0).expect("FaultModel::places has checked it");
            return Fault { index: number as u32, bit: 0, kind };
        }
        let each = self.each.len() as u64;
        let (bit, kind) = self.each[(number % each) as usize];
        Fault { index: (number / each) as u32, bit, kind }
    }

    /// The faults with these `numbers`, which must not be empty. It avoids a division for each fault.
    fn faults(&self, numbers: Range<u64>) -> Vec<Fault> {
        let each = self.each.len() as u64;
        let mut faults = Vec::with_capacity((numbers.end - numbers.start) as usize);
        for element in numbers.start / each..numbers.end.div_ceil(each) {
            let [start, end] = [numbers.start, numbers.end].map(|it| it.saturating_sub(element * each).min(each));
            let own = &self.each[start as usize..end as usize];
            faults.extend(own.iter().map(|&(bit, kind)| Fault { index: element as u32, bit, kind }));
        }
        faults
    }
}

impl Draws {
    /// Draws `count` faults, uniformly and without replacement. They do not depend on any other tensor.
    pub fn sample(site: &Site, model: FaultModel, seed: u64, count: u64) -> Self {
        let (numbering, population) = (Numbering::new(site, site.bits.iter(), model, seed), model.population(site));
        if count == population {
            return Self { count, order: Order::Plain(numbering) };
        }
        Self { count, order: Order::Shuffled(vec![(numbering, Permutation::new(population, seed, &site.name))]) }
    }

    /// Draws `each` faults in each of the tensor's selected bit positions.
    pub fn sample_per_bit(site: &Site, model: FaultModel, seed: u64, each: u64) -> Self {
        let population = site.elements() * model.faults_per_place();
        let stratum = |bit: u8| {
            let label = format!("{}\0{bit}", site.name);
            (Numbering::new(site, [bit].into_iter(), model, seed), Permutation::new(population, seed, &label))
        };
        let strata: Vec<_> = site.bits.iter().map(stratum).collect();
        Self { count: each * strata.len() as u64, order: Order::Shuffled(strata) }
    }

    /// Turns each draw into a burst of `size` bits, from its bit upward.
    pub fn in_bursts(mut self, size: u8) -> Self {
        let numberings = match &mut self.order {
            Order::Plain(numbering) => vec![numbering],
            Order::Shuffled(strata) => strata.iter_mut().map(|(numbering, _)| numbering).collect(),
            Order::Listed(_) => Vec::new(),
        };
        numberings.into_iter().flat_map(|it| &mut it.each).for_each(|(_, kind)| *kind = FaultKind::burst(size));
        self
    }

    pub fn listed(faults: Vec<Fault>) -> Self {
        Self { count: faults.len() as u64, order: Order::Listed(faults) }
    }

    /// Whether the faults replace whole words.
    pub fn replace_words(&self) -> bool {
        match &self.order {
            Order::Plain(numbering) => numbering.words.is_some(),
            Order::Shuffled(strata) => strata.iter().any(|(numbering, _)| numbering.words.is_some()),
            Order::Listed(faults) => faults.first().is_some_and(|fault| fault.kind.is_whole_word()),
        }
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    /// Draw number `draw`, which must be below the count.
    #[inline]
    pub fn get(&self, draw: u64) -> Fault {
        match &self.order {
            Order::Plain(numbering) => numbering.fault(draw),
            Order::Shuffled(strata) => {
                let (numbering, permutation) = &strata[(draw % strata.len() as u64) as usize];
                numbering.fault(permutation.get(draw / strata.len() as u64))
            }
            Order::Listed(faults) => faults[draw as usize],
        }
    }

    /// How many of the draws lie in each bit.
    pub fn count_by_bit(&self) -> [u64; 32] {
        // In a whole population every element has the same faults, so count one element. Going through all could take
        // minutes.
        let (seen, times) = match &self.order {
            Order::Plain(Numbering { words: Some(_), .. }) => (1, self.count),
            Order::Plain(Numbering { each, .. }) => (each.len() as u64, self.count / each.len() as u64),
            _ => (self.count, 1),
        };
        let mut counts = [0; 32];
        (0..seen).for_each(|draw| counts[usize::from(self.get(draw).bit)] += times);
        counts
    }

    pub fn range(&self, draws: Range<u64>) -> Vec<Fault> {
        if let (Order::Plain(numbering @ Numbering { words: None, .. }), false) = (&self.order, draws.is_empty()) {
            return numbering.faults(draws);
        }
        let offsets = (0..(draws.end - draws.start) as usize).into_par_iter().with_min_len(1 << 14);
        offsets.map(|offset| self.get(draws.start + offset as u64)).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::fault::Place;
    use crate::model::tensor::TensorId;

    fn site(bits: u32) -> Site {
        Site { bits: Bits(bits), ..Site::new("0.weight", Place::Stored(TensorId(0)), None, &[32, 3, 5, 5], 32) }
    }

    #[test]
    fn any_stretch_of_a_whole_population_is_its_single_draws() {
        let all = Draws::sample(&site(0x4000_0003), FaultModel::StuckAt, 0, 14_400);
        for draws in (0..20).flat_map(|start| (start..20).map(move |end| start..end)).chain([14_391..14_400, 0..14_400])
        {
            assert_eq!(all.range(draws.clone()), Vec::from_iter(draws.map(|draw| all.get(draw))));
        }
    }

    #[test]
    fn no_fault_is_drawn_twice_or_outside_the_population() {
        let site = site(0x4000_0003);
        let all = Draws::sample(&site, FaultModel::StuckAt, 0, 14_400).range(0..14_400);
        let population: HashSet<Fault> = all.into_iter().collect();
        assert_eq!(population.len(), 14_400);
        assert!(population.iter().all(|fault| fault.index < 2400 && site.bits.contains(fault.bit)));
        let nearly_all = Draws::sample(&site, FaultModel::StuckAt, 0, 14_399);
        for draws in [nearly_all, Draws::sample_per_bit(&site, FaultModel::StuckAt, 0, 4000)] {
            let drawn: HashSet<Fault> = draws.range(0..draws.count()).into_iter().collect();
            assert_eq!(drawn.len() as u64, draws.count());
            assert!(drawn.is_subset(&population));
        }
    }

    #[test]
    fn a_seed_always_gives_the_same_faults() {
        let addresses = |draws: Draws| [0, 1, 2].map(|at| draws.get(at)).map(|it| (it.index, it.bit, it.kind));
        assert_eq!(
            addresses(Draws::sample(&site(u32::MAX), FaultModel::StuckAt, 0, 9039)),
            [(133, 6, FaultKind::StuckAt1), (2093, 5, FaultKind::StuckAt0), (335, 26, FaultKind::StuckAt1)]
        );
        assert_eq!(
            addresses(Draws::sample_per_bit(&site(3 << 30), FaultModel::Flip, 5, 9)),
            [(2013, 30, FaultKind::Flip), (2215, 31, FaultKind::Flip), (1388, 30, FaultKind::Flip)]
        );
    }
}
