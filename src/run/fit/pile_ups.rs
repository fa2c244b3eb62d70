//! Pile-ups: two upsets in one code word before a scrub. Draws them, runs the flips that the decoders leave, and
//! estimates how often they fail.

use serde::{Deserialize, Serialize};

use super::chances::{self, Upsets};
use crate::engine::{Engine, Request, Watch, mixed};
use crate::error::Result;
use crate::fault::permutation::Dice;
use crate::fault::{Corruption, Fault, FaultKind, Mask, Masks, Place};
use crate::lifecycle::Store;
use crate::outcome::Tally;
use crate::protect::{Memory, Outcome, Runs};
use crate::run::decoding::{Decoding, TensorPileUps};
use crate::run::other_inputs::TrialRate;
use crate::run::record::{Chance, Failure, Harm, SURE};
use crate::stats::{self, InputRates, Stratum, WorstCase};
use crate::subject::FaultPlan;

/// The topic of the journal's note that holds the draws' results.
const TOPIC: &str = "pile-ups";
/// The most pile-ups that a campaign draws, and the fewest that a tensor gets.
const MOST_DRAWS: u64 = 20_000;
const FEWEST_DRAWS: u64 = 8;
/// Where a pile-up costs far more to run than a single fault, this many times fewer are drawn.
const THINNING: u64 = 8;

/// The results of one tensor's drawn pile-ups. They hold for any rate of upsets and any scrub period.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Drawn {
    draws: u64,
    /// Whether the draws are all possible pile-ups. Otherwise they were drawn with replacement.
    is_exhaustive: bool,
    harms: Vec<Harm>,
    /// Each input's trials of each [`Failure`].
    by_input: Vec<[u64; 2]>,
    not_masked: u64,
}

/// The results of the draws in each coded tensor, if they were run.
pub fn found(store: &Store) -> Result<Option<Vec<Drawn>>> {
    Ok(store.notes(TOPIC)?.pop())
}

/// A tensor's weighted number of pairs of upsets, and the number of those that leave a flip with no alarm.
pub fn pairs(tensor: &TensorPileUps) -> [f64; 2] {
    Failure::BOTH.map(|it| tensor.iter().map(|(runs, own)| runs.repeats as f64 * own.pairs()[it as usize]).sum())
}

/// How many pile-ups are drawn in all, and at least in each tensor, if the codes have corrected `spared` faults.
pub fn draws(spared: f64, is_costly: bool) -> [u64; 2] {
    [(spared.round() as u64).min(MOST_DRAWS), FEWEST_DRAWS]
        .map(|draws| if is_costly { draws / THINNING } else { draws })
}

/// How to draw a campaign's pile-ups.
pub struct Draws<'a> {
    pub plan: &'a FaultPlan,
    pub decoding: &'a Decoding,
    pub memory: &'a Memory,
    pub seed: u64,
    pub is_screened: bool,
}

impl Draws<'_> {
    /// Runs about as many pile-ups as there were single faults that the codes corrected, and stores the results as a
    /// note.
    pub fn run(&self, engine: &mut dyn Engine, store: &mut Store, watch: &dyn Watch) -> Result<()> {
        let (all, tensors) = (self.decoding.pile_ups(), &self.plan.design.tensors);
        let data = store.slices().into_iter().enumerate().filter(|(group, _)| !tensors[*group].is_check());
        let spared = data.map(|(group, run)| run.end as f64 * (1.0 - self.decoding.shares_left[group][0])).sum::<f64>();
        // Pairs are drawn more sparsely where they cost far more than a single fault: the screen and the engine's
        // shortcuts do not apply to flips in two words.
        let mut outcomes = all.iter().flatten().flat_map(|(_, own)| &own.outcomes);
        let is_costly = self.is_screened || outcomes.any(|(outcome, _)| outcome.left.len() > 1);
        let [budget, fewest] = draws(spared, is_costly);
        let all_pairs: f64 = all.iter().map(|tensor| pairs(tensor)[0]).sum();
        let mut results = Vec::new();
        for (coded, tensor) in self.decoding.coded.iter().zip(all) {
            let count = ((budget as f64 * pairs(tensor)[0] / all_pairs).round() as u64).max(fewest);
            let (mut outcomes, is_exhaustive) =
                draw(tensor, count, &Dice::new(self.seed, &format!("{TOPIC} {}", coded.name)));
            let place = self.plan.groups[coded.group].site.place;
            outcomes.iter_mut().for_each(|outcome| self.memory.check_inline_parity(place, &mut outcome.left));
            results.push(Drawn { is_exhaustive, ..run_outcomes(engine, place, &outcomes, watch)? });
        }
        store.add_note(TOPIC, &results)
    }
}

/// Draws `count` outcomes of decoding, each as likely as it is in the memory. Also returns whether they are all
/// possible outcomes.
fn draw(tensor: &TensorPileUps, count: u64, dice: &Dice) -> (Vec<Outcome>, bool) {
    let kinds: Vec<(Runs, &Outcome, f64)> =
        tensor.iter().flat_map(|(runs, own)| own.outcomes.iter().map(|(it, rate)| (*runs, it, *rate))).collect();
    let placed = |(runs, outcome, _): (Runs, &Outcome, f64), repeat: u64| {
        let left = outcome.left.iter().map(|&(index, xor)| (runs.first + repeat * runs.length + index, xor));
        Outcome { left: left.collect(), alarm: outcome.alarm }
    };
    let are_alike = kinds.windows(2).all(|pair| pair[0].2 == pair[1].2);
    if are_alike && kinds.iter().map(|(runs, ..)| runs.repeats).sum::<u64>() <= count {
        let every = kinds.iter().flat_map(|&kind| (0..kind.0.repeats).map(move |repeat| placed(kind, repeat)));
        return (every.collect(), true);
    }
    let add = |sum: &mut f64, (runs, _, rate): &(Runs, &Outcome, f64)| {
        *sum += runs.repeats as f64 * rate;
        Some(*sum)
    };
    let ends: Vec<f64> = kinds.iter().scan(0.0, add).collect();
    let pick = |draw: u64| {
        let point = dice.roll(2 * draw, 1 << 53) as f64 / (1_u64 << 53) as f64 * ends[ends.len() - 1];
        let kind = kinds[ends.partition_point(|&end| end <= point).min(kinds.len() - 1)];
        placed(kind, dice.roll(2 * draw + 1, kind.0.repeats))
    };
    ((0..count).map(pick).collect(), false)
}

fn run_outcomes(engine: &mut dyn Engine, place: Place, outcomes: &[Outcome], watch: &dyn Watch) -> Result<Drawn> {
    let corruption = |outcome: &Outcome| match outcome.left[..] {
        [] => Corruption::None,
        [(index, xor)] => Corruption::Fault(place, Fault::flipping(index as u32, xor as u32)),
        ref flips => {
            let masks = flips.iter().map(|&(index, xor)| (index as u32, Mask::flips(xor as u32)));
            Corruption::Several(Masks::from([(place, masks.collect())]), None)
        }
    };
    let (mut by_fault, mut by_input) = (Vec::new(), vec![[0; 2]; engine.golden().len()]);
    for alarm in [false, true] {
        let strikes: Vec<Corruption> = outcomes.iter().filter(|it| it.alarm == alarm).map(corruption).collect();
        let tallies = mixed::run(engine, place, Request::copies(&strikes).decoded(), watch)?;
        let flagged = |tally: Tally| if alarm { tally.with_alarm(true) } else { tally };
        by_fault.extend(tallies.tallies().copied().map(flagged));
        for (counts, tally) in by_input.iter_mut().zip(tallies.by_input.into_iter().map(flagged)) {
            *counts = [counts[0] + tally.r#unsafe, counts[1] + tally.unsafe_undetected];
        }
    }
    // A `Harm` records a bit position, which means nothing for a pair of upsets, so use bit 0.
    let anywhere = Fault { index: 0, bit: 0, kind: FaultKind::Flip };
    let harms = Harm::of_all(by_fault.iter().filter(|it| it.r#unsafe > 0).map(|&it| (anywhere, it)), true);
    let not_masked = by_fault.iter().map(|tally| tally.trials() - tally.masked).sum();
    Ok(Drawn { draws: outcomes.len() as u64, is_exhaustive: false, harms, by_input, not_masked })
}

/// What the draws in some tensors show of a `failure`. Each tensor comes with its [`pairs`].
pub fn upsets(tensors: &[([f64; 2], &Drawn)], failure: Failure, inferences: Option<f64>, confidence: f64) -> Upsets {
    let all_pairs: f64 = tensors.iter().map(|(pairs, _)| pairs[0]).sum();
    let tensors: Vec<_> = tensors.iter().filter(|(_, drawn)| drawn.draws > 0).collect();
    let inputs = tensors.first().map_or(0, |(_, drawn)| drawn.by_input.len());
    let mean = |sum: &dyn Fn(&Drawn) -> f64| {
        let stratum = |(pairs, drawn): &&([f64; 2], &Drawn)| {
            // Draws with replacement are treated as draws from an infinite population.
            let population = if drawn.is_exhaustive { drawn.draws } else { 1 << 40 };
            Stratum { weight: pairs[0] / population as f64, ..Stratum::new(population, drawn.draws, sum(drawn)) }
        };
        stats::rate(&tensors.iter().map(stratum).collect::<Vec<_>>(), Some(confidence))
    };
    let chance = |chance: Chance| {
        let of_harm =
            |harm: &Harm| chances::of_harm(harm, inputs as u64, inferences)[chance as usize][failure as usize];
        mean(&|drawn| drawn.harms.iter().map(of_harm).sum::<u128>() as f64 / SURE)
    };
    let weighted = |count: &dyn Fn(&Drawn) -> u64| {
        tensors
            .iter()
            .map(|(pairs, drawn)| pairs[0] / all_pairs * count(drawn) as f64 / drawn.draws as f64)
            .sum::<f64>()
    };
    let at_most = tensors.iter().map(|(pairs, _)| pairs[failure as usize]).sum::<f64>() / all_pairs;
    let worst_case = WorstCase {
        not_masked: weighted(&|drawn| drawn.not_masked) / inputs as f64,
        per_halving: None,
        resolution: 1.0 / tensors.iter().map(|(_, drawn)| drawn.draws).sum::<u64>() as f64,
        at_most,
    };
    let rates = (0..inputs).map(|input| weighted(&|drawn| drawn.by_input[input][failure as usize])).collect();
    let failing_trials = |drawn: &Drawn| drawn.by_input.iter().map(|counts| counts[failure as usize]).sum::<u64>();
    let sampled = mean(&|drawn| failing_trials(drawn) as f64 / inputs as f64);
    let trials = TrialRate { sampled, inputs: InputRates::new(rates, worst_case), confidence };
    Upsets { chances: Chance::ALL.map(chance), trials, missed_at_most: 0.0, at_most }
}
