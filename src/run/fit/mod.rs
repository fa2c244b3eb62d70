//! Computes failure rates in FIT from a sample of upsets.

pub mod chances;
pub mod pile_ups;

use self::chances::Upsets;
use self::pile_ups::Drawn;
use super::estimates::Figure;
use super::other_inputs::{Findings, Scope};
use super::record::{Chance, Failure};
use crate::error::{Error, Result};
use crate::fault::FaultModel;
use crate::results::fit::{Fit, FmedaRow, MissionFigures};
use crate::settings::{FIT_PER_HOURLY_UPSET, GateSettings, Mission, SECONDS_PER_HOUR, ScrubPeriod};
use crate::stats::Rate;
use crate::subject::SampleDesign;

/// A FIT is one failure in this many hours.
const FIT_HOURS: f64 = 1e9;
/// `--ser` is a rate for this many bits.
pub const SER_BITS: f64 = 1e6;

/// Refuses faults whose counts say nothing of a memory's failure rate.
pub fn check(gates: &GateSettings, design: &SampleDesign) -> Result<()> {
    let needing = [
        ("--max-fit", gates.max_fit.is_some()),
        ("--scrub-every", gates.scrub_every.is_some()),
        ("--inferences-per-second", gates.inferences_per_second.is_some()),
        ("--lifetime", gates.lifetime.is_some()),
    ];
    let cause = match gates.ser {
        None if let Some((flag, _)) = needing.iter().find(|(_, is_given)| *is_given) => {
            return Err(Error::Usage(format!("{flag} needs --ser, the memory's rate of upsets")));
        }
        None => return Ok(()),
        _ if design.is_list() => "needs a sample of all upsets, which a --fault-list is not",
        _ if design.fault_models != [FaultModel::Flip] => "is a rate of upsets, which flip bits; add --fault flip",
        _ if !design.reach.is_empty() => {
            "is the rate of a memory, and how long a language model's activations and cache stay in one depends on how \
             it is served; use --target stored"
        }
        _ if design.hits_values => {
            "is the rate of a memory, and these faults hit computed values that may never be in one; for those that an \
             accelerator writes to memory, use --target buffer"
        }
        _ if design.inputs_per_fault.is_some() => "needs each fault on all chosen inputs; leave out --inputs-per-fault",
        _ => return Ok(()),
    };
    Err(Error::Usage(format!("--ser {cause}")))
}

/// What a campaign shows of the single upsets in `cells`.
pub fn single_upsets(findings: Findings<'_>, failure: Failure, cells: &[usize]) -> Upsets {
    let estimator = findings.estimator;
    Upsets {
        chances: Chance::ALL.map(|chance| estimator.rate_of(Figure::Chance(chance, failure), cells)),
        trials: findings.trial_rate(failure, cells),
        missed_at_most: estimator.missed_at_most(failure, cells),
        at_most: findings.share_left(failure, cells),
    }
}

/// The FIT of the pile-ups of one pair of bits, in a memory with `all_pairs` such pairs and the `raw` FIT.
pub fn fit_per_pair(ser: f64, mission: Mission, raw: f64, all_pairs: f64) -> f64 {
    // Both upsets of a pair come within a scrub period T with probability (rate x T)^2. Each pile-up needs an upset of
    // its own, so the raw rate is a cap.
    (ser / FIT_PER_HOURLY_UPSET * mission.scrub_hours * ser / SER_BITS).min(raw / all_pairs)
}

/// A kind of upset, single or piled up, and its rate in FIT.
struct Source {
    fit: f64,
    /// The sampled results for each [`Failure`]. Pile-ups that were not run have `Err`, with only the shares that can
    /// fail.
    upsets: Result<[Upsets; 2], [f64; 2]>,
}

impl Source {
    const NONE: Self = Self { fit: 0.0, upsets: Err([0.0; 2]) };

    /// The FIT of the upsets that can still be such a `failure` after decoding.
    fn at_most(&self, failure: Failure) -> f64 {
        let at = failure as usize;
        self.fit * self.upsets.as_ref().map_or_else(|shares| shares[at], |upsets| upsets[at].at_most)
    }

    /// The FIT times the `share` of the upsets that fail. If they were not run, all that can fail count in the upper
    /// end.
    fn times(&self, failure: Failure, share: impl Fn(&Upsets) -> Rate) -> Rate {
        match &self.upsets {
            Ok(upsets) => share(&upsets[failure as usize]).times(self.fit),
            Err(_) => Rate::new(0.0, Some([0.0, self.at_most(failure)])),
        }
    }
}

/// A part of the memory: all of it, or one tensor.
struct Part {
    single: Source,
    piled: Source,
    /// The upsets in buffers, each of which strikes one inference.
    buffers: Vec<Source>,
}

impl Part {
    /// The FIT of such a `failure` from upsets in buffers.
    fn in_buffers(&self, failure: Failure, scope: Scope) -> Rate {
        let each = self.buffers.iter().map(|source| source.times(failure, |upsets| upsets.failing(Some(1.0), scope)));
        each.fold(Rate::new(0.0, Some([0.0; 2])), Rate::plus)
    }
}

/// The failure rates of one campaign.
pub struct FailureRates<'a> {
    findings: Findings<'a>,
    design: &'a SampleDesign,
    ser: f64,
    mission: Mission,
    /// For each coded tensor, its weighted number of pairs of upsets, and the results of its drawn pile-ups.
    pile_ups: Vec<([f64; 2], Option<&'a Drawn>)>,
    whole: Option<Part>,
}

impl<'a> FailureRates<'a> {
    /// Returns `None` without `--ser`. `drawn` has the results of the pile-ups (two upsets in one code word), if they
    /// were run.
    pub fn new(
        ser: Option<f64>,
        mission: Mission,
        design: &'a SampleDesign,
        findings: Findings<'a>,
        drawn: Option<&'a [Drawn]>,
    ) -> Option<Self> {
        let ser = ser?;
        let of_tensor = |(at, tensor)| (pile_ups::pairs(tensor), drawn.and_then(|drawn| drawn.get(at)));
        let pile_ups = findings.decoding.pile_ups().iter().enumerate().map(of_tensor).collect();
        let mut rates = Self { findings, design, ser, mission, pile_ups, whole: None };
        rates.whole = Some(rates.part(&findings.estimator.all(), &rates.pile_ups));
        Some(rates)
    }

    fn whole(&self) -> &Part {
        self.whole.as_ref().expect("it is set on creation")
    }

    fn raw(&self, bits: u64) -> f64 {
        self.ser * bits as f64 / SER_BITS
    }

    /// The expected upsets in one bit from one scrub to the next.
    fn upsets_per_period(&self) -> f64 {
        self.ser / FIT_PER_HOURLY_UPSET * self.mission.scrub_hours
    }

    fn part(&self, cells: &[usize], pile_ups: &[([f64; 2], Option<&Drawn>)]) -> Part {
        let estimator = self.findings.estimator;
        let raw = self.raw(self.design.exposed_bits().values().sum());
        let source = |findings: Findings<'_>, cells: &[usize]| Source {
            fit: raw * findings.estimator.mass(cells) / self.design.mass(|_| true),
            upsets: Ok(Failure::BOTH.map(|failure| single_upsets(findings, failure, cells))),
        };
        let (passing, stored): (Vec<usize>, Vec<_>) = cells.iter().partition(|&&it| estimator.live_share(it).is_some());
        let single = if stored.is_empty() { Source::NONE } else { source(self.findings, &stored) };
        let buffers = (!passing.is_empty()).then(|| estimator.by_exposure()).map_or(Vec::new(), |estimator| {
            let source = |cells: &[usize]| source(Findings { estimator, ..self.findings }, cells);
            match estimator.takes_any_weights() {
                true => vec![source(&passing)],
                false => estimator.tensors(&passing).map(|(_, cells)| source(cells)).collect(),
            }
        });
        let [pairs, silent] = [0, 1].map(|at| pile_ups.iter().map(|(pairs, _)| pairs[at]).sum::<f64>());
        let drawn: Option<Vec<_>> = pile_ups.iter().map(|&(pairs, drawn)| Some((pairs, drawn?))).collect();
        let of_draws = |drawn: Vec<_>| {
            let (inferences, confidence) = (self.mission.inferences, estimator.stated_confidence);
            Failure::BOTH.map(|failure| pile_ups::upsets(&drawn, failure, inferences, confidence))
        };
        let shares = [1.0, if pairs > 0.0 { silent / pairs } else { 0.0 }];
        let all_pairs: f64 = self.pile_ups.iter().map(|(pairs, _)| pairs[0]).sum();
        let fit = if pairs > 0.0 { pairs * fit_per_pair(self.ser, self.mission, raw, all_pairs) } else { 0.0 };
        let piled = Source { fit, upsets: drawn.filter(|_| pairs > 0.0).map(of_draws).ok_or(shares) };
        Part { single, piled, buffers }
    }

    fn failing(&self, source: &Source, failure: Failure, scope: Scope) -> Rate {
        source.times(failure, |upsets| upsets.failing(self.mission.inferences, scope))
    }

    fn of_part(&self, part: &Part, failure: Failure, scope: Scope) -> Rate {
        let stored = self.failing(&part.single, failure, scope).plus(self.failing(&part.piled, failure, scope));
        stored.plus(part.in_buffers(failure, scope))
    }

    /// The FIT of Unsafe inferences with no alarm.
    pub fn residual(&self, scope: Scope) -> Rate {
        self.of_part(self.whole(), Failure::Undetected, scope)
    }

    fn rows(&self, scope: Scope) -> Vec<FmedaRow> {
        let (estimator, exposed) = (self.findings.estimator, self.design.exposed_bits());
        let is_complete = self.residual(scope).high.is_some();
        let row = |(name, cells): (&str, &[usize])| {
            let coded = self.findings.decoding.coded.iter().position(|coded| coded.name == name);
            let part = self.part(cells, coded.map_or(&[], |at| &self.pile_ups[at..=at]));
            let [r#unsafe, residual] = Failure::BOTH.map(|failure| self.of_part(&part, failure, scope));
            // In a tensor from which no fault was drawn, every upset that the decoders leave may fail.
            let sources = [&part.single, &part.piled].into_iter().chain(&part.buffers);
            let at_most = sources.map(|source| source.at_most(Failure::Undetected)).sum();
            let residual = Rate { high: residual.high.or(is_complete.then_some(at_most)), ..residual };
            let (bits, live_share) = (exposed[name], estimator.live_share(cells[0]).unwrap_or(1.0));
            let row =
                FmedaRow::new(name, self.design.layer(name), bits, self.raw(bits) * live_share, r#unsafe, residual);
            FmedaRow { live_share, ..row }
        };
        estimator.tensors(&estimator.all()).map(row).collect()
    }

    /// The summary's `fit` key. `folded_bits` are the bits of the model's file that no fault can hit.
    pub fn summary(&self, gates: &GateSettings, folded_bits: u64) -> Fit {
        let (scope, by_tensor) = (Scope::of(gates.these_inputs), self.rows(Scope::of(gates.these_inputs)));
        let bits: u64 = by_tensor.iter().map(|row| row.bits).sum();
        // Rounds estimate the total and each tensor separately, but an FMEDA's rows must add up, so the total is their
        // sum.
        let total = |failure, of_row: fn(&FmedaRow) -> Option<f64>| {
            let rate = self.of_part(self.whole(), failure, scope);
            by_tensor.iter().map(of_row).sum::<Option<f64>>().map_or(rate, |sum| Rate::new(sum, rate.interval()))
        };
        let r#unsafe = total(Failure::Unsafe, |row| row.unsafe_fit);
        let residual = total(Failure::Undetected, |row| row.residual_fit);
        let is_buffer = |name: &str| self.design.tensors.iter().any(|it| it.live_share.is_some() && it.name == name);
        let (in_buffers, stored): (Vec<&FmedaRow>, Vec<_>) = by_tensor.iter().partition(|row| is_buffer(&row.tensor));
        let stored_bits: u64 = stored.iter().map(|row| row.bits).sum();
        let buffers_raw = in_buffers.iter().map(|row| row.raw_fit).reduce(|a, b| a + b);
        let raw = self.raw(stored_bits) + buffers_raw.unwrap_or(0.0);
        let mission =
            residual.interval().map(|_| self.over_mission(residual, stored_bits, buffers_raw, folded_bits, scope));
        let scrub_every = if let Some(ScrubPeriod::Inferences(count)) = gates.scrub_every { Some(count) } else { None };
        Fit { ser: self.ser, scrub_every, bits, raw, r#unsafe, residual, mission, longest_scrub: None, by_tensor }
    }

    /// `bits` are the exposed stored bits, and `buffers_raw` is the raw FIT of the buffers, if there are any.
    fn over_mission(
        &self,
        residual: Rate,
        bits: u64,
        buffers_raw: Option<f64>,
        folded_bits: u64,
        scope: Scope,
    ) -> MissionFigures {
        let Mission { lifetime_hours, scrub_hours, inferences, inferences_per_hour } = self.mission;
        let Part { single, piled, .. } = self.whole();
        let per_period = scrub_hours / FIT_HOURS;
        let silent = per_period * (single.at_most(Failure::Undetected) + piled.at_most(Failure::Undetected));
        // `silent` upsets are expected in a scrub period, which has at most one with probability (1 + silent) /
        // e^silent.
        let log_of_one = if silent < 1e-5 { -silent * silent / 2.0 } else { silent.ln_1p() - silent };
        // An upset in a buffer meets a stored one that has come since the last scrub, or another in its own inference.
        let passing = buffers_raw.unwrap_or(0.0) / FIT_HOURS;
        let company = (silent + inferences_per_hour.map_or(0.0, |rate| passing / rate)) / 2.0;
        let two_upsets = -((log_of_one / scrub_hours - passing * company.min(1.0)) * lifetime_hours).exp_m1();
        let failure = residual.map(|fit| -(-fit * lifetime_hours / FIT_HOURS).exp_m1());
        // A single upset stays for half a scrub period on average. The second of a pair comes later, and stays for a
        // third of one.
        let present = |source: &Source, stay: f64| {
            source.times(Failure::Undetected, |upsets| upsets.trials.over(scope)).times(per_period * stay)
        };
        let struck = match (self.whole().in_buffers(Failure::Undetected, scope), inferences_per_hour) {
            (rate, Some(per_hour)) => rate.times(1.0 / FIT_HOURS / per_hour),
            (rate, None) if buffers_raw.is_none() => rate,
            _ => Rate::default(),
        };
        let unharmed = residual.map(|fit| (1.0 - fit / (self.raw(bits) + buffers_raw.unwrap_or(0.0))).max(0.0));
        let all_bits =
            self.design.stored_bits.unwrap_or((bits as f64 / self.design.stored_bits_covered).round() as u64);
        let tried = self.findings.totals.by_input.len() as f64;
        let piled_up_were_run = piled.upsets.is_ok() || piled.fit == 0.0;
        MissionFigures {
            these_inputs: scope == Scope::TheseInputs,
            lifetime_hours,
            scrub_seconds: scrub_hours * SECONDS_PER_HOUR,
            inferences,
            estimates_are_lower_bounds: !piled_up_were_run
                || bits > 0 && scope != Scope::TheseInputs && inferences.is_none_or(|count| count > tried),
            buffers_raw,
            piled_up: self.failing(piled, Failure::Unsafe, scope),
            piled_up_raw: piled.fit,
            piled_up_were_run,
            lifetime_failure: Rate { high: failure.high.map(|high| (high + two_upsets).min(1.0)), ..failure },
            two_upsets,
            // A second upset of one bit puts it right again.
            bit_error_rate: -(-2.0 * self.upsets_per_period()).exp_m1() / 2.0,
            unsafe_inferences: present(single, 0.5)
                .plus(present(piled, 1.0 / 3.0))
                .plus(struck)
                .map(|share| share.min(1.0)),
            single_point_metric: Rate { low: unharmed.high, high: unharmed.low, ..unharmed },
            left_out: self.raw(all_bits.saturating_sub(bits)),
            folded: self.raw(folded_bits),
        }
    }
}
