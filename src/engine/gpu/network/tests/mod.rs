//! Holds the GPU engine against the reference engine, on seeded random networks.

mod agreement;
mod detection;
mod failures;
mod formats;
pub mod plans;
mod pooled;
mod random;

use std::sync::Arc;

use super::NetworkEngine;
use crate::dataset::Dataset;
use crate::engine::gpu::profile::Limits;
use crate::engine::gpu::{Profile, test_device};
use crate::engine::reference;
use crate::model::network::Network;
use crate::outcome::{Rule, Tally, Task};

/// A network with inputs and a rule.
#[derive(Clone)]
struct Case {
    network: Arc<Network>,
    dataset: Arc<Dataset>,
    rule: Rule,
}

impl Case {
    fn new(network: Network, dataset: Dataset, task: Task) -> Self {
        let rule = Rule { task, safe_within: 0.05, all_boxes: false };
        Self { network: Arc::new(network), dataset: Arc::new(dataset), rule }
    }

    fn gpu(&self, profile: Profile) -> NetworkEngine {
        NetworkEngine::new(test_device(), profile, self.network.clone(), self.dataset.clone(), self.rule, &()).unwrap()
    }

    fn reference(&self) -> reference::NetworkEngine {
        reference::NetworkEngine::new(self.network.clone(), self.dataset.clone(), self.rule, &()).unwrap()
    }

    /// `profile` with limits so small that inputs, copies, weights and loops are all split.
    fn cramped(&self, profile: Profile) -> Profile {
        let largest = self.network.values.iter().map(|value| value.elements()).max().unwrap();
        let outputs: usize = self.network.outputs.iter().map(|&output| self.network.value(output).elements()).sum();
        let binding = 4 * largest.max(outputs).max(256);
        Profile { limits: Limits { binding, scratch: 4 * binding, golden: 0, chunk_work: 0, loops: 12 }, ..profile }
    }
}

/// The agreement rule that `--verify` applies, and the one for Masked that the published cases are held to.
#[track_caller]
fn assert_agree(gpu: &[Tally], reference: &[Tally], what: &str) {
    assert_eq!(gpu.len(), reference.len());
    let differences = |count: fn(&Tally) -> u64| -> u64 {
        gpu.iter().zip(reference).map(|(ours, theirs)| count(ours).abs_diff(count(theirs))).sum()
    };
    let (ours, theirs): (Tally, Tally) = (gpu.iter().copied().sum(), reference.iter().copied().sum());
    let context = format!("{what}: {ours:?} against {theirs:?}");
    assert_eq!(differences(Tally::trials), 0, "{context}");
    assert!(differences(|tally| tally.r#unsafe) <= 2 + theirs.r#unsafe / 100, "unsafe, {context}");
    assert!(differences(|tally| tally.top1_changed) <= 2 + theirs.r#unsafe / 20, "top-1, {context}");
    assert!(differences(|tally| tally.non_finite) <= 2 + theirs.r#unsafe / 20, "non-finite, {context}");
    assert!(ours.masked.abs_diff(theirs.masked) <= theirs.trials() / 10, "masked, {context}");
}
