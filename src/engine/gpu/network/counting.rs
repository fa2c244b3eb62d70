//! The jobs that count outcomes, and the check that the device's counters add up.

use std::collections::HashMap;
use std::ops::Range;

use super::answers::Answers;
use super::lower::COUNTER_ROW;
use super::patches::Patcher;
use super::runner::Job;
use super::workspace::Load;
use crate::engine::CopyTally;
use crate::engine::gpu::miscount;
use crate::error::Result;
use crate::fault::ber::Redraw;
use crate::fault::{Corruption, Place};
use crate::outcome::Tally;
use crate::plan::{Damage, Hit};

/// Where a job's copies come from.
pub enum Copies<'a> {
    Hits(&'a [Hit]),
    Masks(Masks<'a>),
}

/// Copies with any number of masks each.
pub struct Masks<'a> {
    pub corruptions: &'a [Corruption],
    pub patcher: Patcher<'a>,
    /// The words of patches after which a batch takes no more copies.
    pub room: usize,
    /// The flips of each copy in the chunk that starts at each input. A batch that is loaded again overwrites its own.
    pub flips: HashMap<(usize, usize), u64>,
}

impl Masks<'_> {
    pub fn load(&mut self, copies: Range<usize>, inputs: &Range<usize>) -> Load {
        let mut load = Load::default();
        for copy in copies {
            let flips = self.patcher.add(&self.corruptions[copy], load.copies, inputs, &mut load.patches);
            self.flips.insert((copy, inputs.start), flips);
            load.copies += 1;
            if load.patches.values().map(|patches| 4 * patches.len()).sum::<usize>() >= self.room {
                break;
            }
        }
        load
    }

    pub fn redraws_stored(&self) -> bool {
        let mut places = self.corruptions.iter().flat_map(Corruption::places);
        places.any(|place| matches!(place, (Place::Stored(_), Redraw::Read)))
    }
}

pub struct Counting<'a> {
    pub copies: Copies<'a>,
    answers: &'a Answers,
    pub by_copy: Vec<Tally>,
    pub correct: Vec<u64>,
    pub by_input: Vec<Tally>,
    /// The trials that stopped early.
    pub stopped: u64,
}

impl<'a> Counting<'a> {
    pub fn new(copies: Copies<'a>, answers: &'a Answers) -> Self {
        let count = match &copies {
            Copies::Hits(hits) => hits.len(),
            Copies::Masks(masks) => masks.corruptions.len(),
        };
        let by_input = vec![Tally::default(); answers.predictions.len()];
        Self { copies, answers, by_copy: vec![Tally::default(); count], correct: vec![0; count], by_input, stopped: 0 }
    }

    pub fn copy_tallies(self) -> Vec<CopyTally> {
        let tally = |(&tally, &correct)| CopyTally { tally, correct, ..CopyTally::default() };
        let mut tallies: Vec<CopyTally> = self.by_copy.iter().zip(&self.correct).map(tally).collect();
        if let Copies::Masks(masks) = self.copies {
            masks.flips.into_iter().for_each(|((copy, _), flips)| tallies[copy].flips += flips);
        }
        tallies
    }
}

impl Job for Counting<'_> {
    fn copies(&self) -> usize {
        self.by_copy.len()
    }

    fn one_input_at_a_time(&self) -> bool {
        matches!(&self.copies, Copies::Masks(masks) if masks.redraws_stored())
    }

    fn expected(&self, inputs: &Range<usize>) -> Vec<u32> {
        self.answers.expected(inputs)
    }

    fn load(&mut self, copies: Range<usize>, inputs: &Range<usize>) -> Load {
        match &mut self.copies {
            Copies::Masks(masks) => masks.load(copies, inputs),
            Copies::Hits(hits) => {
                let (hits, payloads) = hits[copies.clone()].iter().map(words_and_payload).unzip();
                Load { copies: copies.len(), hits, payloads, ..Load::default() }
            }
        }
    }

    fn take(&mut self, copies: Range<usize>, inputs: &Range<usize>, results: Vec<Vec<u32>>) -> Result<()> {
        let mut totals = [Tally::default(); 2];
        for (copy, packed) in copies.clone().zip(results[0].as_chunks::<4>().0) {
            let row: [u32; COUNTER_ROW] = std::array::from_fn(|index| packed[index % 4] >> (index / 4 * 16) & 0xffff);
            let tally = checked(&row, inputs.len())?;
            self.by_copy[copy] += tally;
            self.correct[copy] += u64::from(row[5]);
            self.stopped += u64::from(row[6]);
            totals[0] += tally;
        }
        for (input, row) in inputs.clone().zip(results[1].as_chunks().0) {
            let tally = checked(row, copies.len())?;
            self.by_input[input] += tally;
            totals[1] += tally;
        }
        if totals[0] == totals[1] { Ok(()) } else { Err(miscount()) }
    }
}

/// A hit as `inject.wgsl` and `store.wgsl` explain it, and its entry if it has one.
fn words_and_payload(&Hit { channel, damage }: &Hit) -> ([u32; 4], [f32; 4]) {
    match damage {
        Damage::Weight { input, tap, by } => ([channel, input, tap, by.to_bits()], [0.0; 4]),
        Damage::Bias { by } => ([channel, u32::MAX, 0, by.to_bits()], [0.0; 4]),
        Damage::Entry(entry) => ([channel, 0, 0, 0], entry),
        Damage::Word { element, mask } => ([channel, element, !mask.and | mask.or, mask.or ^ mask.xor], [0.0; 4]),
    }
}

/// A row of `count.wgsl`, if it accounts for `trials`.
fn checked(row: &[u32; COUNTER_ROW], trials: usize) -> Result<Tally> {
    let [masked, safe, r#unsafe, top1_changed, non_finite, ..] = row.map(u64::from);
    let tally = Tally { masked, safe, r#unsafe, top1_changed, non_finite };
    if tally.trials() == trials as u64 { Ok(tally) } else { Err(miscount()) }
}
