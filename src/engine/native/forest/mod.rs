//! Forests on the CPU. A task is one faulty copy on a tile of inputs, and counts are sums, so no count depends on the
//! threads.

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
use std::sync::{Arc, Mutex};
use std::time::Instant;

use rayon::ThreadPool;
use rayon::prelude::*;

use crate::dataset::Dataset;
use crate::engine::{CopyTally, Counts, Engine, OutputSink, Request, SortAhead, Usage, Watch, show_forest_trial};
use crate::error::Result;
use crate::fault::{Corruption, Place};
use crate::model::forest::Forest;
use crate::outcome::{Prediction, Rule, Tally};
use copy::{ForestCopy, PackedTree};
use prepared::Prepared;
use tile::Tile;

/// This many copies run on a tile one after another, while its inputs are in the cache, unless they need more memory
/// together than [`COPY_BYTES`].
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

    /// Runs some of a request's copies on `inputs`. `first` is the position of the first in the request. Each trial is
    /// also added to `by_input`, unless that is empty.
    fn count_copies(
        &self,
        (first, corruptions): (usize, &[Corruption]),
        inputs: &Range<usize>,
        by_input: &mut [Tally],
        sink: Option<OutputSink<'_>>,
        watch: &dyn Watch,
    ) -> Result<Vec<CopyTally>> {
        let prepared @ Prepared { forest, trees, owners, .. } = &self.prepared;
        let copy = |corruption| ForestCopy::new(forest, trees, owners, corruption);
        let copies: Vec<_> = self.pool.install(|| corruptions.par_iter().map(copy).collect());
        let mut totals: Vec<_> =
            copies.iter().map(|copy| CopyTally { flips: copy.stored_flips, ..CopyTally::default() }).collect();
        let by_input = (!by_input.is_empty()).then(|| Mutex::new(by_input));
        for slab in prepared.slabs(inputs.clone(), copies.len(), &self.pool) {
            let slab: Vec<u32> = slab.map(|input| input as u32).collect();
            let tiles: Vec<&[u32]> = slab.chunks(prepared.tile_inputs()).collect();
            let tasks = (0..tiles.len() * copies.len()).into_par_iter();
            let run = |tile: &mut Tile, task: usize| {
                let (copy, own) = (&copies[task % copies.len()], tiles[task / copies.len()]);
                let show = |input: u32, tally, scores: &[f32]| {
                    show_forest_trial(sink, forest, [first + task % copies.len(), input as usize], scores, tally)
                };
                let Some(by_input) = &by_input else { return prepared.count(copy, own, tile, show) };
                let mut trials = vec![Tally::all_masked(1); own.len()];
                let counted = prepared.count(copy, own, tile, |input, tally, scores| {
                    trials[(input - own[0]) as usize] = tally;
                    show(input, tally, scores);
                });
                let mut by_input = by_input.lock().expect("no task panics");
                let totals = by_input[own[0] as usize - inputs.start..].iter_mut();
                totals.zip(trials).for_each(|(total, tally)| *total += tally);
                counted
            };
            let counted: Vec<CopyTally> = self.pool.install(|| tasks.map_init(Tile::default, run).collect());
            counted.into_iter().enumerate().for_each(|(task, counted)| totals[task % copies.len()] += counted);
            watch.advance((slab.len() * copies.len()) as u64)?;
        }
        Ok(totals)
    }
}

impl Engine for ForestEngine {
    fn golden(&self) -> &[Prediction] {
        &self.prepared.answers
    }

    fn run(&mut self, request: Request<'_>, watch: &dyn Watch) -> Result<Counts> {
        request.check_for_forest()?;
        let (started, inputs) = (Instant::now(), request.inputs_of(self.golden().len()));
        if let Some((place, faults)) = request.single_faults() {
            let walked = faults::run(&self.pool, &self.prepared, place, faults, inputs, request.outputs, watch)?;
            self.usage.spent("single faults", started);
            return Ok(walked.with_unread_trials(&mut self.usage));
        }
        let mut by_input = vec![Tally::default(); if request.by_input { inputs.len() } else { 0 }];
        let (bytes, mut by_copy) = (self.prepared.trees.iter().map(PackedTree::bytes).sum::<usize>(), Vec::new());
        for some in request.as_copies().chunks((COPY_BYTES / bytes).clamp(1, COPIES_AT_ONCE)) {
            by_copy.extend(self.count_copies((by_copy.len(), some), &inputs, &mut by_input, request.outputs, watch)?);
        }
        self.usage.spent("faulty copies", started);
        self.usage.settled("walked", (by_copy.len() * inputs.len()) as u64);
        Ok(Counts::of_copies(by_copy, by_input))
    }

    fn sorter(&mut self, _place: Place) -> Option<SortAhead> {
        None
    }

    fn usage(&self) -> Usage {
        self.usage.clone()
    }
}
