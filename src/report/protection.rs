//! Protection and failure rates in words, for pages and for the terminal.

use super::format::{count, counted, number, percent, share};
use crate::results::Golden;
use crate::results::fit::Fit;
use crate::stats::Rate;

/// A number and its interval in brackets.
pub fn fit_with_range(rate: Rate) -> Option<String> {
    let range = rate.interval().filter(|[low, high]| low < high);
    let range = range.map(|[low, high]| format!(" ({} to {})", number(low), number(high)));
    Some(number(rate.estimate?) + &range.unwrap_or_default())
}

/// A coverage can lie below zero, where a scheme does harm, and may have no lower end.
pub fn coverage(rate: Rate) -> Option<String> {
    let shown =
        |share: f64| if (1e-4..1.0).contains(&share) { percent(share) } else { format!("{:.0}%", 100.0 * share + 0.0) };
    let range = rate.high.filter(|&high| rate.low != Some(high)).map(|high| match rate.low {
        Some(low) => format!(" ({} to {})", shown(low), shown(high)),
        None => format!(" (at most {})", shown(high)),
    });
    Some(shown(rate.estimate?) + &range.unwrap_or_default())
}

/// What a scheme costs, as a sentence.
pub fn cost(golden: &Golden) -> Option<String> {
    let (facts, extra_bits) = (golden.protection.as_ref()?, golden.extra_bits?);
    let bits = match extra_bits {
        0 => "no extra bits".into(),
        _ => format!(
            "{} extra bits, {} on top of the data",
            count(extra_bits),
            percent(share(extra_bits, facts.data_bits))
        ),
    };
    let work = (facts.guarded_values > 0)
        .then(|| format!(", and bounds {} of each inference", counted(facts.guarded_values, "value")));
    Some(format!("It takes {bits}{}.", work.unwrap_or_default()))
}

/// What clipping and range checks do to inputs with no fault.
pub fn fault_free(golden: &Golden) -> Option<String> {
    let facts = golden.protection.as_ref().filter(|facts| facts.guarded_values > 0)?;
    let found = [
        facts.false_alarms.map(|inputs| format!("{} raise a false alarm", count(inputs))),
        facts.changed_by_clipping.map(|inputs| format!("clipping changes the result of {}", count(inputs))),
        facts.accuracy_lost.map(|lost| format!("{:.2} points of accuracy are lost", 100.0 * lost + 0.0)),
    ];
    Some(match found.into_iter().flatten().collect::<Vec<_>>() {
        none if none.is_empty() => {
            "The bounds come from these very inputs; --calibrate with others shows the false alarms.".into()
        }
        some => format!("Of {} with no fault, {}.", counted(golden.inputs as u64, "input"), super::format::list(some)),
    })
}

/// What the failure rates take an upset to be.
pub fn upsets(fit: &Fit) -> String {
    let end = fit
        .scrub_every
        .map_or("are never scrubbed".into(), |every| format!("last for {}", counted(every, "inference")));
    format!("Upsets come one at a time, at {} FIT per million bits, and {end}.", number(fit.ser))
}
