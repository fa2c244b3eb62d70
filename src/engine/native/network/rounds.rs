//! Shares a chunk's trials out among the threads, stage by stage, and packs each filter's survivors into new blocks.

use std::ops::Range;

use rayon::prelude::*;

use super::batch::{Batch, Block, Setting};
use super::matrix;
use super::tensor::{LANES, Octet, Tensor, lane_of};
use crate::engine::Sighting;
use crate::engine::Watch;
use crate::engine::planned::{Copies, Fate, Ledger, Observer, Trial};
use crate::error::Result;
use crate::model::op::Op;
use crate::outcome::{Comparison, Tally};
use crate::plan::{Action, Source};

/// The most vectors, each of eight trials, in a batch's largest tensor. A core's second-level cache holds these 128 KiB
/// beside the other tensors.
const CACHED: usize = 4096;
const MOST_BLOCKS: usize = 96;
/// The most results that each thread's share of a round may keep, in floats: 16 MiB.
const ROUND_FLOATS: usize = 1 << 22;
/// The size of the record of one trial, in floats.
const RECORD_FLOATS: usize = 256;

/// A trial that has passed a filter, with the tensors that it carries into the next stage, concatenated.
struct Survivor {
    trial: Trial,
    carried: Vec<f32>,
}

/// What became of one trial in one stage.
enum Event {
    Sifted { reading: f32, fate: Fate, carried: Vec<f32> },
    Judged((Tally, bool)),
    Outputs(Vec<f32>),
}

/// What the observers see of one value in one trial: its sums, and its golden and faulty tensors if the observers ask
/// for them.
type Seen = (Comparison, Option<[Vec<f32>; 2]>);

pub struct Rounds<'a, 'ledger, 'observer, 'sink> {
    pub setting: &'a Setting<'a>,
    pub pool: &'a rayon::ThreadPool,
    pub ledger: &'a mut Ledger<'ledger>,
    pub observer: Option<&'a mut Observer<'observer, 'sink>>,
    pub watch: &'a dyn Watch,
}

impl Rounds<'_, '_, '_, '_> {
    /// Runs every copy on `inputs`.
    pub fn run(&mut self, inputs: &Range<usize>) -> Result<()> {
        let blocks = inputs.len().div_ceil(LANES);
        let (total, per_round) = (self.setting.copies.len() * blocks, self.round_blocks(0));
        for first in (0..total).step_by(per_round) {
            let round = Vec::from_iter(
                (first..total.min(first + per_round)).map(|at| grid_block(at / blocks, inputs, at % blocks)),
            );
            self.round(0, &round, &[])?;
        }
        Ok(())
    }

    /// Runs `blocks` through `stage`, and their survivors through the rest. After a filter, `before` has the survivors
    /// that make up each block.
    fn round(&mut self, stage: usize, blocks: &[Block], before: &[&[Survivor]]) -> Result<()> {
        let (setting, ledger, watch) = (self.setting, &*self.ledger, self.watch);
        let observed = self.observer.as_ref().map(|observer| observer.sink.is_some());
        let size = batch_blocks(setting, stage).min(blocks.len().div_ceil(self.pool.current_num_threads()));
        let mut ranges: Vec<Range<usize>> = Vec::new();
        for run in
            blocks.chunk_by(|a, b| matches!(setting.copies, Copies::Hits(_)) || a.trials[0].copy == b.trials[0].copy)
        {
            let first = ranges.last().map_or(0, |last| last.end);
            ranges.extend((0..run.len()).step_by(size).map(|at| first + at..first + run.len().min(at + size)));
        }
        let run = |range: Range<usize>| {
            let mut batch = Batch::new(setting, &blocks[range.clone()], stage);
            if stage > 0 {
                take_over(setting, &mut batch, stage, &before[range.clone()]);
            }
            batch.run();
            let seen = observed.map_or(Vec::new(), |whole| sightings(setting, &batch, &blocks[range.clone()], whole));
            let alarms = Vec::from_iter(batch.alarmed());
            let events = events(setting, &batch, &blocks[range], stage, ledger);
            watch.advance(
                events
                    .iter()
                    .filter(|(_, event)| !matches!(event, Event::Sifted { fate, .. } if fate.goes_on()))
                    .count() as u64,
            )?;
            Ok((events, seen, alarms))
        };
        let done: Vec<_> =
            self.pool.install(|| ranges.into_par_iter().with_max_len(1).map(run).collect::<Result<_>>())?;

        let mut survivors = Vec::new();
        for (events, seen, alarms) in done {
            alarms.into_iter().for_each(|trial| self.ledger.alarm(trial));
            self.observe(&events, seen);
            for (trial, event) in events {
                match event {
                    Event::Sifted { reading, fate, carried } => {
                        self.ledger.sifted(trial, reading, fate);
                        survivors.extend(fate.goes_on().then_some(Survivor { trial, carried }));
                    }
                    Event::Judged(verdict) => self.ledger.judged(trial, verdict),
                    Event::Outputs(outputs) => self.ledger.finished(trial, &outputs),
                }
            }
        }
        // Survivors of different single faults share a block, but those of different copies have different weights.
        let alike =
            survivors.chunk_by(|a, b| matches!(setting.copies, Copies::Hits(_)) || a.trial.copy == b.trial.copy);
        let packed: Vec<&[Survivor]> = alike.flat_map(|alike| alike.chunks(LANES)).collect();
        for round in packed.chunks(self.round_blocks(stage + 1)) {
            let block = |own: &&[Survivor]| Block {
                trials: std::array::from_fn(|lane| own[lane.min(own.len() - 1)].trial),
                count: own.len(),
            };
            self.round(stage + 1, &Vec::from_iter(round.iter().map(block)), round)?;
        }
        Ok(())
    }

    /// Merging trial by trial, in order, keeps the sums the same for any number of threads.
    fn observe(&mut self, events: &[(Trial, Event)], seen: Vec<Seen>) {
        let Some(Observer { values, comparisons, sink }) = &mut self.observer else { return };
        for (number, (comparison, whole)) in seen.into_iter().enumerate() {
            let (Trial { copy, input }, which) = (events[number / values.len()].0, number % values.len());
            comparisons[which].merge(&comparison);
            if let (Some(sink), Some([golden, faulty])) = (&mut *sink, &whole) {
                sink(Sighting { value: values[which], copy: copy as usize, input: input as usize, golden, faulty });
            }
        }
    }

    /// How many blocks of a stage run before their results are taken in.
    fn round_blocks(&self, stage: usize) -> usize {
        let Setting { plan, graph, .. } = self.setting;
        let whole =
            self.ledger.wants_outputs() || self.observer.as_ref().is_some_and(|observer| observer.sink.is_some());
        let left: usize = match plan.sifts.get(stage) {
            Some(sift) => sift.carried.iter().map(|&temp| plan.held(temp)).sum(),
            None => plan.results.iter().map(|&it| if whole { 2 * graph.elements(plan.value_of(it)) } else { 64 }).sum(),
        };
        self.pool.current_num_threads() * (ROUND_FLOATS / LANES / (left + RECORD_FLOATS)).max(1)
    }
}

/// The block of trials that runs one copy on block number `block` of `inputs`.
pub fn grid_block(copy: usize, inputs: &Range<usize>, block: usize) -> Block {
    let first = inputs.start + block * LANES;
    let trial = |lane: usize| Trial { copy: copy as u32, input: (first + lane).min(inputs.end - 1) as u32 };
    Block { trials: std::array::from_fn(trial), count: LANES.min(inputs.end - first) }
}

/// How many blocks go through a stage together: as many as stay in the cache.
pub fn batch_blocks(Setting { plan, graph, .. }: &Setting<'_>, stage: usize) -> usize {
    let steps = &plan.steps[plan.stage(stage)];
    let blocks = (CACHED / steps.iter().map(|step| plan.held(step.output)).fold(1, usize::max)).clamp(1, MOST_BLOCKS);
    let is_dense = |step: &&crate::plan::Step| {
        step.action != Action::Change
            && matches!(step.op(&graph.network), Some(Op::Linear(it)) if it.window.output_area() < 3)
    };
    let work = |steps: &mut dyn Iterator<Item = _>| steps.map(|step| plan.work_of(graph, step)).sum::<u64>();
    // A dense layer needs several blocks to fill a tile of the matrix kernel.
    if 10 * work(&mut steps.iter().filter(is_dense)) > work(&mut steps.iter()) {
        blocks.next_multiple_of(matrix::whole_tiles())
    } else {
        blocks
    }
}

/// Gives a batch the tensors that its trials carry.
fn take_over(Setting { plan, .. }: &Setting<'_>, batch: &mut Batch<'_>, stage: usize, survivors: &[&[Survivor]]) {
    let mut first = 0;
    for &temp in &plan.sifts[stage - 1].carried {
        let mut tensor = Tensor::new(survivors.len(), plan.held(temp));
        for (to, own) in tensor.blocks_mut().zip(survivors) {
            let lanes: [&[f32]; LANES] =
                std::array::from_fn(|lane| &own[lane.min(own.len() - 1)].carried[first..][..to.len()]);
            to.iter_mut().enumerate().for_each(|(element, to)| *to = Octet(lanes.map(|lane| lane[element])));
        }
        first += tensor.elements;
        batch.temps.insert(temp, tensor);
    }
}

fn events(
    setting: &Setting<'_>,
    batch: &Batch<'_>,
    blocks: &[Block],
    stage: usize,
    ledger: &Ledger<'_>,
) -> Vec<(Trial, Event)> {
    let (plan, mut events, mut outputs) = (setting.plan, Vec::with_capacity(LANES * blocks.len()), Vec::new());
    for (block, Block { trials, count }) in blocks.iter().enumerate() {
        let sift = plan.sifts.get(stage).map(|sift| (sift, batch.gauge(sift, block)));
        for (lane, &trial) in trials[..*count].iter().enumerate() {
            let event = if let Some((sift, readings)) = sift {
                let (reading, mut carried) = (readings.0[lane], Vec::new());
                let fate = ledger.fate(sift, trial, reading);
                for &temp in sift.carried.iter().filter(|_| fate.goes_on()) {
                    carried.extend(lane_of(batch.computed(Source::Temp(temp), block), lane));
                }
                Event::Sifted { reading, fate, carried }
            } else if batch.changes.get(block).is_some_and(|changes| changes.0[lane] == 0.0) {
                Event::Sifted { reading: 0.0, fate: Fate::Masked, carried: Vec::new() }
            } else {
                outputs.clear();
                outputs.extend(lane_of(batch.computed(plan.results[0], block), lane));
                match ledger.wants_outputs() {
                    true => Event::Outputs(outputs.clone()),
                    false => Event::Judged(ledger.answers.judge(trial.input as usize, &outputs)),
                }
            };
            events.push((trial, event));
        }
    }
    events
}

/// Each observed value of each trial.
fn sightings(Setting { plan, .. }: &Setting<'_>, batch: &Batch<'_>, blocks: &[Block], whole: bool) -> Vec<Seen> {
    let trials = blocks.iter().enumerate().flat_map(|(block, it)| (0..it.count).map(move |lane| (block, lane)));
    let see = |((block, lane), result): ((usize, usize), Source)| {
        let golden = Vec::from_iter(lane_of(batch.golden(plan.value_of(result), block, lane).0, lane));
        let faulty = Vec::from_iter(lane_of(batch.computed(result, block), lane));
        (Comparison::of(&golden, &faulty), whole.then_some([golden, faulty]))
    };
    trials.flat_map(|trial| plan.results[1..].iter().map(move |&result| (trial, result))).map(see).collect()
}
