//! Counts of trials.

use std::iter::Sum;
use std::ops::AddAssign;

/// Counts of trials by outcome. Each trial is exactly one of Masked, Safe, Unsafe and screened. The other counters
/// overlap those four.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Tally {
    pub masked: u64,
    pub safe: u64,
    pub r#unsafe: u64,
    pub top1_changed: u64,
    pub non_finite: u64,
    /// Trials that `--screen` took to be Masked or Safe, without knowing which. Without `--screen`, `screened`,
    /// `audited`, `missed` and `run_in_full` are zero.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub screened: u64,
    /// Trials that the screen would have skipped, but that were run in full to check it.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub audited: u64,
    /// Audited trials that turned out to be Unsafe, which the screen would have missed.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub missed: u64,
    /// Trials that ran to the end under the screen, including audited ones.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub run_in_full: u64,
    /// Trials that raised an alarm, and Unsafe trials that raised none. Both counts are zero without `--protect`.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub detected: u64,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub unsafe_undetected: u64,
    /// A detector's trials with fewer detections of some class than golden has.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub missed_objects: u64,
    /// A detector's trials with more detections of some class than golden has.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub ghost_objects: u64,
    /// A language model's Masked trials whose fault lies beyond the end of the input's text. No rate counts them.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub not_reached: u64,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl Tally {
    const NONE: Self = Self {
        masked: 0,
        safe: 0,
        r#unsafe: 0,
        top1_changed: 0,
        non_finite: 0,
        screened: 0,
        audited: 0,
        missed: 0,
        run_in_full: 0,
        detected: 0,
        unsafe_undetected: 0,
        missed_objects: 0,
        ghost_objects: 0,
        not_reached: 0,
    };

    /// The tally of `trials` trials that are all Masked.
    pub const fn all_masked(trials: u64) -> Self {
        Self { masked: trials, ..Self::NONE }
    }

    /// This tally, with every trial counted as having raised an alarm if `alarm`, and with none otherwise.
    pub fn with_alarm(self, alarm: bool) -> Self {
        let (detected, unsafe_undetected) = if alarm { (self.trials(), 0) } else { (0, self.r#unsafe) };
        Self { detected, unsafe_undetected, ..self }
    }

    /// This tally, with its counts of missed and ghost objects zeroed unless `are_counted`. Blocks from before 0.2.0
    /// lack those counts, so a sum that includes such a block must not show them.
    pub fn with_objects_if(self, are_counted: bool) -> Self {
        if are_counted { self } else { Self { missed_objects: 0, ghost_objects: 0, ..self } }
    }

    #[inline]
    pub fn trials(&self) -> u64 {
        self.masked + self.safe + self.r#unsafe + self.screened
    }
}

impl AddAssign for Tally {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        self.masked += other.masked;
        self.safe += other.safe;
        self.r#unsafe += other.r#unsafe;
        self.top1_changed += other.top1_changed;
        self.non_finite += other.non_finite;
        self.screened += other.screened;
        self.audited += other.audited;
        self.missed += other.missed;
        self.run_in_full += other.run_in_full;
        self.detected += other.detected;
        self.unsafe_undetected += other.unsafe_undetected;
        self.missed_objects += other.missed_objects;
        self.ghost_objects += other.ghost_objects;
        self.not_reached += other.not_reached;
    }
}

impl Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(tallies: I) -> Self {
        tallies.fold(Self::default(), |mut total, tally| {
            total += tally;
            total
        })
    }
}
