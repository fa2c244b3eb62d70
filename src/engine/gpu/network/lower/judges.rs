//! The calls that decide each trial's outcome, for each judge.

use super::call::Extent;
use super::lowering::Lowering;
use super::operand::Held;
use super::params::{BoxesParams, JudgePixelsParams, JudgeRowsParams, JudgeScoresParams, JudgeValuesParams};
use super::{Call, Size, Slot};
use crate::engine::gpu::Kernel;
use crate::engine::gpu::network::arrays::Array;
use crate::model::readout::Suppression;
use crate::outcome::{Judge, Rule};

/// The number of words of a `Detection` in `boxes.wgsl`.
pub const DETECTION_WORDS: usize = 6;
/// The number of words of a `Progress` in `judge_rows.wgsl`.
const ROW_PROGRESS_WORDS: usize = 28;

impl Lowering<'_> {
    /// Sets the flags of each trial's verdict. For a detector it gives the `objects` of `judge_boxes.wgsl` too.
    pub fn judge(&mut self, outputs: Held, rule: Rule, rounds: usize) -> Option<(Slot, Size)> {
        match rule.task.judge() {
            Judge::Scores => self.judge_scores(outputs, rule),
            Judge::Rows => self.judge_rows(outputs, rule),
            Judge::Values => self.judge_values(outputs, rule, false),
            Judge::Direction => self.judge_direction(outputs, rule),
            Judge::Pixels => self.judge_pixels(outputs, rule),
            Judge::Boxes => return Some(self.judge_boxes(outputs, rule, rounds)),
        }
        None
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

    fn judge_rows(&mut self, scores: Held, rule: Rule) {
        let (layout, golden) =
            (self.network.readout.rows.expect("the task was checked"), self.golden(self.graph.output));
        let loops = self.profile.limits.loops;
        // A binding must hold one element even if the kernel does not use it.
        let carried_rows = if layout.classes > loops { layout.count } else { 1 };
        let carried = self.scratch(Size::per_quad(carried_rows * ROW_PROGRESS_WORDS));
        let [row_stride, class_stride] = layout.strides().map(|stride| stride as u32);
        for first in (0..layout.classes).step_by(loops) {
            let end = layout.classes.min(first + loops);
            let kernel = (self.kernel_spanning("judge rows", "network/judge_rows.wgsl", false, 1))
                .with("RESUME", (first > 0).into())
                .with("LAST", (end == layout.classes).into())
                .with("MASKED", layout.mask_at.is_some().into());
            let call = Call::new(kernel, Extent::PerQuad(layout.count))
                .params(JudgeRowsParams {
                    scores: scores.source(),
                    rows: layout.count as u32,
                    classes: layout.classes as u32,
                    row_stride,
                    class_stride,
                    first: first as u32,
                    end: end as u32,
                    safe_within: rule.safe_within,
                })
                .buffers([scores.slot, golden.slot, Slot::Expected], [carried, self.verdicts])
                .costing(0, 2 * layout.count * (end - first));
            self.push(call);
        }
    }

    fn judge_values(&mut self, outputs: Held, rule: Rule, finite_only: bool) {
        let golden = if finite_only { Held::UNUSED } else { self.golden(self.graph.output) };
        let has_allowances = !self.network.readout.allowances.is_empty();
        let allowances = if has_allowances { Slot::Array(Array::Allowances) } else { Slot::Unused };
        let kernel = (self.kernel("judge values", "network/judge_values.wgsl", false))
            .with("FINITE_ONLY", finite_only.into())
            .with("ALLOWANCES", has_allowances.into());
        let call = self.over(kernel, outputs.elements).params(value_params(outputs, rule));
        self.push(call.buffers([outputs.slot, golden.slot, Slot::Expected, allowances], [self.verdicts]));
    }

    fn judge_direction(&mut self, outputs: Held, rule: Rule) {
        let kernel = self.kernel("judge direction", "network/judge_direction.wgsl", false);
        let call = Call::new(kernel, Extent::PerQuad(1))
            .params(value_params(outputs, rule))
            .buffers([outputs.slot, self.golden(self.graph.output).slot], [self.verdicts])
            .costing(0, 2 * outputs.elements);
        self.push(call);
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

    fn judge_boxes(&mut self, outputs: Held, rule: Rule, rounds: usize) -> (Slot, Size) {
        self.judge_values(outputs, rule, true);
        let (matches, objects) = (self.empty_matches(), self.scratch(Size::per_quad(4)));
        let (found, _) = self.detect(outputs, rounds, Some(matches));
        let kernel = self.box_kernel("judge boxes", "network/judge_boxes.wgsl");
        let (safe_within, all_boxes) = (rule.safe_within, rule.all_boxes.into());
        let call = box_step(kernel, rounds, BoxesParams { safe_within, all_boxes, ..self.box_params(outputs, rounds) });
        let reads = [Slot::Unused, Slot::Unused, found, Slot::Expected, matches];
        self.push(call.buffers(reads, [self.verdicts, objects]));
        (objects, Size::per_quad(4))
    }

    /// The `matches` of `boxes.wgsl` before the first round.
    fn empty_matches(&mut self) -> Slot {
        let matches = self.scratch(Size::per_quad(4 * (self.boxes_and_classes()[1] + 2)));
        self.fill(matches, 0);
        matches
    }

    /// Lists `rounds` detections for each trial. A faulty run has `matches`, which records how they match the golden
    /// detections.
    pub fn detect(&mut self, outputs: Held, rounds: usize, matches: Option<Slot>) -> (Slot, Size) {
        let (is_faulty, matches) = (matches.is_some(), matches.unwrap_or_else(|| self.empty_matches()));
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
            self.push(call.buffers([outputs.slot, anchors, matches], [candidates, picks]));
            let call = box_step(self.box_kernel("pick", "network/boxes_pick.wgsl"), boxes, params);
            self.push(call.buffers([Slot::Unused, Slot::Unused, candidates], [picks]));
            if is_faulty {
                let call = box_step(self.box_kernel("match", "network/boxes_match.wgsl"), 1, params);
                self.push(call.buffers([Slot::Unused, Slot::Unused, picks, Slot::Expected], [matches]));
            }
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
        let Suppression { threshold, overlap, best_class_only, across_classes } = self.network.readout.suppression;
        BoxesParams {
            outputs: outputs.source(),
            boxes,
            classes,
            rounds,
            threshold,
            overlap,
            best_class_only: best_class_only.into(),
            across_classes: across_classes.into(),
            ..BoxesParams::default()
        }
    }
}

/// A call with `per_trial` invocations for each trial.
fn box_step(kernel: Kernel, per_trial: usize, params: BoxesParams) -> Call {
    Call::new(kernel, Extent::PerQuad(4 * per_trial)).params(params).costing(0, 4 * per_trial)
}

fn value_params(outputs: Held, rule: Rule) -> JudgeValuesParams {
    JudgeValuesParams { outputs: outputs.source(), elements: outputs.elements as u32, safe_within: rule.safe_within }
}
