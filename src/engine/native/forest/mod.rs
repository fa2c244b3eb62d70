//! Forests on the CPU. A task is one faulty copy on a tile of inputs, and counts are sums, so threads decide nothing.

mod copy;
mod faults;
mod lanes;
mod prepared;
mod streams;
#[cfg(test)]
mod tests;
mod tile;
mod walk;

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use rayon::ThreadPool;
use rayon::prelude::*;

use crate::dataset::Dataset;
use crate::engine::{CopyTally, Engine, FaultTallies, Screen, Usage, Watch};
use crate::error::Result;
use crate::fault::{Corruption, Fault, Place};
use crate::model::forest::Forest;
use crate::outcome::{Prediction, Rule};
use copy::{ForestCopy, PackedTree};
use prepared::Prepared;
use tile::Tile;

/// So many copies meet a tile one after another, while its inputs are in the cache, unless they need more memory than
/// this together.
const COPIES_AT_ONCE: usize = 16;
const COPY_BYTES: usize = 128 << 20;

pub struct ForestEngine {
    pool: Arc<ThreadPool>,
    prepared: Prepared,
    usage: Usage,
}

impl ForestEngine {
    /// Runs the golden pass.
    pub fn new(
        pool: Arc<ThreadPool>,
        forest: Arc<Forest>,
        data: Arc<Dataset>,
        rule: Rule,
        watch: &dyn Watch,
    ) -> Result<Self> {
        let (started, mut usage) = (Instant::now(), Usage::default());
        let prepared = Prepared::new(&pool, forest, data, rule, watch)?;
        usage.spent("golden pass", started);
        Ok(Self { pool, prepared, usage })
    }

    fn count_copies(&self, corruptions: &[Corruption], watch: &dyn Watch) -> Result<Vec<CopyTally>> {
        let prepared @ Prepared { forest, trees, owners, data, .. } = &self.prepared;
        let copy = |corruption| ForestCopy::new(forest, trees, owners, corruption);
        let copies: Vec<_> = self.pool.install(|| corruptions.par_iter().map(copy).collect());
        let mut totals: Vec<_> =
            copies.iter().map(|copy| CopyTally { flips: copy.stored_flips, ..CopyTally::default() }).collect();
        for slab in prepared.slabs(0..data.len(), copies.len(), &self.pool) {
            let inputs: Vec<u32> = slab.map(|input| input as u32).collect();
            let tiles: Vec<&[u32]> = inputs.chunks(prepared.tile_inputs()).collect();
            let tasks = (0..tiles.len() * copies.len()).into_par_iter();
            let run =
                |tile: &mut Tile, task| prepared.count(&copies[task % copies.len()], tiles[task / copies.len()], tile);
            let counted: Vec<CopyTally> = self.pool.install(|| tasks.map_init(Tile::default, run).collect());
            counted.into_iter().enumerate().for_each(|(task, counted)| totals[task % copies.len()] += counted);
            watch.advance((inputs.len() * copies.len()) as u64)?;
        }
        Ok(totals)
    }
}

impl Engine for ForestEngine {
    fn golden(&self) -> &[Prediction] {
        &self.prepared.answers
    }

    fn run_faults(&mut self, place: Place, faults: &[Fault], watch: &dyn Watch) -> Result<FaultTallies> {
        self.run_faults_on(place, faults, 0..self.golden().len(), None, watch)
    }

    fn run_faults_on(
        &mut self,
        place: Place,
        faults: &[Fault],
        inputs: Range<usize>,
        screen: Option<&Screen>,
        watch: &dyn Watch,
    ) -> Result<FaultTallies> {
        if let Some(screen) = screen {
            return self.screen_faults(place, faults, screen, watch);
        }
        let started = Instant::now();
        let tallies = faults::run(&self.pool, &self.prepared, place, faults, inputs, watch)?;
        self.usage.spent("single faults", started);
        Ok(tallies.with_unread_trials(&mut self.usage))
    }

    fn run_copies(&mut self, copies: &[Corruption], watch: &dyn Watch) -> Result<Vec<CopyTally>> {
        let (started, mut tallies) = (Instant::now(), Vec::new());
        let bytes: usize = self.prepared.trees.iter().map(PackedTree::bytes).sum();
        for some in copies.chunks((COPY_BYTES / bytes).clamp(1, COPIES_AT_ONCE)) {
            tallies.extend(self.count_copies(some, watch)?);
        }
        self.usage.spent("faulty copies", started);
        self.usage.settled("walked", (copies.len() * self.golden().len()) as u64);
        Ok(tallies)
    }

    fn usage(&self) -> Usage {
        self.usage.clone()
    }
}
