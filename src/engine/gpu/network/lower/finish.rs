//! How a program ends: outcomes are decided and counted, or tensors are summed up for the observers.

use super::call::Extent;
use super::lowering::Lowering;
use super::operand::{Held, Reach};
use super::params::{BoxesParams, JudgePixelsParams, JudgeScoresParams, JudgeValuesParams, MomentsParams};
use super::{Call, Size, Slot};
use crate::engine::gpu::Kernel;
use crate::engine::gpu::network::arrays::Array;
use crate::outcome::{Detection, Rule, Task};
use crate::plan::Source;

/// The counters in a row of `count.wgsl`.
pub const COUNTER_ROW: usize = 8;
/// The words of a `Detection` in `boxes.wgsl`.
pub const DETECTION_WORDS: usize = 6;
/// The words of a `Record` in `moments.wgsl`.
pub const MOMENTS_WORDS: usize = 22;
/// The copies whose verdicts one invocation adds up before it touches a shared counter. A byte must hold their count.
const COUNT_RUN: usize = 255;
/// The same where a workgroup joins its counts first, and short runs give a card more to do at once.
const GROUP_COUNT_RUN: usize = 16;
/// The elements in one record of `moments.wgsl`: few enough for sums in f32 to be good to six digits.
const MOMENTS_SPAN: usize = 256;

/// What becomes of a plan's results. Unless they are golden values, the first is the network's output.
#[derive(Clone, Copy)]
pub enum Finish {
    /// They stay in their [`Slot::Golden`], and nothing is fetched.
    Golden,
    /// The output is fetched.
    Fetch,
    /// The counter rows of each copy are fetched, then those of each input; of a packed batch, or where ranges are
    /// checked, the verdicts. Only detectors have `rounds`.
    Count { rule: Rule, rounds: usize },
    /// `rounds` detections are fetched for each trial.
    Detect { rounds: usize },
    /// As `Count`. Then come each other result's records, followed if `whole` by its faulty and its golden self.
    Observe { rule: Rule, rounds: usize, whole: bool },
}

impl Lowering<'_> {
    /// What to fetch after the calls.
    pub fn finish(&mut self, finish: Finish) -> Vec<(Slot, Size)> {
        let Some((&output, observed)) = self.plan.results.split_first() else { return Vec::new() };
        let outputs = self.held(output);
        match finish {
            Finish::Golden => Vec::new(),
            Finish::Fetch => vec![(outputs.slot, Size::per_quad(4 * outputs.elements))],
            Finish::Count { rule, rounds } => {
                match rule.task {
                    Task::Classification => self.judge_scores(outputs, rule),
                    Task::Values => self.judge_values(outputs, false),
                    Task::Segmentation => self.judge_pixels(outputs, rule),
                    Task::Detection => self.judge_boxes(outputs, rule, rounds),
                }
                if self.stage == 0 && !self.network.checks_ranges() {
                    self.count()
                } else {
                    vec![(self.verdicts, Size::per_quad(1))]
                }
            }
            Finish::Detect { rounds } => vec![self.detect(outputs, rounds)],
            Finish::Observe { rule, rounds, whole } => {
                let counters = self.finish(Finish::Count { rule, rounds });
                counters.into_iter().chain(observed.iter().flat_map(|&result| self.observe(result, whole))).collect()
            }
        }
    }

    fn judge_scores(&mut self, scores: Held, rule: Rule) {
        let golden = self.golden(self.graph.output);
        let (elements, loops) = (scores.elements, self.profile.limits.loops);
        let carried = self.scratch(Size::per_quad(if elements > loops { 16 } else { 0 }));
        for first in (0..elements).step_by(loops) {
            let end = elements.min(first + loops);
            let kernel = self.kernel("judge scores", "network/judge_scores.wgsl", false);
            let kernel = kernel.with("RESUME", (first > 0).into()).with("LAST", (end == elements).into());
            let call = Call::new(kernel, Extent::PerQuad(1))
                .params(JudgeScoresParams {
                    scores: scores.source(),
                    elements: elements as u32,
                    first: first as u32,
                    end: end as u32,
                    safe_within: rule.safe_within,
                })
                .buffers([scores.slot, golden.slot, Slot::Expected], [carried, self.verdicts])
                .costing(0, end - first);
            self.push(call);
        }
    }

    fn judge_values(&mut self, outputs: Held, finite_only: bool) {
        let golden = if finite_only { Held::UNUSED } else { self.golden(self.graph.output) };
        let kernel = self.kernel("judge values", "network/judge_values.wgsl", false);
        let call = self.over(kernel.with("FINITE_ONLY", finite_only.into()), outputs.elements);
        let call = call.params(JudgeValuesParams { outputs: outputs.source(), elements: outputs.elements as u32 });
        self.push(call.buffers([outputs.slot, golden.slot, Slot::Expected], [self.verdicts]));
    }

    fn judge_pixels(&mut self, scores: Held, rule: Rule) {
        let layout = self.network.pixels.expect("the task was checked");
        let changed = self.scratch(Size::per_quad(4));
        self.fill(changed, 0);
        let [pixel_stride, class_stride] = layout.strides().map(|stride| stride as u32);
        let [pixels, classes, tolerated] =
            [layout.count(), layout.classes, layout.tolerated(rule.safe_within)].map(|count| count as u32);
        let kernel = self.kernel_spanning("judge pixels", "network/judge_pixels.wgsl", false, 1);
        let call = Call::new(kernel, Extent::PerQuad(layout.count()))
            .params(JudgePixelsParams {
                scores: scores.source(),
                pixels,
                classes,
                pixel_stride,
                class_stride,
                tolerated,
            })
            .buffers([scores.slot, self.golden(self.graph.output).slot], [changed, self.verdicts])
            .costing(0, scores.elements);
        self.push(call);
    }

    fn judge_boxes(&mut self, outputs: Held, rule: Rule, rounds: usize) {
        self.judge_values(outputs, true);
        let (found, _) = self.detect(outputs, rounds);
        let kernel = self.box_kernel("judge boxes", "network/judge_boxes.wgsl");
        let (safe_within, all_boxes) = (rule.safe_within, rule.all_boxes.into());
        let call = box_step(kernel, rounds, BoxesParams { safe_within, all_boxes, ..self.box_params(outputs, rounds) });
        let reads = [Slot::Unused, Slot::Unused, found, Slot::Expected];
        self.push(call.buffers(reads, [self.verdicts]));
    }

    fn detect(&mut self, outputs: Held, rounds: usize) -> (Slot, Size) {
        let [boxes, classes] = self.boxes_and_classes();
        let (anchors, listed) = (Slot::Array(Array::Anchors), Size::per_quad(4 * rounds * DETECTION_WORDS));
        let candidates = self.scratch(Size::per_quad(4 * boxes * (classes + 2)));
        let (picks, found) = (self.scratch(Size::per_quad(4 * rounds * 2)), self.scratch(listed));
        self.fill(picks, 0);
        let params = self.box_params(outputs, rounds);
        for round in 0..rounds {
            let params = BoxesParams { round: round as u32, ..params };
            let kernel = self.box_kernel("suppress", "network/boxes_suppress.wgsl").with("FIRST", (round == 0).into());
            let call = box_step(kernel, boxes, params);
            self.push(call.buffers([outputs.slot, anchors], [candidates, picks]));
            let call = box_step(self.box_kernel("pick", "network/boxes_pick.wgsl"), boxes, params);
            self.push(call.buffers([Slot::Unused, Slot::Unused, candidates], [picks]));
        }
        let call = box_step(self.box_kernel("list boxes", "network/boxes_list.wgsl"), rounds, params);
        self.push(call.buffers([outputs.slot, anchors, picks], [found]));
        (found, listed)
    }

    fn boxes_and_classes(&self) -> [usize; 2] {
        let heads = || self.network.heads.iter();
        [heads().map(|head| head.anchors.len()).sum(), heads().map(|head| head.classes).max().unwrap_or(1)]
    }

    fn box_kernel(&self, name: &'static str, file: &'static str) -> Kernel {
        self.kernel(name, file, false).with("UNARY", 0).with("BINARY", 0)
    }

    /// The parameters that every detection kernel reads.
    fn box_params(&self, outputs: Held, rounds: usize) -> BoxesParams {
        let ([boxes, classes], rounds) = (self.boxes_and_classes().map(|count| count as u32), rounds as u32);
        let (outputs, threshold, overlap) = (outputs.source(), Detection::THRESHOLD, Detection::OVERLAP);
        BoxesParams { outputs, boxes, classes, rounds, threshold, overlap, ..BoxesParams::default() }
    }

    fn count(&mut self) -> Vec<(Slot, Size)> {
        let by_copy = Size { per_copy: COUNTER_ROW / 2, ..Size::default() };
        let by_input = Size { per_input_quad: 4 * COUNTER_ROW, ..Size::default() };
        let results = vec![(self.scratch(by_copy), by_copy), (self.scratch(by_input), by_input)];
        self.fill(results[1].0, 0);
        let (run, invocations) = match self.profile.reduce_in_groups {
            true => (GROUP_COUNT_RUN, self.profile.workgroup as usize),
            false => (COUNT_RUN, 1),
        };
        for (by_input, extent) in
            [(0, Extent::PerCopy(1)), (1, Extent::Runs { length: run * invocations, invocations })]
        {
            let kernel = self.kernel("count", "network/count.wgsl", false);
            let kernel = kernel.with("BY_INPUT", by_input as u32).with("RUN", run as u32);
            self.push(Call::new(kernel, extent).buffers([self.verdicts], [results[by_input].0]));
        }
        results
    }

    fn observe(&mut self, result: Source, whole: bool) -> Vec<(Slot, Size)> {
        let (mut faulty, golden) = (self.held(result), self.golden(self.plan.value_of(result)));
        let shares = golden.elements.div_ceil(MOMENTS_SPAN);
        let size = Size::per_quad(shares * MOMENTS_WORDS);
        let records = self.scratch(size);
        let kernel = self.kernel_spanning("moments", "network/moments.wgsl", false, MOMENTS_SPAN);
        let call = Call::new(kernel, Extent::PerQuad(shares));
        let call = call.params(MomentsParams { faulty: faulty.source(), elements: golden.elements as u32 });
        self.push(call.buffers([faulty.slot, golden.slot], [records]).costing(0, 4 * golden.elements));
        if !whole {
            return vec![(records, size)];
        }
        if faulty.reach == Reach::Golden {
            faulty = self.temporary(golden.elements, false);
            self.place(golden, faulty, [golden.elements, 0, 0]);
        }
        let for_inputs = Size { per_input_quad: 4 * golden.elements, ..Size::default() };
        vec![(records, size), (faulty.slot, Size::per_quad(4 * golden.elements)), (golden.slot, for_inputs)]
    }
}

/// A call with `per_trial` invocations for each trial.
fn box_step(kernel: Kernel, per_trial: usize, params: BoxesParams) -> Call {
    Call::new(kernel, Extent::PerQuad(4 * per_trial)).params(params).costing(0, 4 * per_trial)
}
