//! Estimates what a trial costs, in multiply-adds. The estimate comes from the model alone, never from a clock.

use std::sync::Arc;

use super::graph::Graph;
use super::trial_work::TrialWork;
use crate::fault::Place;
use crate::model::Model;

/// The cost of setting up and counting a network's trial, in multiply-adds.
const TRIAL_OVERHEAD: f64 = 100.0;
/// The cost of one step down a tree, in multiply-adds.
const STEP_COST: f64 = 20.0;
/// About the share of a language model's embeddings that a few texts look up. A fault in any other row costs little.
const ROWS_LOOKED_UP: f64 = 0.01;

/// The cost of a fault-free inference.
pub fn inference_cost(model: &Model) -> f64 {
    match model {
        Model::Network(network) => network.nodes.iter().map(|node| network.work(node) as f64).sum(),
        Model::Forest(forest) => forest.trees.iter().map(|tree| STEP_COST * (tree.depth + 1) as f64).sum(),
    }
}

/// The cost of a trial with a fault in each of the tensors `places`, if only what the fault changes is recomputed.
pub fn trial_costs(model: &Model, places: impl Iterator<Item = Place>) -> Vec<f64> {
    match model {
        Model::Network(network) => {
            let graph = Graph::new(Arc::new(network.clone()));
            let mut work = TrialWork::new(&graph);
            let tied = network.tied_embedding().map(Place::Stored);
            let share = |place| if Some(place) == tied { ROWS_LOOKED_UP } else { 1.0 };
            places.map(|place| TRIAL_OVERHEAD + share(place) * work.of(place) as f64).collect()
        }
        Model::Forest(forest) => {
            let (whole, nodes) =
                (inference_cost(model), forest.trees.iter().map(|tree| tree.nodes.len()).sum::<usize>());
            // A path reads one word of each level of a tree, so only about this share of the trials reads a faulty
            // stored word.
            let met = (whole / STEP_COST / nodes as f64).min(1.0);
            places.map(|place| if matches!(place, Place::Stored(_)) { whole * met } else { whole }).collect()
        }
    }
}
