//! What an engine found in the trials of one request.

use std::ops::AddAssign;

use crate::outcome::{Comparison, Tally};
use crate::protect::Words;

/// The trials of a request, counted by fault and by input. A copy counts as one fault.
///
/// The tallies stay in the engine's own order, and faults that change nothing may share one. With cheap faults, putting
/// them in order would be a large part of the host's work.
#[derive(Clone, Debug, Default)]
pub struct Counts {
    /// For each fault, its position in `tallies`.
    entries: Vec<u32>,
    tallies: Vec<Tally>,
    /// For each of `tallies`, the further figures of a faulty copy, such as its flips. It is empty for single faults.
    details: Vec<CopyDetails>,
    /// A tally for each input that was run. Empty unless the request asked for them.
    pub by_input: Vec<Tally>,
    /// A comparison with golden for each observed value, over all copies and inputs.
    pub comparisons: Vec<Comparison>,
}

/// The fields of a [`CopyTally`] other than its outcomes.
#[derive(Clone, Copy, Debug, Default)]
struct CopyDetails {
    correct: u64,
    correct_not_finite: u64,
    flips: u64,
    lost_walks: LostWalks,
    words: Words,
}

impl Counts {
    /// Counts whose tallies are in the order of the faults.
    pub fn new(by_fault: Vec<Tally>, by_input: Vec<Tally>) -> Self {
        Self::indexed((0..by_fault.len() as u32).collect(), by_fault, by_input)
    }

    /// Counts in which `entries` gives each fault's position in `tallies`.
    pub(super) fn indexed(entries: Vec<u32>, tallies: Vec<Tally>, by_input: Vec<Tally>) -> Self {
        Self { entries, tallies, by_input, ..Self::default() }
    }

    pub fn of_copies(copies: Vec<CopyTally>, by_input: Vec<Tally>) -> Self {
        let split = |CopyTally { tally, correct, correct_not_finite, flips, lost_walks, words }| {
            (tally, CopyDetails { correct, correct_not_finite, flips, lost_walks, words })
        };
        let (by_fault, details) = copies.into_iter().map(split).unzip();
        Self { details, ..Self::new(by_fault, by_input) }
    }

    /// Counts of this many `faults` on this many `inputs`, with every trial Masked.
    pub(super) fn all_masked(faults: usize, inputs: usize) -> Self {
        let by_input = vec![Tally::all_masked(faults as u64); inputs];
        Self::indexed(vec![0; faults], vec![Tally::all_masked(inputs as u64)], by_input)
    }

    /// Empty counts for this many `faults`, each of which [`Self::absorb`] must then fill in.
    pub(super) fn unfilled(faults: usize) -> Self {
        Self { entries: vec![0; faults], ..Self::default() }
    }

    /// Copies in the counts of a part of the faults, which lie at `positions`. Either every part has the further
    /// figures of copies, or none has.
    pub(super) fn absorb(&mut self, positions: &[usize], mut part: Self) {
        let first = self.tallies.len() as u32;
        positions.iter().zip(&part.entries).for_each(|(&position, entry)| self.entries[position] = first + entry);
        if first == 0 {
            *self = Self { entries: std::mem::take(&mut self.entries), ..part };
            return;
        }
        self.tallies.append(&mut part.tallies);
        self.details.append(&mut part.details);
        self.by_input.iter_mut().zip(part.by_input).for_each(|(total, tally)| *total += tally);
        self.comparisons.iter_mut().zip(&part.comparisons).for_each(|(total, own)| total.merge(own));
    }

    pub(super) fn without_details(self) -> Self {
        Self { details: Vec::new(), ..self }
    }

    pub(super) fn with_comparisons(self, comparisons: Vec<Comparison>) -> Self {
        Self { comparisons, ..self }
    }

    /// Changes every tally, by fault and by input.
    pub(super) fn change_tallies(&mut self, change: impl FnMut(&mut Tally)) {
        self.tallies.iter_mut().chain(&mut self.by_input).for_each(change);
    }

    /// Changes the tally of each fault, which it is given with the fault's position.
    pub(super) fn change_each_fault(&mut self, mut change: impl FnMut(usize, &mut Tally)) {
        // Faults may share a tally, so each first gets one of its own.
        self.details = self.entries.iter().filter_map(|&entry| self.details.get(entry as usize).copied()).collect();
        (self.tallies, self.entries) = (self.by_fault(), (0..self.entries.len() as u32).collect());
        self.tallies.iter_mut().enumerate().for_each(|(fault, tally)| change(fault, tally));
    }

    pub fn of_fault(&self, fault: usize) -> &Tally {
        &self.tallies[self.entries[fault] as usize]
    }

    /// Each fault's tally, in the order of the request.
    pub fn tallies(&self) -> impl ExactSizeIterator<Item = &Tally> {
        (0..self.entries.len()).map(|fault| self.of_fault(fault))
    }

    /// A copy of [`Self::tallies`].
    pub fn by_fault(&self) -> Vec<Tally> {
        self.tallies().copied().collect()
    }

    /// The results of each faulty copy. For a single fault, only the outcomes are filled in.
    pub fn by_copy(&self) -> Vec<CopyTally> {
        let copy = |&entry: &u32| {
            let CopyDetails { correct, correct_not_finite, flips, lost_walks, words } =
                self.details.get(entry as usize).copied().unwrap_or_default();
            CopyTally { tally: self.tallies[entry as usize], correct, correct_not_finite, flips, lost_walks, words }
        };
        self.entries.iter().map(copy).collect()
    }
}

/// Counts are equal if they tell the same of each fault, in whatever order they hold it.
impl PartialEq for Counts {
    fn eq(&self, other: &Self) -> bool {
        (self.by_copy(), &self.by_input, &self.comparisons) == (other.by_copy(), &other.by_input, &other.comparisons)
    }
}

/// The results of one faulty copy over all inputs, as a journal keeps it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CopyTally {
    pub tally: Tally,
    /// How many inputs had their label as the top class. Zero without labels.
    pub correct: u64,
    /// The correct inputs that had an output which is not finite, and so were right by accident.
    pub correct_not_finite: u64,
    /// How many bits were flipped: once for flips that all inputs share, else summed over the reads.
    pub flips: u64,
    pub lost_walks: LostWalks,
    pub words: Words,
}

impl CopyTally {
    /// The tally of one trial, given its outcome and whether its top class is the input's label.
    pub fn of_trial(tally: Tally, correct: bool) -> Self {
        Self {
            tally,
            correct: correct.into(),
            correct_not_finite: u64::from(correct) * tally.non_finite,
            ..Self::default()
        }
    }
}

impl AddAssign for CopyTally {
    fn add_assign(&mut self, other: Self) {
        self.tally += other.tally;
        self.correct += other.correct;
        self.correct_not_finite += other.correct_not_finite;
        self.flips += other.flips;
        self.lost_walks += other.lost_walks;
        self.words += other.words;
    }
}

/// A forest's walks that reached no leaf. A network has none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct LostWalks {
    /// Walks that followed a child index to no node.
    pub out_of_range: u64,
    /// Walks that were abandoned at the limit of steps.
    pub endless: u64,
}

impl AddAssign for LostWalks {
    fn add_assign(&mut self, other: Self) {
        self.out_of_range += other.out_of_range;
        self.endless += other.endless;
    }
}
