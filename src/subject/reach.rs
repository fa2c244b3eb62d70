//! The shares of a language model's faults that lie at positions which its texts reach.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::groups::FaultGroup;
use crate::dataset::Dataset;
use crate::fault::Place;
use crate::model::Model;

/// How much of one tensor's population the texts reach.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reach {
    /// The share of the trials whose input reaches the fault's position.
    pub trials: f64,
    /// The share of the faults whose position any input reaches.
    pub faults: f64,
}

/// The reach of each of the tensors of `groups` that has positions. A fault list is its own population.
pub fn of_groups(model: &Model, dataset: &Dataset, groups: &[FaultGroup], is_list: bool) -> BTreeMap<String, Reach> {
    let Model::Network(network) = model else { return BTreeMap::new() };
    let Some(decoder) = &network.decoder else { return BTreeMap::new() };
    let mut readers = vec![0.0; decoder.positions];
    for input in 0..dataset.len() {
        readers[..decoder.length(dataset.input(input))].iter_mut().for_each(|count| *count += 1.0);
    }
    let reach = |group: &FaultGroup| {
        let Place::Value(value) = group.site.place else { return None };
        let listed = || {
            group.draws.range(0..group.draws.count()).into_iter().map(|it| network.position_in_text(value, it.index))
        };
        let positions: Vec<usize> =
            if is_list { listed().collect::<Option<_>>()? } else { (0..decoder.positions).collect() };
        let mean =
            |of: &dyn Fn(f64) -> f64| positions.iter().map(|&at| of(readers[at])).sum::<f64>() / positions.len() as f64;
        let reach =
            Reach { trials: mean(&|count| count / dataset.len() as f64), faults: mean(&|count| count.min(1.0)) };
        Some((group.site.name.clone(), reach))
    };
    groups.iter().filter_map(reach).collect()
}
