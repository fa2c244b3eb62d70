//! The settings of `run`, `sweep` and `observe`.

use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::faults::{FaultSettings, TargetSettings};
use super::field::{choice, list, optional, optional_path, switch, with_default};
use super::group::Group;
use super::key::Role;
use super::mission::{self, Lifetime, Mission, ScrubPeriod};
use super::replay::ReplayAddress;
use super::shard::{Shard, ShardChoice};
use super::share::Share;
use super::subject::SubjectSettings;
use super::values::{RateList, TimeLimit, at_least_one, fit, rate};
use crate::fault::FaultModel;
use crate::fault::ber::Redraw;
use crate::outcome::{Tally, Task};
use crate::protect::Scheme;

/// The flags that choose single faults, and so conflict with `--ber` and `--replay`.
const SINGLE_FAULTS: &[&str] = &["fault", "margin", "per", "count", "exhaustive", "fault-list", "verify"];

/// The flags that fix the sample beforehand, and so conflict with drawing in rounds.
const FIXED_SAMPLES: &[&str] = &["margin", "count", "exhaustive", "fault-list"];

/// The settings of a job that writes a result folder.
pub trait JobSettings: Group + Serialize + DeserializeOwned {
    const COMMAND: &'static str;
    /// The keys of a campaign file that this job ignores, because the file may have been written for another command.
    const PASSED_OVER: &'static [&'static str] = &[];

    fn output(&self) -> &OutputSettings;
}

impl JobSettings for RunSettings {
    const COMMAND: &'static str = "run";

    fn output(&self) -> &OutputSettings {
        &self.output
    }
}

impl JobSettings for SweepSettings {
    const COMMAND: &'static str = "sweep";

    fn output(&self) -> &OutputSettings {
        &self.output
    }
}

impl JobSettings for ObserveSettings {
    const COMMAND: &'static str = "observe";
    const PASSED_OVER: &'static [&'static str] = &[
        "max-unsafe",
        "min-accuracy",
        "baseline",
        "max-regression",
        "ser",
        "scrub-every",
        "inferences-per-second",
        "lifetime",
        "these-inputs",
        "max-fit",
        "shard",
        "profile",
        "precision",
        "time",
        "screen",
        "audit",
        "inputs-per-fault",
        "schemes",
        "test-inputs",
    ];

    fn output(&self) -> &OutputSettings {
        &self.output
    }
}

settings! {
    /// Where a job's results go.
    #[derive(Default)]
    OutputSettings []
    "Results" {
        /// The folder for the results. If it holds the same campaign, that is resumed or, if finished, just reported
        out: Option<PathBuf> = optional_path("DIR").role(Role::Invocation),
        /// Run only part K of N, counting from 0; `auto` reads them from a Slurm job array. Join the parts with `merge`
        shard: Option<ShardChoice> = optional("K/N", str::parse).role(Role::Invocation),
        /// Discard whatever results the folder holds
        overwrite: bool = switch().role(Role::Invocation),
        /// Print the summary as JSON instead of a table
        json: bool = switch().role(Role::Invocation),
        /// Show the time by stage, and the share of trials that each shortcut settled
        profile: bool = switch().role(Role::Invocation),
    }
}

impl OutputSettings {
    /// The shard that this invocation runs.
    pub fn own_shard(&self) -> crate::Result<Shard> {
        let shard = self.shard.map_or(Ok(Shard::WHOLE), ShardChoice::resolve)?;
        if shard != Shard::WHOLE && self.out.is_none() {
            return Err(crate::Error::Usage("--shard needs an --out of its own, for `bitstorm merge` to read".into()));
        }
        Ok(shard)
    }
}

settings! {
    /// Gates, which turn a campaign into a check for CI.
    GateSettings []
    "Gates (exit status 3)" {
        /// Claim the rates for the chosen inputs alone, in the headline, the gates and the failure rates [default: for
        /// further inputs like them]
        these_inputs: bool = switch().role(Role::Free),
        /// Fail if the upper end of the total Unsafe rate's interval (a fault list's plain rate) is above this, as in
        /// 0.5%
        max_unsafe: Option<Share> = optional("SHARE", Share::at_most_all).role(Role::Free),
        /// Fail if golden accuracy is below this, as in 98%
        min_accuracy: Option<Share> = optional("SHARE", Share::at_most_all).role(Role::Free),
        /// Pass only if the Unsafe rate is surely within --max-regression of that of the campaign in this folder. The
        /// exit status is 4 if the samples cannot tell
        baseline: Option<PathBuf> = optional_path("DIR"),
        /// How far the Unsafe rate may rise over the baseline's, as a share of the baseline's rate [default: 10%]
        max_regression: Option<Share> = optional("SHARE", str::parse).role(Role::Free).requires("baseline"),
        /// Fail if the upper end of the residual failure rate is above so many FIT. It needs --ser
        max_fit: Option<f64> = optional("X", fit).role(Role::Free),
    }
    "Failure rates" {
        /// The memory's rate of upsets: FIT per million bits, or as in 1e-6/bit/day, /bit/hour or /bit/s. It adds
        /// failure rates and fmeda.csv, and makes a new campaign's --target default to stored
        ser: Option<f64> = optional("X", mission::upset_rate).role(Role::Free).signed(),
        /// The memory is scrubbed or reloaded after so many inferences, or after a time such as 10min [default: never]
        scrub_every: Option<ScrubPeriod> = optional("N|TIME", str::parse).role(Role::Free),
        /// How often the model runs, which converts between inferences and time
        inferences_per_second: Option<f64> = optional("R", mission::inference_rate).role(Role::Free),
        /// The mission's length, in which the memory is not reloaded unless it is scrubbed [default: 10y]
        lifetime: Option<Lifetime> = optional("TIME", str::parse).role(Role::Free),
    }
}

impl GateSettings {
    pub fn mission(&self) -> Mission {
        Mission::new(self.scrub_every, self.inferences_per_second, self.lifetime)
    }

    /// Whether the counts of trials are used to decide a gate or to compute a failure rate.
    pub fn rest_on_counts(&self) -> bool {
        self.max_unsafe.is_some() || self.baseline.is_some() || self.ser.is_some()
    }
}

settings! {
    /// The settings of `merge`.
    MergeSettings [gates: GateSettings]
    "Gates (exit status 3)" {
        /// Confirm the task that the shards have guessed, which --max-unsafe and --ser may need
        task: Option<Task> = choice("TASK"),
    }
}

settings! {
    /// The settings of `run`.
    RunSettings [subject: SubjectSettings, faults: FaultSettings, output: OutputSettings, gate: GateSettings]
    "Faults" {
        /// Draw in rounds until the Unsafe rate's interval reaches no further than this share of it, as in 10%
        precision: Option<Share> = optional("SHARE", Share::proper).conflicts(FIXED_SAMPLES),
        /// Draw in rounds until this time is nearly used, as in 90s, 10m or 2h
        time: Option<TimeLimit> = optional("TIME", str::parse).conflicts(FIXED_SAMPLES),
        /// Run each fault on a seeded group of K of the inputs. The rates of trials then hold for all of them
        inputs_per_fault: Option<u64> = optional("K", at_least_one),
        /// Skip the rest of each trial whose first change is far too small to be Unsafe. Much faster on deep networks
        screen: bool = switch(),
        /// The share of the trials that the screen would skip which are still run in full, as a check
        audit: Share = with_default("SHARE", "1%", Share::above_nothing).requires("screen"),
    }
    "Protection" {
        /// The schemes that --protect auto may choose from. tmr includes every tmr:BITS [default: parity, secded,
        /// secded:32, tmr and range-check]
        schemes: Vec<Scheme> = list("SCHEME,...", str::parse).role(Role::Free),
        /// Choose the K inputs that expose the most Unsafe faults, for a self-test, and write test-inputs.csv
        test_inputs: Option<usize> = optional("K", at_least_one).role(Role::Free),
    }
    "Results" {
        /// Which faults get a row in faults.csv [default: all, or unsafe above two million faults]
        per_fault: Option<PerFault> = choice("ROWS"),
        /// Rerun N of the faults on the reference engine, list every disagreement, and fail if the counts do not agree
        verify: Option<u64> = optional("N", str::parse).role(Role::Free),
        /// Show the populations and sample sizes, and run nothing
        dry_run: bool = switch().role(Role::Invocation),
        /// In a dry run, time a few faults and tell how long the campaign would take
        estimate: bool = switch().role(Role::Invocation).requires("dry-run").conflicts(&["precision", "time"]),
    }
}

settings! {
    /// The settings of `sweep`.
    SweepSettings [subject: SubjectSettings, targets: TargetSettings, output: OutputSettings]
    "Faults" {
        /// Bit error rates from 0 to 1, or tream for 27 rates from 1e-7 to 0.5 [default: tream for a forest; for a
        /// network two a decade, from a hundredth of a flip per copy up to 0.1]
        ber: Vec<RateList> = list("A,B,...", str::parse).signed(),
        /// The passes over the inputs at each rate [default: 5 for a forest, 30 for a network]
        repeat: Option<u32> = optional("N", at_least_one),
        /// What happens to each faulty bit: flip, sa0, sa1, or stuck-at (at 0 or at 1, with equal chance)
        fault: FaultModel = with_default("MODEL", "flip", FaultModel::of_bits),
        /// When faulty bits are drawn [default: repeat for stuck bits and for a network's parameters, else read]
        redraw: Option<Redraw> = choice("WHEN"),
    }
}

settings! {
    /// The settings of `predict`.
    PredictSettings [subject: SubjectSettings]
    "Faults" {
        /// Give the answers under this fault, such as conv1.weight:17:30:sa1 or fc.weight:3::set:1000. Join faults that
        /// occur together with +
        replay: Option<ReplayAddress> = optional("TENSOR:INDEX:BIT:FAULT", str::parse),
    }
}

settings! {
    /// The settings of `observe`.
    ObserveSettings [subject: SubjectSettings, faults: FaultSettings, output: OutputSettings]
    "Faults" {
        /// One fault alone, such as conv1.weight:17:30:sa1. Shows its old and new value, and the inputs that it breaks.
        /// FAULT is sa0, sa1, flip or burstN; or, with BIT empty, zero, set:VALUE, word:BITS or random. Join faults that occur together with +
        replay: Option<ReplayAddress> =
            optional("TENSOR:INDEX:BIT:FAULT", str::parse).conflicts(SINGLE_FAULTS).conflicts(&["ber"]),
        /// Instead of single faults, flip each bit of the target at this rate, from 0 to 1
        ber: Option<f64> = optional("RATE", rate).signed().conflicts(SINGLE_FAULTS).conflicts(&["per-fault"]),
        /// How many faulty copies are drawn at the rate of --ber [default: 1]
        repeat: Option<u32> = optional("N", at_least_one).requires("ber"),
        /// When the flips of --ber are drawn [default: repeat, but read for activations and inputs]
        redraw: Option<Redraw> = choice("WHEN").requires("ber"),
    }
    "Results" {
        /// Observe only the tensors whose names match [default: all, stored and computed]
        watch: Vec<String> = list("GLOB", str::parse),
        /// Write no .npy files. It is faster, since whole tensors then stay on the device
        no_arrays: bool = switch(),
        /// Which single faults get a row in faults.csv [default: all]
        per_fault: Option<PerFault> = choice("ROWS"),
        /// Rerun N of the faults on the reference engine, list every disagreement, and fail if the counts do not agree
        verify: Option<u64> = optional("N", str::parse).role(Role::Free),
        /// Show how many faulty copies and which tensors would be observed, and run nothing
        dry_run: bool = switch().role(Role::Invocation),
    }
}

impl RunSettings {
    pub fn draws_in_rounds(&self) -> bool {
        self.precision.is_some() || self.time.is_some()
    }
}

/// Which faults get a row in `faults.csv`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::VariantArray, strum::EnumMessage, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PerFault {
    All,
    Unsafe,
    None,
}

impl PerFault {
    pub fn keeps(self, tally: &Tally) -> bool {
        self == Self::All || self == Self::Unsafe && tally.r#unsafe > 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::{Key, Recorded, Settings, keys_of};

    settings! {
        /// The settings of `run` as a later release might have them, with one more field.
        LaterSettings [run: RunSettings]
        "Faults" {
            /// A share with a default
            margin_of_safety: Share = with_default("SHARE", "1%", str::parse),
        }
    }

    fn identity<G: Group + Serialize>(settings: &Settings) -> Recorded {
        Recorded::of(&settings.typed::<G>("run", &[]).unwrap()).identity(&G::keys())
    }

    #[test]
    fn a_later_setting_at_its_default_changes_no_identity() {
        let settings = Settings::new("net.onnx", "images.npy").set("count", "5");
        let released = identity::<RunSettings>(&settings);
        assert_eq!(identity::<LaterSettings>(&settings.clone().set("device", "cpu").set("model", "moved")), released);
        assert_eq!(identity::<LaterSettings>(&settings.clone().set("margin-of-safety", "0.01")), released);
        assert_ne!(identity::<LaterSettings>(&settings.set("margin-of-safety", "2%")), released);
    }

    #[test]
    fn settings_name_only_keys_that_exist() {
        let all = ["run", "sweep", "observe", "map"].map(keys_of).concat();
        for key in &all {
            assert!(key.conflicts.iter().chain(&key.requires).all(|name| Key::find(&all, name).is_ok()), "{key}");
        }
    }
}
