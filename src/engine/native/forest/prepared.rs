//! What all threads read: the packed forest, its inputs, and the golden run that their trials are judged by.

use std::ops::Range;
use std::sync::Arc;

use fearless_simd::Level;
use rayon::ThreadPool;
use rayon::prelude::*;

use super::copy::{ForestCopy, PackedTree};
use super::tile::Tile;
use super::walk::Walker;
use crate::dataset::Dataset;
use crate::engine::native::level::level;
use crate::engine::{CopyTally, Watch, golden_not_finite};
use crate::error::Result;
use crate::model::forest::Forest;
use crate::number::Format;
use crate::outcome::{Prediction, Rule, Tally, Task, judge};
use crate::plan::Owners;

/// A tile has this many inputs, unless that makes more walks than [`TILE_WALKS`].
const TILE_INPUTS: usize = 256;
const TILE_WALKS: usize = 1 << 18;
/// The number of each thread's walks between two progress reports: at most a few tenths of a second.
pub const ROUND_WALKS: usize = 1 << 21;

pub struct Prepared {
    pub forest: Arc<Forest>,
    pub data: Arc<Dataset>,
    pub trees: Vec<PackedTree>,
    pub owners: Owners,
    pub answers: Vec<Prediction>,
    level: Level,
    rule: Rule,
    /// The stored feature values, unless they are the data's own f32.
    encoded: Option<Vec<u32>>,
    /// For each input: the golden end in each tree, the golden scores, and whether its top class is the label.
    ends: Vec<u32>,
    scores: Vec<f32>,
    correct: Vec<bool>,
}

impl Prepared {
    pub fn new(
        pool: &ThreadPool,
        forest: Arc<Forest>,
        data: Arc<Dataset>,
        rule: Rule,
        watch: &dyn Watch,
    ) -> Result<Self> {
        let codec = &forest.feature_codec;
        let encode = || pool.install(|| data.values.par_iter().map(|&value| codec.encode(0, value)).collect());
        let encoded = (codec.format != Format::F32).then(encode);
        let trees = forest.trees.iter().map(|tree| PackedTree::new(&forest, tree)).collect();
        let (owners, level, (answers, ends, scores, correct)) = (Owners::new(&forest), level(), Default::default());
        let mut prepared = Self { forest, data, trees, owners, answers, level, rule, encoded, ends, scores, correct };
        for slab in prepared.slabs(0..prepared.data.len(), 1, pool) {
            let (inputs, copy): (Vec<_>, _) = (slab.map(|it| it as u32).collect(), ForestCopy::golden(&prepared.trees));
            let run = |inputs| {
                let mut tile = Tile::default();
                tile.run(prepared.walker(&copy), inputs, None);
                tile
            };
            let tiles: Vec<Tile> = pool.install(|| inputs.par_chunks(prepared.tile_inputs()).map(run).collect());
            tiles.iter().try_for_each(|tile| prepared.keep_golden(tile))?;
            watch.advance(0)?;
        }
        Ok(prepared)
    }

    fn keep_golden(&mut self, tile: &Tile) -> Result<()> {
        self.ends.reserve_exact(self.data.len() * self.trees.len() - self.ends.len());
        self.ends.extend(&tile.ends);
        for (&input, sums) in tile.changed.iter().zip(tile.sums.chunks(self.forest.sums())) {
            let (scores, position) = (self.forest.scores(sums), self.data.positions[input as usize]);
            let answer = self.forest.finite_answer(&scores).ok_or_else(|| golden_not_finite(position))?;
            self.answers.push(Prediction::Outputs(answer));
            self.correct.push(self.is_correct(input, &scores));
            self.scores.extend(scores);
        }
        Ok(())
    }

    /// The work of one trial, in walks. Judging a sum is taken to cost as much as one.
    pub fn trial_walks(&self) -> usize {
        self.trees.len() * self.forest.leaf_width.div_ceil(16) + self.forest.sums()
    }

    pub fn tile_inputs(&self) -> usize {
        (TILE_WALKS / self.trial_walks()).clamp(1, TILE_INPUTS)
    }

    /// Divides `inputs` into ranges of whole tiles. For this many `copies`, each range is the work between two progress
    /// reports.
    pub fn slabs(&self, inputs: Range<usize>, copies: usize, pool: &ThreadPool) -> Vec<Range<usize>> {
        let size = (ROUND_WALKS * pool.current_num_threads()).div_ceil(copies * self.trial_walks());
        let size = size.next_multiple_of(self.tile_inputs());
        inputs.clone().step_by(size).map(|first| first..inputs.end.min(first + size)).collect()
    }

    fn walker<'a>(&'a self, copy: &'a ForestCopy<'a>) -> Walker<'a> {
        let values = self.encoded.as_deref().unwrap_or(bytemuck::cast_slice(&self.data.values));
        Walker { level: self.level, forest: &self.forest, values, copy, tree: 0 }
    }

    fn is_correct(&self, input: u32, scores: &[f32]) -> bool {
        let labels = self.data.labels.as_ref().filter(|_| self.rule.task == Task::Classification);
        labels.is_some_and(|labels| labels[input as usize] as usize == judge::argmax(scores))
    }

    /// Runs `copy` on a tile of `inputs`, and shows `each` the trials whose scores may differ from golden. All other
    /// trials are Masked.
    pub fn run(
        &self,
        copy: &ForestCopy<'_>,
        inputs: &[u32],
        tile: &mut Tile,
        mut each: impl FnMut(u32, Tally, &[f32]),
    ) {
        let forest = &self.forest;
        tile.run(self.walker(copy), inputs, Some(&self.ends));
        for (&input, sums) in tile.changed.iter().zip(tile.sums.chunks(forest.sums())) {
            let scores = forest.scores(sums);
            let golden = &self.scores[input as usize * scores.len()..][..scores.len()];
            each(input, judge::forest(forest, golden, &scores, &self.rule), &scores);
        }
    }

    /// The results of `copy` on a tile of `inputs`. `each` sees every trial that is not sure to be Masked.
    pub fn count(
        &self,
        copy: &ForestCopy<'_>,
        inputs: &[u32],
        tile: &mut Tile,
        mut each: impl FnMut(u32, Tally, &[f32]),
    ) -> CopyTally {
        let mut total = CopyTally::default();
        self.run(copy, inputs, tile, |input, tally, scores| {
            each(input, tally, scores);
            total += CopyTally::of_trial(tally, self.is_correct(input, scores));
        });
        total.tally += Tally::all_masked((inputs.len() - tile.changed.len()) as u64);
        total.correct += tile.unchanged(inputs).filter(|&input| self.correct[input as usize]).count() as u64;
        CopyTally { flips: tile.flips, lost_walks: tile.lost_walks, ..total }
    }
}
