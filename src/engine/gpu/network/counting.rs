//! The job that runs faulty copies through a plan and records their outcomes, and checks that no trial was dropped.

use std::ops::Range;

use super::answers::Expected;
use super::batch::{ALARM, Batch, JUDGED, LIVE, Lane, lane_of};
use super::filtering;
use super::job::Job;
use super::lower::{COUNTER_ROW, Program, Slot, array_key};
use super::patches::Patcher;
use super::workspace::Load;
use crate::engine::executor::{Copies, FilterVerdict, Flips, Recorder, Trial};
use crate::engine::gpu::{Profile, miscount};
use crate::error::Result;
use crate::outcome::{Judge, Tally};
use crate::plan::{Action, Damage, Filter, Hit, Plan};

/// A row of `count.wgsl`.
type Row = [u32; COUNTER_ROW];

pub struct Counting<'a, 'recorder> {
    plan: &'a Plan,
    copies: Copies<'a>,
    recorder: &'a mut Recorder<'recorder>,
    expected: Expected<'a>,
    /// For each stage of the plan, what turns a copy's masks into changes of the device's arrays.
    patchers: Vec<Patcher<'a>>,
    /// The number of words of patches after which a batch takes no more copies.
    room: usize,
    checks_ranges: bool,
    /// Whether the survivors in a quad must have their faults in one channel, whose weights an update reads.
    shares_channels: bool,
    /// Whether the device decides the trials at the first filter.
    compacts: bool,
    reads_payloads: bool,
}

impl<'a, 'recorder> Counting<'a, 'recorder> {
    pub fn new(
        (plan, programs): (&'a Plan, &[Program]),
        profile: &'a Profile,
        copies: Copies<'a>,
        recorder: &'a mut Recorder<'recorder>,
        rounds: usize,
    ) -> Self {
        let answers = recorder.answers;
        let patchers = programs.iter().map(|program| Patcher::new(&answers.graph, profile, program)).collect();
        let (room, checks_ranges) = (profile.limits.scratch, answers.graph.network.checks_ranges());
        let shares_channels = plan.steps.iter().any(|step| matches!(step.action, Action::Update { .. }));
        let (expected, compacts) = (Expected::new(answers, rounds), programs.iter().any(|program| program.compacts));
        let reads_payloads = programs.iter().flat_map(|it| &it.calls).any(|call| call.reads.contains(&Slot::Payloads));
        Self {
            plan,
            copies,
            recorder,
            expected,
            patchers,
            room,
            checks_ranges,
            shares_channels,
            compacts,
            reads_payloads,
        }
    }

    fn load_grid(&self, copies: &mut Range<usize>, inputs: &Range<usize>) -> Load {
        let mut load = Load::default();
        match self.copies {
            Copies::Hits(hits) => {
                let encoded = || hits[copies.clone()].iter().map(words_and_payload);
                load.hits = encoded().map(|(words, _)| words).collect();
                if self.reads_payloads {
                    load.payloads = encoded().map(|(_, payload)| payload).collect();
                }
                if let Some(screen) = self.recorder.screen().filter(|_| self.compacts) {
                    load.audit_keys = copies.clone().map(|copy| screen.audit_key(copy as u32)).collect();
                }
            }
            Copies::Masks(flips) => {
                for (position, copy) in copies.clone().enumerate() {
                    self.patchers[0].add(&flips[copy], position, inputs, &mut load.patches);
                    if load.patches.values().map(|patches| 4 * patches.len()).sum::<usize>() >= self.room {
                        copies.end = copy + 1;
                        break;
                    }
                }
                if self.recorder.answers.graph.network.array.is_some() {
                    load.hits = flips[copies.clone()].iter().map(array_hit).collect();
                }
            }
        }
        load
    }

    fn load_packed(&self, stage: usize, lanes: &[Lane], inputs: &Range<usize>) -> Load {
        let mut load = Load::default();
        for (position, group) in lanes.chunk_by(|a, b| a.group == b.group).enumerate() {
            let key = match self.copies {
                Copies::Hits(_) => group[0].group,
                Copies::Masks(flips) => {
                    self.patchers[stage].add(&flips[group[0].group as usize], position, inputs, &mut load.patches);
                    position as u32
                }
            };
            load.hits.extend(std::iter::repeat_n([key, 0, 0, 0], group.len() / 4));
        }
        let words = |lane: &Lane| {
            let [row, column] = self.copies.pixel(self.plan, lane.trial.copy);
            let channel = if let Copies::Hits(hits) = self.copies { hits[lane.trial.copy as usize].channel } else { 0 };
            let columns = self.plan.struck_plane.map_or(1, |[_, columns]| columns);
            [lane.from, lane.trial.input - inputs.start as u32, (row * columns + column) as u32, channel]
        };
        load.lanes = lanes.iter().map(words).collect();
        if stage == self.plan.filters.len() {
            load.expected = Some(self.expected.of(lanes.iter().map(|lane| lane.trial.input as usize)));
        }
        load
    }

    fn filter(&mut self, filter: &Filter, batch: &Batch, sums: &[Vec<u32>]) -> Result<Vec<Lane>> {
        if sums.iter().flatten().any(|bits| bits >> 31 == 0) {
            return Err(miscount());
        }
        let (mut survivors, lanes) = (Vec::new(), 4 * batch.shape().all_quads());
        for (lane, trial) in batch.trials() {
            let reading: f32 = sums.iter().flat_map(|sums| lane_of(sums, sums.len() / lanes, lane)).map(f32::abs).sum();
            let verdict = self.recorder.verdict(filter, trial, reading);
            self.recorder.filtered(trial, reading, verdict);
            if verdict.goes_on() {
                survivors.push(self.survivor(lane, trial));
            }
        }
        Ok(survivors)
    }

    /// Records the trials that the device has settled at a filter, and gives those that it has listed as survivors.
    fn compacted(
        &mut self,
        copies: &Range<usize>,
        inputs: &Range<usize>,
        results: &mut [Vec<u32>],
    ) -> Result<Vec<Lane>> {
        let of_copy = |recorder: &mut Recorder<'_>, copy, tally, _: &Row| {
            recorder.filtered_copy(copy, filtering::settled(tally));
        };
        let total = self.read_rows(copies, inputs, results, of_copy, |recorder, input, tally, _| {
            recorder.counted_input(input, filtering::settled(tally), filtering::settled(tally).trials());
        })?;
        let listed = filtering::survivors(&mut results[2][..total.r#unsafe as usize], copies, inputs)?;
        for &(_, trial, _) in listed.iter().filter(|(.., is_audited)| *is_audited) {
            self.recorder.filtered(trial, 0.0, FilterVerdict::Audited);
        }
        Ok(listed.into_iter().map(|(lane, trial, _)| self.survivor(lane, trial)).collect())
    }

    fn survivor(&self, lane: usize, trial: Trial) -> Lane {
        let group = match self.copies {
            Copies::Hits(hits) if self.shares_channels => hits[trial.copy as usize].channel,
            Copies::Hits(_) => 0,
            Copies::Masks(_) => trial.copy,
        };
        Lane { trial, from: lane as u32, group, counts: true }
    }

    fn hear_alarms(&mut self, batch: &Batch, verdicts: &[u32]) {
        let raised = batch.trials().filter(|&(lane, _)| flags_of(verdicts, lane) & ALARM != 0);
        raised.for_each(|(_, trial)| self.recorder.alarm(trial));
    }

    /// Records each trial's outcome, one by one. The `results` are the verdicts, a detector's `objects` of
    /// `judge_boxes.wgsl`, and the outputs if the recorder has a sink.
    fn judge(&mut self, batch: &Batch, mut results: Vec<Vec<u32>>) -> Result<()> {
        let outputs = results.pop_if(|_| self.recorder.sink.is_some()).unwrap_or_default();
        let (verdicts, objects, elements) =
            (&results[0], results.get(1), outputs.len() / (4 * batch.shape().all_quads()));
        if self.checks_ranges {
            self.hear_alarms(batch, verdicts);
        }
        for (lane, trial) in batch.trials() {
            match flags_of(verdicts, lane) {
                flags if self.plan.stops_early && flags & (LIVE | JUDGED) == JUDGED => {
                    self.recorder.filtered(trial, 0.0, FilterVerdict::Masked)
                }
                flags => {
                    let ((tally, correct), objects) = (verdict_of(flags)?, objects.map_or(0, |all| all[lane]));
                    let [missed_objects, ghost_objects] = [objects & 1, objects >> 1].map(u64::from);
                    let own = if elements > 0 { Vec::from_iter(lane_of(&outputs, elements, lane)) } else { Vec::new() };
                    self.recorder.judged(trial, (Tally { missed_objects, ghost_objects, ..tally }, correct), &own)
                }
            }
        }
        Ok(())
    }

    /// Records the outcomes in the counter rows of a grid.
    fn count(&mut self, copies: &Range<usize>, inputs: &Range<usize>, results: &[Vec<u32>]) -> Result<()> {
        let of_copy = |recorder: &mut Recorder<'_>, copy, tally, row: &Row| {
            recorder.counted_copy(copy, tally, [row[5].into(), row[7].into()], row[6].into());
        };
        self.read_rows(copies, inputs, results, of_copy, |recorder, input, tally, row| {
            recorder.counted_input(input, tally, row[6].into());
        })
        .map(drop)
    }

    /// Hands on the counter row of each copy and each input of a grid. The rows must add up both ways, and their total
    /// is returned.
    fn read_rows(
        &mut self,
        copies: &Range<usize>,
        inputs: &Range<usize>,
        results: &[Vec<u32>],
        of_copy: impl Fn(&mut Recorder<'_>, usize, Tally, &Row),
        of_input: impl Fn(&mut Recorder<'_>, usize, Tally, &Row),
    ) -> Result<Tally> {
        let mut totals = [Tally::default(); 2];
        for (copy, packed) in copies.clone().zip(results[0].as_chunks::<4>().0) {
            let row: Row = std::array::from_fn(|index| packed[index % 4] >> (index / 4 * 16) & 0xffff);
            let tally = checked(&row, inputs.len())?;
            of_copy(self.recorder, copy, tally, &row);
            totals[0] += tally;
        }
        for (input, row) in inputs.clone().zip(results[1].as_chunks().0) {
            let tally = checked(row, copies.len())?;
            of_input(self.recorder, input, tally, row);
            totals[1] += tally;
        }
        if totals[0] == totals[1] { Ok(totals[0]) } else { Err(miscount()) }
    }
}

impl Job for Counting<'_, '_> {
    fn copies(&self) -> usize {
        self.copies.len()
    }

    fn inputs(&self) -> (Range<usize>, usize) {
        (self.recorder.span(), self.recorder.inputs.end)
    }

    fn one_input_at_a_time(&self) -> bool {
        self.copies.one_input_at_a_time()
    }

    fn expected(&self, inputs: &Range<usize>) -> Vec<u32> {
        if self.compacts {
            return filtering::screens(self.recorder, inputs);
        }
        let lanes = if self.plan.filters.is_empty() { inputs.len().next_multiple_of(4) } else { 0 };
        // The last input is repeated to fill the last quad.
        self.expected.of((inputs.start..inputs.start + lanes).map(|input| input.min(inputs.end - 1)))
    }

    fn load(&mut self, stage: usize, batch: &mut Batch, inputs: &Range<usize>) -> Load {
        match batch {
            Batch::Grid { copies, .. } => self.load_grid(copies, inputs),
            Batch::Packed(lanes) => self.load_packed(stage, lanes, inputs),
        }
    }

    fn take(&mut self, stage: usize, batch: &Batch, mut results: Vec<Vec<u32>>) -> Result<Vec<Lane>> {
        match (self.plan.filters.get(stage), batch) {
            (Some(_), Batch::Grid { copies, inputs }) if self.compacts => {
                return self.compacted(copies, inputs, &mut results);
            }
            (Some(filter), _) => {
                if let Some(verdicts) = results.pop_if(|_| self.checks_ranges) {
                    self.hear_alarms(batch, &verdicts);
                }
                return self.filter(filter, batch, &results);
            }
            _ if self.recorder.wants_outputs() => {
                let elements = results[0].len() / (4 * batch.shape().all_quads());
                for (lane, trial) in batch.trials() {
                    self.recorder.finished(trial, &Vec::from_iter(lane_of(&results[0], elements, lane)));
                }
            }
            (_, Batch::Grid { copies, inputs })
                if !self.checks_ranges
                    && self.recorder.sink.is_none()
                    && self.recorder.answers.rule.task.judge() != Judge::Boxes =>
            {
                self.count(copies, inputs, &results)?
            }
            _ => self.judge(batch, results)?,
        }
        Ok(Vec::new())
    }
}

/// Encodes a fault as the four words that `inject.wgsl` and `store.wgsl` describe, and its payload: the entry, if any,
/// that it puts in place of a stored one.
fn words_and_payload(&Hit { channel, damage }: &Hit) -> ([u32; 4], [f32; 4]) {
    match damage {
        Damage::Weight { input, tap, by } => ([channel, input, tap, by.to_bits()], [0.0; 4]),
        Damage::Bias { by } => ([channel, u32::MAX, 0, by.to_bits()], [0.0; 4]),
        Damage::Entry(entry) => ([channel, 0, 0, 0], entry),
        Damage::Word { element, mask } => ([channel, element, !mask.and | mask.or, mask.or ^ mask.xor], [0.0; 4]),
    }
}

/// The hit of `array.wgsl` for a copy with masks. Its key is 0 if the copy has no fault in the systolic array.
fn array_hit(flips: &Flips<'_>) -> [u32; 4] {
    let hit = |(place, element, mask)| Hit { channel: array_key(place), damage: Damage::Word { element, mask } };
    flips.in_array().map_or([0; 4], |fault| words_and_payload(&hit(fault)).0)
}

fn flags_of(verdicts: &[u32], lane: usize) -> u8 {
    verdicts[lane / 4].to_le_bytes()[lane % 4]
}

/// The outcome in one trial's flags, which `batch.wgsl` lists, and whether the trial matched its label.
fn verdict_of(flags: u8) -> Result<(Tally, bool)> {
    let [live, judged, differs, failed, top1_changed, non_finite, correct] =
        std::array::from_fn(|bit| u64::from(flags >> bit & 1));
    let (masked, safe, r#unsafe) = (1 - differs, differs & !failed, differs & failed);
    let tally = Tally { masked, safe, r#unsafe, top1_changed, non_finite, ..Tally::default() };
    if live & judged == 1 { Ok((tally, correct == 1)) } else { Err(miscount()) }
}

/// The tally in a row of `count.wgsl`, or an error unless it accounts for exactly `trials` trials.
fn checked(row: &Row, trials: usize) -> Result<Tally> {
    let [masked, safe, r#unsafe, top1_changed, non_finite, ..] = row.map(u64::from);
    let tally = Tally { masked, safe, r#unsafe, top1_changed, non_finite, ..Tally::default() };
    if tally.trials() == trials as u64 { Ok(tally) } else { Err(miscount()) }
}
