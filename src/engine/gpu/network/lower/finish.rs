//! How a program ends: outcomes are decided and counted, or tensors are summed up for the observers.

use super::call::Extent;
use super::lowering::Lowering;
use super::operand::{Coverage, Held};
use super::params::MomentsParams;
use super::{Call, Size, Slot};
use crate::outcome::Rule;
use crate::plan::Source;

/// The number of counters in a row of `count.wgsl`.
pub const COUNTER_ROW: usize = 8;
/// The number of words of a `Record` in `moments.wgsl`.
pub const MOMENTS_WORDS: usize = 22;
/// The number of copies whose verdicts one invocation adds up before it touches a shared counter. A byte must hold
/// their count.
const COUNT_RUN: usize = 255;
/// The value of [`COUNT_RUN`] where a workgroup joins its counts first. Short runs give a card more to do at once.
const GROUP_COUNT_RUN: usize = 16;
/// The number of elements in one record of `moments.wgsl`: few enough for sums in f32 to be good to six digits.
const MOMENTS_SPAN: usize = 256;

/// What becomes of a plan's results. Unless they are golden values, the first is the network's output.
#[derive(Clone, Copy)]
pub enum Finish {
    /// The results stay in their [`Slot::Golden`], and nothing is fetched.
    Golden,
    /// The output is fetched.
    Fetch,
    /// Outcomes are counted. The host fetches the counters of each copy and then of each input, or each trial's verdict
    /// if the batch is packed or ranges are checked. For a detector, `rounds` is the number of detections to list, and
    /// the verdicts and the counts of objects are always fetched.
    Count { rule: Rule, rounds: usize },
    /// Fetches each trial's verdict, a detector's counts of objects, and then the output.
    Show { rule: Rule, rounds: usize },
    /// `rounds` detections are fetched for each trial.
    Detect { rounds: usize },
    /// Fetches what `Count` does, and then the records of each other result. With `whole`, the result's faulty and
    /// golden tensors follow its records.
    Observe { rule: Rule, rounds: usize, whole: bool },
}

impl Lowering<'_> {
    /// Adds the calls that end a program, and returns the buffers to fetch after them.
    pub fn finish(&mut self, finish: Finish) -> Vec<(Slot, Size)> {
        let Some((&output, observed)) = self.plan.results.split_first() else { return Vec::new() };
        let outputs = self.held(output);
        match finish {
            Finish::Golden => Vec::new(),
            Finish::Fetch => vec![(outputs.slot, Size::per_quad(4 * outputs.elements))],
            Finish::Count { rule, rounds } => {
                let objects = self.judge(outputs, rule, rounds);
                if self.stage == 0 && !self.network.checks_ranges() && objects.is_none() {
                    self.count()
                } else {
                    [(self.verdicts, Size::per_quad(1))].into_iter().chain(objects).collect()
                }
            }
            Finish::Show { rule, rounds } => {
                let objects = self.judge(outputs, rule, rounds);
                let whole = (self.for_every_trial(outputs).slot, Size::per_quad(4 * outputs.elements));
                [(self.verdicts, Size::per_quad(1))].into_iter().chain(objects).chain([whole]).collect()
            }
            Finish::Detect { rounds } => vec![self.detect(outputs, rounds, None)],
            Finish::Observe { rule, rounds, whole } => {
                let counters = self.finish(Finish::Count { rule, rounds });
                counters.into_iter().chain(observed.iter().flat_map(|&result| self.observe(result, whole))).collect()
            }
        }
    }

    /// Adds the calls that count the verdicts of a batch in which every copy meets every input. Returns the counters
    /// by copy and by input.
    pub fn count(&mut self) -> Vec<(Slot, Size)> {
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

    /// `held` in a buffer with a tensor for every trial. A tensor that no fault reaches has only one for each input.
    fn for_every_trial(&mut self, held: Held) -> Held {
        if held.coverage != Coverage::Golden {
            return held;
        }
        let copied = self.temporary(held.elements, false);
        self.place(held, copied, [held.elements, 0, 0]);
        copied
    }

    fn observe(&mut self, result: Source, whole: bool) -> Vec<(Slot, Size)> {
        let (faulty, golden) = (self.held(result), self.golden(self.plan.value_of(result)));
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
        let faulty = self.for_every_trial(faulty);
        let for_inputs = Size { per_input_quad: 4 * golden.elements, ..Size::default() };
        vec![(records, size), (faulty.slot, Size::per_quad(4 * golden.elements)), (golden.slot, for_inputs)]
    }
}
