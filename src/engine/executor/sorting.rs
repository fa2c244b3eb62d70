//! Finds the faults that need work and puts them in order of channel: on all cores, and ahead of their run where
//! possible.

use std::sync::Arc;

use rayon::prelude::*;

use crate::engine::ready::Ready;
use crate::fault::{Fault, Place};
use crate::model::network::Network;
use crate::plan::{Hit, Injection, changes_nothing};

/// The fewest faults that are worth a task on another thread.
const TASK: usize = 1 << 13;

/// The positions of the faults that need work, and the change (`Hit`) that each makes.
pub type Sorted = (Vec<usize>, Vec<Hit>);

/// Sorts faults by the channel that they change, so that faults in one channel share the loading of the next layer's
/// weights. Faults in an element that nothing reads are left out, and with `skip` so are those that change nothing.
pub fn sort(network: &Network, place: Place, injection: &Injection, skip: bool, faults: &[Fault]) -> Sorted {
    let of_task = |(task, faults): (usize, &[Fault])| {
        // Half of all stuck-at faults change nothing, in no pattern, so a branch on that would often be mispredicted.
        let (mut positions, mut kept) = (vec![0; faults.len()], 0);
        for (position, &fault) in (task * TASK..).zip(faults) {
            positions[kept] = position;
            kept += usize::from(!(skip && changes_nothing(network, place, fault)));
        }
        let mut hits = Vec::with_capacity(kept);
        for at in 0..kept {
            if let Some(hit) = injection.hit(network, faults[positions[at] - task * TASK]) {
                positions[hits.len()] = positions[at];
                hits.push(hit);
            }
        }
        positions.truncate(hits.len());
        (positions, hits)
    };
    let (positions, hits): (Vec<_>, Vec<_>) = faults.par_chunks(TASK).enumerate().map(of_task).unzip();
    let (positions, hits) = (positions.concat(), hits.concat());
    // An exhaustive campaign is mostly in order already.
    if hits.is_sorted_by_key(|hit| hit.channel) {
        return (positions, hits);
    }
    let mut order: Vec<(u32, u32)> = hits.iter().map(|hit| hit.channel).zip(0..).collect();
    order.par_sort_unstable();
    order.into_iter().map(|(_, at)| (positions[at as usize], hits[at as usize])).unzip()
}

/// Sorts the faults of one place while the engine is busy with others.
pub struct Sorter {
    pub place: Place,
    network: Arc<Network>,
    injection: Injection,
    skip: bool,
    ready: Ready<Sorted>,
}

impl Sorter {
    pub fn new(network: Arc<Network>, place: Place, skip: bool) -> Option<Self> {
        Some(Self { injection: Injection::find(&network, place)?, place, network, skip, ready: Ready::default() })
    }

    pub fn sort_ahead(&self, faults: &[Fault]) {
        self.ready.put(faults, sort(&self.network, self.place, &self.injection, self.skip, faults));
    }

    /// The result for exactly these faults, if they were sorted ahead.
    pub fn take(&self, faults: &[Fault]) -> Option<Sorted> {
        self.ready.take(faults)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;
    use crate::engine::samples::networks::{faults, layers, places};

    #[test]
    fn only_the_very_faults_that_were_sorted_ahead_are_taken_and_each_finds_its_copy() {
        let network = layers(&[1, 1, 3, 3], &[], 1).network;
        let (place, elements, bits) = places(&network)[1];
        let all: Vec<Fault> = (0..200).flat_map(|seed| faults(seed, elements, bits)).collect();
        let sorter = Sorter::new(network.clone(), place, true).unwrap();
        sorter.sort_ahead(&all);
        assert!(all.len() > 2 * TASK && sorter.take(&all[1..]).is_none());

        let (running, hits) = sorter.take(&all).unwrap();
        assert!(hits.is_sorted_by_key(|hit| hit.channel) && hits[0].channel < hits[hits.len() - 1].channel);
        let channels = HashMap::<_, _>::from_iter(running.into_iter().zip(hits.iter().map(|hit| hit.channel)));
        for (position, &fault) in all.iter().enumerate() {
            let hit = sorter.injection.hit(&network, fault).filter(|_| !changes_nothing(&network, place, fault));
            assert_eq!(channels.get(&position).copied(), hit.map(|hit| hit.channel));
        }
    }
}
