//! Shares a chunk's trials out among the threads, stage by stage, and packs each filter's survivors into new lane
//! groups.

use std::ops::Range;

use super::batch::{Batch, LaneGroup, Setting};
use super::head::Head;
use super::matrix;
use super::tensor::{LANES, Octet, Tensor, lane_of};
use super::threads::share_out;
use crate::engine::Sighting;
use crate::engine::Watch;
use crate::engine::executor::{Copies, FilterVerdict, Observer, Recorder, Trial};
use crate::error::Result;
use crate::model::op::Op;
use crate::outcome::{Comparison, Tally};
use crate::plan::{Action, Source};

/// The most vectors, each of eight trials, in a batch's largest tensor. A core's second-level cache holds these 128 KiB
/// beside the other tensors.
const CACHED: usize = 4096;
const MOST_LANE_GROUPS: usize = 96;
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
    Filtered {
        reading: f32,
        verdict: FilterVerdict,
        carried: Vec<f32>,
    },
    /// The outcome, and the outputs if a sink sees them.
    Judged((Tally, bool), Vec<f32>),
    Outputs(Vec<f32>),
}

/// What the observers see of one value in one trial: its sums, and its golden and faulty tensors if the observers ask
/// for them.
type Seen = (Comparison, Option<[Vec<f32>; 2]>);

pub struct Rounds<'a, 'recorder, 'observer, 'sink> {
    pub setting: &'a Setting<'a>,
    /// What judges the trials, if the plan stops short of a language model's head.
    pub head: Option<&'a Head>,
    pub pool: &'a rayon::ThreadPool,
    pub recorder: &'a mut Recorder<'recorder>,
    pub observer: Option<&'a mut Observer<'observer, 'sink>>,
    pub watch: &'a dyn Watch,
}

impl Rounds<'_, '_, '_, '_> {
    /// Runs every copy on `inputs`.
    pub fn run(&mut self, inputs: &Range<usize>) -> Result<()> {
        let lane_groups = inputs.len().div_ceil(LANES);
        let (total, per_round) = (self.setting.copies.len() * lane_groups, self.round_lane_groups(0));
        for first in (0..total).step_by(per_round) {
            let round = Vec::from_iter(
                (first..total.min(first + per_round))
                    .map(|at| grid_lane_group(at / lane_groups, inputs, at % lane_groups)),
            );
            self.round(0, &round, &[])?;
        }
        Ok(())
    }

    /// Runs `lane_groups` through `stage`, and their survivors through the rest. After a filter, `before` has the
    /// survivors that make up each lane group.
    fn round(&mut self, stage: usize, lane_groups: &[LaneGroup], before: &[&[Survivor]]) -> Result<()> {
        let (setting, recorder, watch, head) = (self.setting, &*self.recorder, self.watch, self.head);
        let observed = self.observer.as_ref().map(|observer| observer.sink.is_some());
        let size = batch_lane_groups(setting, stage).min(lane_groups.len().div_ceil(self.pool.current_num_threads()));
        let mut ranges: Vec<Range<usize>> = Vec::new();
        for run in lane_groups
            .chunk_by(|a, b| matches!(setting.copies, Copies::Hits(_)) || a.trials[0].copy == b.trials[0].copy)
        {
            let first = ranges.last().map_or(0, |last| last.end);
            ranges.extend((0..run.len()).step_by(size).map(|at| first + at..first + run.len().min(at + size)));
        }
        let run = |range: Range<usize>, threads| {
            let mut batch = Batch::new(setting, &lane_groups[range.clone()], stage, threads);
            if stage > 0 {
                take_over(setting, &mut batch, stage, &before[range.clone()]);
            }
            batch.run(watch)?;
            let seen =
                observed.map_or(Vec::new(), |whole| sightings(setting, &batch, &lane_groups[range.clone()], whole));
            let alarms = Vec::from_iter(batch.alarmed());
            let events = events(setting, &batch, &lane_groups[range], stage, recorder, head);
            watch.advance(
                events
                    .iter()
                    .filter(|(_, event)| !matches!(event, Event::Filtered { verdict, .. } if verdict.goes_on()))
                    .count() as u64,
            )?;
            Ok((events, seen, alarms))
        };
        let done = share_out(self.pool, size * stage_work(setting, stage), ranges, run)?;

        let mut survivors = Vec::new();
        for (events, seen, alarms) in done {
            alarms.into_iter().for_each(|trial| self.recorder.alarm(trial));
            self.observe(&events, seen);
            for (trial, event) in events {
                match event {
                    Event::Filtered { reading, verdict, carried } => {
                        self.recorder.filtered(trial, reading, verdict);
                        survivors.extend(verdict.goes_on().then_some(Survivor { trial, carried }));
                    }
                    Event::Judged(verdict, outputs) => self.recorder.judged(trial, verdict, &outputs),
                    Event::Outputs(outputs) => self.recorder.finished(trial, &outputs),
                }
            }
        }
        // A language model's trials skip the positions before their faults, so trials with nearby faults go together.
        survivors.sort_by_key(|survivor| setting.first_changed_position(survivor.trial));
        // Survivors of different single faults share a lane group, but those of different copies have different
        // weights.
        let alike =
            survivors.chunk_by(|a, b| matches!(setting.copies, Copies::Hits(_)) || a.trial.copy == b.trial.copy);
        let packed: Vec<&[Survivor]> = alike.flat_map(|alike| alike.chunks(LANES)).collect();
        for round in packed.chunks(self.round_lane_groups(stage + 1)) {
            let lane_group = |own: &&[Survivor]| LaneGroup {
                trials: std::array::from_fn(|lane| own[lane.min(own.len() - 1)].trial),
                count: own.len(),
            };
            self.round(stage + 1, &Vec::from_iter(round.iter().map(lane_group)), round)?;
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

    /// How many lane groups of a stage run before their results are taken in.
    fn round_lane_groups(&self, stage: usize) -> usize {
        let Setting { plan, graph, .. } = self.setting;
        let whole = self.recorder.wants_outputs()
            || self.recorder.sink.is_some()
            || self.observer.as_ref().is_some_and(|observer| observer.sink.is_some());
        let left: usize = match plan.filters.get(stage) {
            Some(filter) => filter.carried.iter().map(|&temp| plan.held(temp)).sum(),
            None => plan.results.iter().map(|&it| if whole { 2 * graph.elements(plan.value_of(it)) } else { 64 }).sum(),
        };
        self.pool.current_num_threads() * (ROUND_FLOATS / LANES / (left + RECORD_FLOATS)).max(1)
    }
}

/// The lane group of trials that runs one copy on lane group number `lane_group` of `inputs`.
pub fn grid_lane_group(copy: usize, inputs: &Range<usize>, lane_group: usize) -> LaneGroup {
    let first = inputs.start + lane_group * LANES;
    let trial = |lane: usize| Trial { copy: copy as u32, input: (first + lane).min(inputs.end - 1) as u32 };
    LaneGroup { trials: std::array::from_fn(trial), count: LANES.min(inputs.end - first) }
}

/// The operations that one lane group takes in a stage.
pub fn stage_work(Setting { plan, graph, .. }: &Setting<'_>, stage: usize) -> usize {
    plan.steps[plan.stage(stage)].iter().map(|step| plan.work_of(graph, step) as usize).sum()
}

/// How many lane groups go through a stage together: as many as stay in the cache.
pub fn batch_lane_groups(Setting { plan, graph, .. }: &Setting<'_>, stage: usize) -> usize {
    let steps = &plan.steps[plan.stage(stage)];
    let lane_groups =
        (CACHED / steps.iter().map(|step| plan.held(step.output)).fold(1, usize::max)).clamp(1, MOST_LANE_GROUPS);
    let is_dense = |step: &&crate::plan::Step| {
        step.action != Action::Change
            && matches!(step.op(&graph.network), Some(Op::Linear(it)) if it.window.output_area() < 3)
    };
    let work = |steps: &mut dyn Iterator<Item = _>| steps.map(|step| plan.work_of(graph, step)).sum::<u64>();
    // A dense layer needs several lane groups to fill a tile of the matrix kernel.
    if 10 * work(&mut steps.iter().filter(is_dense)) > work(&mut steps.iter()) {
        lane_groups.next_multiple_of(matrix::whole_tiles())
    } else {
        lane_groups
    }
}

/// Gives a batch the tensors that its trials carry.
fn take_over(Setting { plan, .. }: &Setting<'_>, batch: &mut Batch<'_>, stage: usize, survivors: &[&[Survivor]]) {
    let mut first = 0;
    for &temp in &plan.filters[stage - 1].carried {
        let mut tensor = Tensor::new(survivors.len(), plan.held(temp));
        for (to, own) in tensor.lane_groups_mut().zip(survivors) {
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
    lane_groups: &[LaneGroup],
    stage: usize,
    recorder: &Recorder<'_>,
    head: Option<&Head>,
) -> Vec<(Trial, Event)> {
    let (plan, mut events, mut outputs) = (setting.plan, Vec::with_capacity(LANES * lane_groups.len()), Vec::new());
    for (lane_group, LaneGroup { trials, count }) in lane_groups.iter().enumerate() {
        let filter = plan.filters.get(stage).map(|filter| (filter, batch.metric(filter, lane_group)));
        let judged = head.filter(|_| filter.is_none()).map(|head| head.judge(batch, lane_group, recorder.answers));
        for (lane, &trial) in trials[..*count].iter().enumerate() {
            let event = if let Some((filter, readings)) = filter {
                let (reading, mut carried) = (readings.0[lane], Vec::new());
                let verdict = recorder.verdict(filter, trial, reading);
                for &temp in filter.carried.iter().filter(|_| verdict.goes_on()) {
                    carried.extend(lane_of(batch.computed(Source::Temp(temp), lane_group), lane));
                }
                Event::Filtered { reading, verdict, carried }
            } else if batch.changes.get(lane_group).is_some_and(|changes| changes.0[lane] == 0.0) {
                Event::Filtered { reading: 0.0, verdict: FilterVerdict::Masked, carried: Vec::new() }
            } else if let Some(tallies) = &judged {
                Event::Judged((tallies[lane], false), Vec::new())
            } else {
                outputs.clear();
                outputs.extend(lane_of(batch.computed(plan.results[0], lane_group), lane));
                match recorder.wants_outputs() {
                    true => Event::Outputs(outputs.clone()),
                    false => {
                        let shown = if recorder.sink.is_some() { outputs.clone() } else { Vec::new() };
                        Event::Judged(recorder.answers.judge(trial.input as usize, &outputs), shown)
                    }
                }
            };
            events.push((trial, event));
        }
    }
    events
}

/// What the observers see of each observed value in each trial.
fn sightings(
    Setting { plan, .. }: &Setting<'_>,
    batch: &Batch<'_>,
    lane_groups: &[LaneGroup],
    whole: bool,
) -> Vec<Seen> {
    let trials =
        lane_groups.iter().enumerate().flat_map(|(lane_group, it)| (0..it.count).map(move |lane| (lane_group, lane)));
    let see = |((lane_group, lane), result): ((usize, usize), Source)| {
        let golden = Vec::from_iter(lane_of(batch.golden(plan.value_of(result), lane_group, lane).0, lane));
        let faulty = Vec::from_iter(lane_of(batch.computed(result, lane_group), lane));
        (Comparison::of(&golden, &faulty), whole.then_some([golden, faulty]))
    };
    trials.flat_map(|trial| plan.results[1..].iter().map(move |&result| (trial, result))).map(see).collect()
}
