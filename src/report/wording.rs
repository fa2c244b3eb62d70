//! The sentences that state what was run and what was found, for headlines and gates alike.

use super::format::{count, counted, estimate, file_name, list, percent, range, to_precision, with_range};
use crate::fault::target::{Bits, Target, Targets};
use crate::model::Task;
use crate::results::run::{Difference, RunSummary, Stop};
use crate::results::{Golden, Preamble, Saturated, Verification};
use crate::settings::{RunSettings, Share, SubjectSettings, TargetSettings};
use crate::stats::Rate;

/// An interval that reaches further than this share of its estimate is too wide to act on.
const TOO_WIDE: f64 = 0.25;
/// An interval whose estimate is zero is too wide to act on if its upper end is above this.
const TOO_HIGH: f64 = 1e-3;

pub fn task(golden: &Golden, subject: &SubjectSettings) -> String {
    let name = golden.task;
    if name == Task::Generation {
        return format!("Task: {name} of up to {} by greedy decoding.", counted(subject.new_tokens as u64, "token"));
    }
    format!("Task: {name}{}.", if subject.task.is_none() { " (guessed; --task sets it)" } else { "" })
}

/// Sentences on the fault-free accuracy, its loss to the number formats, and saturated values, as far as they apply.
pub fn golden_facts(golden: &Golden) -> Vec<String> {
    let mut facts = Vec::from_iter(golden.golden_accuracy.map(|share| format!("Golden accuracy: {}.", percent(share))));
    if let Some(original) = golden.f32_accuracy.filter(|_| golden.accuracy_lost != Some(0.0)) {
        facts.push(format!("In f32 it is {}.", percent(original)));
    }
    if let Some((accuracy, overlap)) = golden.pixel_accuracy.zip(golden.mean_iou) {
        facts.push(format!("Golden pixel accuracy: {}. Mean IoU: {}.", percent(accuracy), percent(overlap)));
    }
    facts.extend(golden.rmse.map(|error| format!("Golden root mean square error: {error:.4}.")));
    if let Saturated { weights, activations } = golden.saturated
        && weights + activations > 0
    {
        facts.push(format!("{} stored values and {} activations saturated.", count(weights), count(activations)));
    }
    facts
}

/// A sentence on how long a job took, and on which device.
pub fn time_taken(preamble: &Preamble) -> String {
    let device = preamble.device.as_ref().map(|device| format!(", on {device}")).unwrap_or_default();
    format!("The work took {:.1} s{device}.", preamble.seconds)
}

/// Clauses for the settings that restrict a job's tensors and bits or change its rule, as in ", with bit 30 left out".
/// `width` is the number of bits in the widest word, if it is known.
pub fn restrictions(targets: &TargetSettings, subject: &SubjectSettings, width: Option<u8>) -> String {
    let named = |bits: Bits| format!("bit{} {bits}", if bits.count() > 1 { "s" } else { "" });
    let bits = targets.bits.and_then(|bits| match width.map(|width| Bits(Bits::lowest(width).0 & !bits.0)) {
        Some(Bits(0)) => None,
        Some(others) if others.count() < bits.count() => {
            Some(format!("with {} left out (--bits {bits})", named(others)))
        }
        _ => Some(format!("in {} alone", named(bits))),
    });
    let tensors = (!targets.tensors.is_empty()).then(|| format!("in {} alone", list(targets.tensors.clone())));
    let rule =
        (subject.safe_within != Share(0.05)).then(|| format!("with Safe meaning within {}", subject.safe_within));
    let pixels =
        subject.changed_pixels.map(|share| format!("with Safe meaning that at most {share} of the pixels change"));
    let tolerance = subject.tolerance.as_ref().map(|tolerance| format!("with Safe meaning within {tolerance}"));
    let threshold = subject.confidence_threshold.map(|least| format!("with detections from a confidence of {least}"));
    let overlap = subject.overlap.map(|overlap| format!("with suppression above an overlap of {overlap}"));
    let own = subject.own_rule.as_ref().map(|rule| format!("by the rule {rule}"));
    [tensors, bits, own, rule, tolerance, pixels, threshold, overlap]
        .into_iter()
        .flatten()
        .map(|clause| format!(", {clause}"))
        .collect()
}

/// Makes the sentences that describe a campaign of single faults.
pub struct RunWording<'a> {
    pub summary: &'a RunSummary,
    pub settings: RunSettings,
}

impl<'a> RunWording<'a> {
    /// How often a detector's trials lose an object, and how often they gain one.
    pub fn objects(&self) -> Option<String> {
        let total = &self.summary.total;
        let [missed, ghost] = [total.rates.missed_objects?, total.rates.ghost_objects?].map(|rate| {
            estimate(rate, total.trials) + &range(rate).map(|range| format!(" ({range})")).unwrap_or_default()
        });
        (total.trials > 0)
            .then(|| format!("An object is missed in {missed} of trials, and a ghost appears in {ghost}."))
    }

    pub fn new(summary: &'a RunSummary) -> crate::Result<Self> {
        Ok(Self { summary, settings: summary.preamble.campaign.settings.typed()? })
    }

    /// The kind of fault in words, as in "stuck-at faults".
    pub fn fault_model(&self) -> String {
        let in_words = |name: &str| match name {
            "flip" => "bit flips".into(),
            "sa0" => "stuck-at-0 faults".into(),
            "sa1" => "stuck-at-1 faults".into(),
            "stuck-at" | "whole-word" => format!("{name} faults"),
            _ => format!("whole-word faults ({name})"),
        };
        Vec::from_iter(self.summary.fault_model.split('+').map(in_words)).join(" and ")
    }

    /// What the headline rate covers, as in "bit flips in weight bits, on 8 inputs and others like them".
    pub fn coverage(&self) -> String {
        let others = if self.summary.golden.inputs == 1 { " and others like it" } else { " and others like them" };
        self.coverage_of_these_inputs() + self.summary.claim_for_other_inputs().map_or("", |_| others)
    }

    /// What was actually run, as in "stuck-at faults in weight bits, with bit 30 left out, on 8 inputs".
    pub fn coverage_of_these_inputs(&self) -> String {
        let (faults, summary) = (&self.settings.faults, self.summary);
        let place = match (&faults.fault_list, Targets::union(&faults.targets.target)) {
            (Some(list), _) => format!(" from {}", file_name(list)),
            (None, Some(targets)) if targets.is_like(&Target::Array.into()) => " in the array's registers".into(),
            (None, Some(targets)) => {
                let noun = if summary.replaces_words() { "words" } else { "bits" };
                format!(" in {} {noun}", targets.to_string().replace('+', " and "))
            }
            (None, None) => String::new(),
        };
        let width = summary.by_tensor.iter().filter_map(|tensor| tensor.width).max();
        let restrictions = restrictions(&faults.targets, &self.settings.subject, width);
        let groups = self.inputs_per_fault().map(|size| format!(" ({size} for each fault)")).unwrap_or_default();
        let bursts = faults.burst.as_ref().map(|bursts| format!(" (--burst {bursts})")).unwrap_or_default();
        format!(
            "{}{bursts}{place}{restrictions}, on {}{groups}",
            self.fault_model(),
            counted(summary.golden.inputs as u64, "input")
        )
    }

    pub fn inputs_per_fault(&self) -> Option<u64> {
        self.settings.inputs_per_fault.filter(|&size| size < self.summary.golden.inputs as u64)
    }

    /// The total Unsafe rate, and a phrase that gives its interval or says why it has none.
    pub fn rate(&self) -> (String, String) {
        let (summary, rate) = (self.summary, self.summary.claimed_rate());
        let certainty = match (range(rate), rate.interval(), summary.preamble.shard) {
            (Some(range), ..) => format!("{} interval: {range}", self.settings.faults.confidence),
            (_, Some(_), _) if summary.screen.is_some() || summary.claim_for_other_inputs().is_some() => {
                "every fault was run".into()
            }
            (_, Some(_), _) => "exact for these inputs: every fault was run".into(),
            (.., Some(state)) => {
                format!("shard {} alone, with no interval; `bitstorm merge` gives the campaign's figures", state.shard)
            }
            _ if summary.confidence.is_none() => "a fault list, so a plain share with no interval".into(),
            _ => "unfinished, and so with no interval".into(),
        };
        let screened = summary.screen.map(|screen| match rate.high {
            Some(_) => {
                format!("; screened, and at most {} were missed, which that allows for", percent(screen.missed_at_most))
            }
            None => format!("; screened, and at most {} more were missed", percent(screen.missed_at_most)),
        });
        let per_data_bit = summary.total.unsafe_per_data_bit.map_or("", |_| "; check bits do not dilute it");
        (
            rate.estimate.map_or("none".into(), |estimate| to_precision(estimate, rate)),
            certainty + &screened.unwrap_or_default() + per_data_bit,
        )
    }

    /// Sentences on what an unfinished campaign has counted. A shard and a dry run have none.
    pub fn unfinished(&self) -> Option<String> {
        let RunSummary { preamble, total, planned_faults, rounds, prefix, gate, .. } = self.summary;
        let planned = if rounds.is_some() { String::new() } else { format!(" of {}", count(*planned_faults)) };
        let counted = format!("{}{planned} faults", count(total.faults));
        let rest = match prefix {
            Some(prefix) if prefix.further_faults > 0 => {
                format!(" Another {} have run, and count only once it is resumed.", count(prefix.further_faults))
            }
            _ => String::new(),
        };
        let counts = match prefix {
            Some(_) if total.faults == 0 => "too few faults have run to form a sample".into(),
            Some(_) => {
                format!("its first {counted} are counted, with wider intervals that hold whenever it is stopped")
            }
            None => format!("{counted} have run, which are no random sample"),
        };
        let gates = if gate.is_some() { " Its gates do not pass." } else { "" };
        (!preamble.complete && !preamble.dry_run && preamble.shard.is_none())
            .then(|| format!("The campaign is unfinished: {counts}.{rest}{gates}"))
    }

    /// Sentences on the rounds and the screen, for a campaign that used them.
    pub fn method(&self) -> Vec<String> {
        let rounds = self.summary.rounds.and_then(|rounds| {
            let end = match rounds.stopped_by? {
                Stop::Precision => "the precision was reached",
                Stop::Time if self.settings.precision.is_some() => {
                    "the time was used, before the precision was reached"
                }
                Stop::Time => "the time was used",
                Stop::Population => "every fault had been run",
            };
            Some(format!("Faults were drawn in {}, until {end}.", counted(rounds.count as u64, "round")))
        });
        let screen = self.summary.screen.map(|screen| {
            format!(
                "Screened: {} of the trials ran in full. The audit ran {} that the screen would have passed, and {} Unsafe.",
                percent(screen.run_in_full),
                count(screen.audited),
                match screen.missed {
                    0 => "none was".into(),
                    1 => "one was".into(),
                    many => format!("{} were", count(many)),
                }
            )
        });
        rounds.into_iter().chain(screen).collect()
    }

    /// A sentence that says that the task is only a guess, if it is a doubtful one.
    pub fn guess(&self) -> Option<String> {
        let golden = &self.summary.golden;
        golden
            .task_is_guess
            .then(|| format!("That the task is {} is a guess; --task confirms or changes it.", golden.task))
    }

    /// Advice to use more inputs, if their number limits the interval more than the number of faults does.
    pub fn inputs_advice(&self) -> Option<String> {
        let (inputs, own) = (count(self.summary.inputs_needed?), with_range(self.summary.unsafe_rate()));
        Some(format!(
            "The inputs limit this answer more than the faults do: about {inputs} of them would narrow it. On the chosen \
             inputs alone (--these-inputs) it is {own}."
        ))
    }

    /// The flag that would narrow the interval, if that is too wide to act on.
    pub fn narrowing(&self) -> Option<String> {
        let (total, settings) = (Some(&self.summary.total).filter(|_| self.summary.preamble.complete)?, &self.settings);
        let (estimate, [low, high]) = (total.rates.r#unsafe.estimate?, total.rates.r#unsafe.interval()?);
        // More faults cannot shrink the part of the interval that allows for the screen's misses, so that part is left
        // out.
        let high = high - self.summary.screen.map_or(0.0, |screen| screen.missed_at_most);
        if estimate == 0.0 {
            let faults = (10 * total.faults).max(10_000);
            let flag = if faults < total.population { format!("--count {faults}") } else { "--exhaustive".into() };
            return (high > TOO_HIGH && total.faults < total.population).then_some(flag);
        }
        let was_asked_for = self.summary.rounds.is_some_and(|rounds| rounds.stopped_by == Some(Stop::Precision));
        let is_wide = f64::max(high - estimate, estimate - low) > TOO_WIDE * estimate;
        (is_wide && !was_asked_for && !(settings.screen && total.faults == total.population))
            .then(|| "--precision 10%".into())
    }
}

/// Describes a ratio of rates, as in "the Unsafe rate is 1.3 times that of baseline (1.1 to 1.6), which is worse". The
/// ratio is multiplied by `factor`.
pub fn ratio(what: &str, other: &str, found: &Difference, factor: f64) -> String {
    let Rate { estimate, low, high } = found.ratio.times(factor);
    let Some(estimate) = estimate else {
        let is_worse = found.difference.low.or(found.difference.estimate) > Some(0.0);
        return format!(
            "{other} has no Unsafe trial, and this is {}",
            if is_worse { "worse" } else { "not distinguishable from it" }
        );
    };
    let show = |ratio: f64| {
        format!(
            "{ratio:.*}",
            if ratio >= 10.0 {
                0
            } else if ratio >= 0.1 || ratio == 0.0 {
                2
            } else {
                4
            }
        )
    };
    let (interval, [least, most]) = match (low, high) {
        (Some(low), Some(high)) if low == high => (" (exact)".into(), [low, high]),
        (Some(low), Some(high)) => (format!(" ({} to {})", show(low), show(high)), [low, high]),
        (Some(low), None) => (format!(" (at least {})", show(low)), [low, f64::INFINITY]),
        _ => (" (with no interval)".into(), [estimate; 2]),
    };
    let judgement = match () {
        () if least > 1.0 => "worse",
        () if most < 1.0 => "better",
        () => "not distinguishable",
    };
    format!("{what} is {} times that of {other}{interval}, which is {judgement}", show(estimate))
}

pub fn pairing(found: &Difference) -> String {
    match (&found.unpaired_because, found.worse.zip(found.better)) {
        (_, Some((worse, better))) => {
            format!("Paired fault by fault: {} got worse and {} better.", count(worse), count(better))
        }
        (cause, None) => format!("They are compared unpaired, since {}.", cause.as_deref().unwrap_or_default()),
    }
}

/// Describes the faults that `--verify` reran, as in "10 faults, 5 of them Unsafe".
pub fn verified(verification: &Verification) -> String {
    let faults = counted(verification.faults, "fault");
    match (verification.unsafe_faults, verification.reference_unsafe) {
        (_, 0) => format!("{faults}, none of them Unsafe, which checks no Unsafe count"),
        (Some(not_safe), _) => format!("{faults}, {} of them Unsafe", count(not_safe)),
        (None, trials) => format!("{faults} with {}", counted(trials, "Unsafe trial")),
    }
}

/// A sentence on the `trials` that a language model's texts did not reach, if there are any.
pub fn not_reached(trials: u64) -> Option<String> {
    let meaning = "Such trials count as Masked, and are in no rate.";
    (trials > 0).then(|| format!("In {} the fault lay beyond the end of the text. {meaning}", counted(trials, "trial")))
}
