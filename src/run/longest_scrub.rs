//! `longest_scrub`: the longest time between scrubs at which `--max-fit` passes.

use super::fit::pile_ups::Drawn;
use super::fit::{FailureRates, chances};
use super::other_inputs::{Findings, Scope};
use super::record::{Harm, Totals};
use super::rounds::Rounds;
use crate::lifecycle::Block;
use crate::settings::{GateSettings, Mission, SECONDS_PER_HOUR};
use crate::subject::SampleDesign;

/// The times that are tried have four significant digits, so a decade has this many.
const PER_DECADE: i32 = 9000;
/// The shortest time that is tried is a microsecond, which is 1000 x 10^-9 seconds.
const LEAST_EXPONENT: i32 = -9;

/// The time in seconds at position `step` among the times that can be tried.
fn time(step: i32) -> f64 {
    let (digits, exponent) = (f64::from(1000 + step % PER_DECADE), LEAST_EXPONENT + step / PER_DECADE);
    if exponent < 0 { digits / 10_f64.powi(-exponent) } else { digits * 10_f64.powi(exponent) }
}

/// The longest time up to `lifetime` that `passes`, if any does. A longer time must not pass where a shorter one fails.
fn longest(lifetime: f64, passes: impl Fn(f64) -> bool) -> Option<f64> {
    if passes(lifetime) {
        return Some(lifetime);
    }
    let (mut passing, mut failing) = (0, PER_DECADE * (lifetime.log10().ceil() as i32 - LEAST_EXPONENT - 2));
    passes(time(passing)).then(|| {
        while failing - passing > 1 {
            let step = passing.midpoint(failing);
            *(if passes(time(step)) { &mut passing } else { &mut failing }) = step;
        }
        time(passing)
    })
}

/// The parts of a finished campaign from which its residual failure rate follows for any scrub period.
pub struct Campaign<'a> {
    pub gates: &'a GateSettings,
    pub design: &'a SampleDesign,
    pub findings: Findings<'a>,
    pub rounds: Option<&'a Rounds>,
    /// The Unsafe faults of each block. They are needed only where the period decides the number of inferences.
    pub harms: &'a [(Block, Vec<Harm>)],
    pub pile_ups: Option<&'a [Drawn]>,
}

impl<'a> Campaign<'a> {
    /// The longest time between scrubs, in seconds, at which the residual rate's upper end is at most `limit`.
    pub fn longest_scrub(&self, limit: f64) -> Option<f64> {
        let given = self.gates.mission();
        longest(given.lifetime_hours * SECONDS_PER_HOUR, |seconds| {
            let mission = given.scrubbed_every(seconds / SECONDS_PER_HOUR);
            if mission.inferences == given.inferences {
                return self.upper_end(self.findings, mission) <= limit;
            }
            let (totals, rounds) = self.sums_for(mission.inferences);
            let estimator = self.findings.estimator.of_other_sums(&totals, rounds.as_ref());
            self.upper_end(Findings { estimator: &estimator, ..self.findings }, mission) <= limit
        })
    }

    fn upper_end<'b>(&self, findings: Findings<'b>, mission: Mission) -> f64
    where
        'a: 'b,
    {
        let rates = FailureRates::new(self.gates.ser, mission, self.design, findings, self.pile_ups);
        rates.and_then(|rates| rates.residual(Scope::of(self.gates.these_inputs)).high).unwrap_or(f64::INFINITY)
    }

    /// The sums of each bit and of each round, if an upset stays for this many `inferences`.
    fn sums_for(&self, inferences: Option<f64>) -> (Totals, Option<Rounds>) {
        let (mut by_bit, mut rounds) = (self.findings.totals.by_bit.clone(), self.rounds.cloned());
        let of_rounds = rounds.iter_mut().flat_map(Rounds::sums_mut);
        by_bit.as_flattened_mut().iter_mut().chain(of_rounds).for_each(|sums| sums.chances = Default::default());
        for (block, harms) in self.harms {
            let inputs = self.findings.totals.by_input.len() as u64;
            let own = chances::by_bit(harms, inputs, chances::stay(&self.design.tensors[block.group], inferences));
            by_bit[block.group].iter_mut().zip(own).for_each(|(sums, own)| sums.add(own));
            if let Some(rounds) = &mut rounds {
                rounds.add(block, &own).expect("the block has been added to these rounds before");
            }
        }
        (Totals { by_bit, ..Totals::new(0, 0) }, rounds)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_time_is_rounded_down_to_four_digits() {
        let up_to = |most: f64| longest(3e8, |seconds| seconds <= most);
        assert_eq!(
            [0.1, 3600.0, 123_456.0, 1e9, 1e-7].map(up_to),
            [Some(0.1), Some(3600.0), Some(123_400.0), Some(3e8), None]
        );
    }
}
