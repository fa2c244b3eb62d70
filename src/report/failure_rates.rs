//! Failure rates in words.

use std::time::Duration;

use super::format::{count, counted, duration, ends, number, percent, with_range};
use super::settings::sweep_at;
use super::wording::RunWording;
use crate::monitor::roughly;
use crate::results::fit::{Fit, MissionFigures};
use crate::settings::SECONDS_PER_HOUR;
use crate::stats::Rate;

/// If two uncorrected upsets are present at once with a higher probability than this, a campaign of single faults
/// cannot describe the system's lifetime.
const TOO_MANY_UPSETS: f64 = 0.01;

/// Formats a failure rate as a number, followed by its interval in brackets.
pub fn fit_with_range(rate: Rate) -> Option<String> {
    let range = ends(rate).map(|[low, high]| format!(" ({} to {})", number(low), number(high)));
    Some(number(rate.estimate?) + &range.unwrap_or_default())
}

/// The residual failure rate as a sentence, which gives the upper end of its interval first.
pub fn answer(fit: &Fit) -> Option<String> {
    let (estimate, Some(mission)) = (number(fit.residual.estimate?), &fit.mission) else {
        return Some(format!(
            "The residual failure rate is {} FIT, on these inputs only.",
            fit_with_range(fit.residual)?
        ));
    };
    let inputs = if mission.these_inputs { "on these inputs only" } else { "on further inputs like these" };
    let bound = if mission.estimates_are_lower_bounds { ", which is a lower bound," } else { "" };
    let high = number(fit.residual.high?);
    Some(format!("The residual failure rate is at most {high} FIT {inputs}; the estimate{bound} is {estimate} FIT."))
}

/// The failure rates and related figures, each as a name and a formatted value.
pub fn figures(fit: &Fit) -> Vec<(&'static str, String)> {
    let in_fit = |rate| fit_with_range(rate).map(|text| text + " FIT");
    let mut figures = vec![
        ("Raw", Some(format!("{} FIT over {} bits", number(fit.raw), count(fit.bits)))),
        ("Unsafe", in_fit(fit.r#unsafe)),
        ("Residual", in_fit(fit.residual)),
    ];
    if let Some(mission) = &fit.mission {
        figures.extend([
            ("Of Unsafe, from upsets that pile up", in_fit(mission.piled_up).filter(|_| mission.piled_up_raw > 0.0)),
            ("Chance of a residual failure in the lifetime", Some(with_range(mission.lifetime_failure))),
            (
                "Inferences that are Unsafe with no alarm",
                fit_with_range(mission.unsafe_inferences).map(|it| it + " of all"),
            ),
            ("Single-point fault metric", Some(with_range(mission.single_point_metric))),
        ]);
    }
    figures.push(("Longest time between scrubs that passes --max-fit", longest_scrub(fit)));
    figures.into_iter().filter_map(|(name, text)| Some((name, text?))).collect()
}

fn longest_scrub(fit: &Fit) -> Option<String> {
    let (Some(seconds), mission) = (fit.longest_scrub?, fit.mission.as_ref()?) else { return Some("none".into()) };
    let lifetime = mission.lifetime_hours * SECONDS_PER_HOUR;
    let time = match seconds {
        _ if seconds == lifetime => "the whole lifetime".into(),
        ..60.0 => format!("{} s", number(seconds)),
        _ => format!("{} s, or about {}", number(seconds), roughly(Duration::from_secs_f64(seconds))),
    };
    Some(match fit.scrubs_by_count_alone() {
        Some(count) => format!("{time}, provided that a scrub still comes after every {}", counted(count, "inference")),
        None => time,
    })
}

/// What the failure rates assume, and what they leave out.
pub fn assumptions(fit: &Fit) -> String {
    let (covered, others) = match fit.mission.as_ref().and_then(|mission| mission.buffers_raw) {
        Some(_) => ("memory with its buffers", "the values inside a layer"),
        None => ("memory", "activations"),
    };
    format!(
        "{} Upsets hit every exposed bit alike, check bits included. Decoders, voters and checks do not fail themselves, \
         and every alarm is acted on in time. These figures cover the model's {covered} and not a whole system: not \
         {others}, logic, the program, or the model's own mistakes.",
        upsets(fit)
    )
}

/// Sentences on how often upsets occur, and how long they stay in memory.
fn upsets(fit: &Fit) -> String {
    let rate = format!("Upsets come at {} FIT per million bits", number(fit.ser));
    let Some(mission) = &fit.mission else {
        let end = fit.scrub_every.map(|every| format!("last for {}", counted(every, "inference")));
        return format!("{rate}, one at a time, and {}.", end.unwrap_or("are never scrubbed".into()));
    };
    let time = |seconds: f64| match Duration::try_from_secs_f64(if seconds >= 1.0 { seconds.round() } else { seconds })
    {
        Ok(time) => duration(time),
        Err(_) => format!("{} s", number(seconds)),
    };
    let (stay, lifetime) = (time(mission.scrub_seconds), time(mission.lifetime_hours * SECONDS_PER_HOUR));
    let inferences = mission.inferences.map_or("any number of".into(), number);
    let notes = [
        Some(format!("{rate}, over a lifetime of {lifetime}. Each stays for up to {stay} and {inferences} inferences.")),
        mission.buffers_raw.map(|raw| {
            let needed = mission.unsafe_inferences.estimate.map_or(" The share of Unsafe inferences needs --inferences-per-second.", |_| "");
            format!(
                "An upset in a buffer strikes one inference instead. With inferences run back to back, the buffers have \
                 {} raw FIT.{needed}",
                number(raw)
            )
        }),
        (mission.inferences.is_none() && !mission.these_inputs && mission.buffers_raw != Some(fit.raw)).then(|| {
            "With no limit on those inferences, some input may expose any upset that is not corrected, so more inputs \
             cannot lower the upper ends. --scrub-every N or --inferences-per-second sets a limit, and --these-inputs \
             claims the chosen inputs alone."
                .into()
        }),
        (!mission.piled_up_were_run).then(|| {
            "No pile-ups were run, so each counts as failing in the upper ends and none in the estimates, which flatters \
             the coverage; `bitstorm run` on this folder runs them."
                .into()
        }),
        fit.by_tensor.iter().all(|row| row.unprotected_fit.is_none()).then(|| {
            "The diagnostic coverage needs the same faults with no protection; `bitstorm run` on this folder runs them.".into()
        }),
        left_out(mission),
    ];
    Vec::from_iter(notes.into_iter().flatten()).join(" ")
}

/// The stored bits that the failure rates do not cover, as a sentence.
pub fn left_out(mission: &MissionFigures) -> Option<String> {
    let parts = [
        (mission.left_out, "that --target, --tensors or --bits leave out"),
        (mission.folded, "that are worked into operations at load, such as the scales of activations"),
    ];
    let parts = parts.into_iter().filter(|(fit, _)| *fit > 0.0);
    let parts: Vec<String> =
        parts.map(|(fit, which)| format!("{} raw FIT in stored bits {which}", number(fit))).collect();
    (!parts.is_empty()).then(|| format!("Not covered: {}.", parts.join(", and ")))
}

/// If upsets are too frequent for single faults to describe: a sentence that says so, and the sweep command to run
/// instead.
pub fn two_upsets(words: &RunWording<'_>) -> Option<(String, String)> {
    let mission = words.summary.fit.as_ref()?.mission.as_ref().filter(|it| it.two_upsets > TOO_MANY_UPSETS)?;
    let bursts =
        words.settings.faults.burst.as_ref().map_or("", |_| " A sweep flips single bits, so it understates bursts.");
    let sentence = format!(
        "Two upsets that are neither corrected nor flagged will be present at once with probability {}, so single faults \
         cannot answer for this lifetime.{bursts} Scrub more often, or run a sweep at the bit error rate before a scrub:",
        percent(mission.two_upsets)
    );
    Some((sentence, sweep_at(&words.summary.preamble, mission.bit_error_rate)))
}
