//! Compares two campaigns of single faults, fault by fault if they ran the same faults.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use serde::Deserialize;

use super::run::{Difference, Regression, RunSummary};
use super::words::FaultAddress;
use super::{fault_table, files};
use crate::error::{Error, Result};
use crate::settings::{Per, RunSettings};
use crate::stats::{self, Contrast, Stratum};
use crate::text::name_in_cell;

/// The flags that decide what an Unsafe rate measures, apart from `--target`, `--tensors` and `--bits`. Campaigns that
/// differ in one of them answer different questions, so neither a report nor `--baseline` ranks them.
pub const MEANING_FLAGS: [&str; 13] = [
    "new-tokens",
    "chat",
    "array",
    "fault",
    "burst",
    "systolic",
    "own-rule",
    "safe-within",
    "tolerance",
    "changed-pixels",
    "boxes",
    "confidence-threshold",
    "overlap",
];

/// A campaign's summary, and each Unsafe fault with its number of Unsafe trials, as far as those rows were kept.
pub struct Findings {
    pub summary: RunSummary,
    pub unsafe_faults: Vec<(FaultAddress, u64)>,
}

impl Findings {
    /// The summary in `folder`, which must be that of a finished campaign.
    pub fn read_summary(folder: &Path) -> Result<RunSummary> {
        let refuse = |cause: &str| {
            Error::file(folder, format!("{cause}; --baseline must name the --out folder of a finished `run`"))
        };
        let json = std::fs::read(folder.join(files::SUMMARY)).map_err(|_| refuse("holds no summary.json"))?;
        let summary: RunSummary =
            serde_json::from_slice(&json).map_err(|_| refuse("holds no campaign of single faults"))?;
        if summary.preamble.complete { Ok(summary) } else { Err(refuse("holds a campaign that is not finished")) }
    }

    /// Adds the Unsafe rows of `faults.csv` in `folder` to `summary`. Without readable rows the campaign can be
    /// compared, but not fault by fault.
    pub fn with_rows(summary: RunSummary, folder: &Path) -> Self {
        #[derive(Deserialize)]
        struct Cells {
            tensor: String,
            index: u32,
            bit: Option<u8>,
            fault: String,
            burst: Option<u8>,
            r#unsafe: u64,
        }
        let reader = csv::Reader::from_path(folder.join(fault_table::NAME)).into_iter();
        let rows = reader
            .flat_map(csv::Reader::into_deserialize::<Cells>)
            .map_while(Result::ok)
            .filter(|row| row.r#unsafe > 0);
        let row = |Cells { tensor, index, bit, fault, burst, r#unsafe }| {
            let (tensor, burst) = (name_in_cell(&tensor).into(), burst.filter(|&size| size > 1));
            (FaultAddress { tensor, index, bit, fault, burst, strike_group: None, together: Vec::new() }, r#unsafe)
        };
        Self { summary, unsafe_faults: rows.map(row).collect() }
    }

    fn is_mixed(&self) -> bool {
        let RunSummary { by_burst, worst_faults, .. } = &self.summary;
        by_burst.len() > 1
            || self.unsafe_faults.windows(2).any(|pair| pair[0].0.burst != pair[1].0.burst)
            || worst_faults.iter().any(|worst| worst.address.strike_group.is_some())
    }

    fn has_all_rows(&self) -> bool {
        self.unsafe_faults.iter().map(|(_, trials)| trials).sum::<u64>() == self.summary.total.r#unsafe
    }
}

/// Why two campaigns cannot be compared fault by fault: they did not run the same faults on the same inputs, or that
/// cannot be shown.
fn obstacle(both: [&Findings; 2], [first, second]: [&RunSettings; 2]) -> Option<&'static str> {
    let [a, b] = both.map(|findings| &findings.summary);
    let hashes_differ = |file: &str| a.preamble.campaign.sha256.get(file) != b.preamble.campaign.sha256.get(file);
    let cells = |summary: &RunSummary| {
        // Ignore the bits in which no fault was drawn, since only some releases list them.
        let parts = summary.by_tensor.iter().chain(summary.by_bit.iter().filter(|it| it.faults > 0));
        parts.map(|it| (it.tensor.clone(), it.bit, it.population, it.faults)).collect::<Vec<_>>()
    };
    // A list's random words are recorded by their bits, so its summary does not tell whether the seed chose any.
    let may_be_random = a.fault_model == "random" || a.confidence.is_none() && a.replaces_words();
    let is_sample = a.confidence.is_some() && a.total.faults < a.total.population;
    let is_seeded = is_sample || may_be_random || first.inputs_per_fault.is_some();
    let draws = |settings: &RunSettings| (is_seeded.then_some(settings.subject.seed), settings.inputs_per_fault);
    let missed = |summary: &RunSummary| summary.screen.is_some_and(|screen| screen.missed > 0);
    if !a.preamble.complete || !b.preamble.complete {
        Some("one of them is not finished")
    } else if a.rounds.is_some() || b.rounds.is_some() {
        Some("--precision and --time choose faults by what they see")
    } else if hashes_differ("data") || !a.by_input.iter().map(|it| it.input).eq(b.by_input.iter().map(|it| it.input)) {
        Some("they ran on different inputs")
    } else if hashes_differ("fault_list")
        || a.fault_model != b.fault_model
        || draws(first) != draws(second)
        || cells(a) != cells(b)
    {
        Some("they ran different faults")
    } else if a.total.not_reached != b.total.not_reached {
        Some("their golden texts differ in length")
    } else if both.iter().any(|findings| findings.is_mixed()) {
        Some("their faults are a mix of bursts, or strike in groups")
    } else if !both.iter().all(|findings| findings.has_all_rows()) {
        Some("a faults.csv is missing or incomplete")
    } else {
        (missed(a) || missed(b)).then_some("the screen missed Unsafe trials")
    }
}

impl Difference {
    /// Compares the `second` campaign with the `first`. It is `None` if either has no Unsafe rate.
    pub fn between(first: &Findings, second: &Findings) -> Result<Option<Self>> {
        let [old, new] =
            [first, second].map(|findings| findings.summary.preamble.campaign.settings.typed::<RunSettings>());
        let (old, new) = (old?, new?);
        let Some(cause) = obstacle([first, second], [&old, &new]) else { return Ok(Self::paired(first, second, &new)) };
        let contrast = Contrast::unpaired(first.summary.unsafe_rate(), second.summary.unsafe_rate());
        Ok(contrast.map(|contrast| Self {
            paired: false,
            unpaired_because: Some(cause.into()),
            ratio: contrast.ratio(),
            difference: contrast.difference(),
            worse: None,
            better: None,
            regressions: Vec::new(),
        }))
    }

    fn paired(first: &Findings, second: &Findings, settings: &RunSettings) -> Option<Self> {
        let (summary, per_bit) = (&second.summary, settings.faults.per == Some(Per::Bit));
        let mut faults: BTreeMap<&FaultAddress, [u64; 2]> = BTreeMap::new();
        for (side, findings) in [first, second].into_iter().enumerate() {
            findings
                .unsafe_faults
                .iter()
                .for_each(|(address, trials)| faults.entry(address).or_default()[side] += trials);
        }
        // For each stratum: the Unsafe trials that both campaigns have, that only the first has, and that only the
        // second has.
        let mut parts: HashMap<(&str, Option<u8>), [u64; 3]> = HashMap::new();
        for (address, &[old, new]) in &faults {
            let sums = parts.entry((address.tensor.trim(), address.bit.filter(|_| per_bit))).or_default();
            *sums = [sums[0] + old.min(new), sums[1] + old.saturating_sub(new), sums[2] + new.saturating_sub(old)];
        }
        let inputs = summary.total.trials as f64 / summary.total.faults as f64;
        let [common, lost, gained] = [0, 1, 2].map(|part| {
            let strata = if per_bit { &summary.by_bit } else { &summary.by_tensor }.iter().map(|stratum| {
                let trials = parts.get(&(stratum.name("").trim(), stratum.bit)).map_or(0, |sums| sums[part]);
                let population = if summary.confidence.is_some() { stratum.population } else { stratum.faults };
                Stratum::new(population, stratum.faults, trials as f64 / inputs)
            });
            let rate = if inputs < summary.golden.inputs as f64 { stats::noisy_rate } else { stats::rate };
            rate(&strata.collect::<Vec<_>>(), summary.confidence)
        });
        // Unsafe trials that one campaign's screen may have missed could be Unsafe in that campaign alone, so they
        // widen the interval of the trials that only it has.
        let missed = |findings: &Findings| findings.summary.screen.map_or(0.0, |screen| screen.missed_at_most);
        let reached = 1.0 - summary.total.not_reached.unwrap_or(0) as f64 / summary.total.trials.max(1) as f64;
        let [common, lost, gained] = [common, lost, gained].map(|part| part.times(reached.max(1e-9).recip()));
        let [common, lost, gained] = [common, lost.raised(missed(first)), gained.raised(missed(second))]
            .map(|part| part.times(summary.dilution()));
        let contrast = Contrast::paired(common, lost, gained)?;
        let worse = faults.iter().filter(|(_, [old, new])| new > old);
        let layers = summary.layers();
        let regression = |(&address, &[old, new]): (&&FaultAddress, &[u64; 2])| Regression {
            address: address.clone(),
            layer: Some(layers.get(address.tensor.trim()).copied().unwrap_or(&address.tensor).into()),
            baseline_unsafe: old,
            r#unsafe: new,
        };
        let mut regressions: Vec<Regression> = worse.map(regression).collect();
        regressions.sort_by_key(|it| std::cmp::Reverse(it.r#unsafe - it.baseline_unsafe));
        Some(Self {
            paired: true,
            unpaired_because: None,
            ratio: contrast.ratio(),
            difference: contrast.difference(),
            worse: Some(regressions.len() as u64),
            better: Some(faults.values().filter(|[old, new]| new < old).count() as u64),
            regressions,
        })
    }
}
