//! A sweep's summary as text.

use super::run::golden_line;
use super::text::{table, wrapped};
use crate::error::Result;
use crate::report::format::{count, estimate, percent, range};
use crate::report::protection::{cost, fault_free};
use crate::report::sweep_words::{coverage, onset, threshold};
use crate::report::wording;
use crate::results::Golden;
use crate::results::sweep::{Curve, SweepSummary};

pub fn text(summary: &SweepSummary) -> Result<String> {
    let parts: Vec<String> = summary
        .curves
        .iter()
        .map(|it| curve(it, summary.golden.task.has_top_class()))
        .chain([conclusion(summary)?])
        .collect();
    Ok(parts.join("\n") + &protection(&summary.golden))
}

/// Lines on the protection scheme, its cost, and what it does with no fault. The text is empty without a scheme.
fn protection(golden: &Golden) -> String {
    let scheme =
        golden.protection.as_ref().zip(cost(golden)).map(|(it, cost)| format!("Protection: {}. {cost}", it.scheme));
    scheme.into_iter().chain(fault_free(golden)).map(|line| wrapped(&line)).collect()
}

/// The text after the curves' tables: resilience, the answer, cautions and what was run.
pub fn conclusion(summary: &SweepSummary) -> Result<String> {
    let task = wording::task(&summary.golden, &summary.preamble.campaign.settings.typed()?);
    let answer = wrapped(&format!("{}, {} {task}", coverage(summary)?, onset(&summary.curves)));
    let cautions = summary.golden.cautions.iter();
    let cautions: String = cautions.map(|caution| wrapped(&format!("Caution: {caution}."))).collect();
    Ok(resilience(summary).unwrap_or_default() + &answer + &cautions + &footer(summary))
}

fn curve(curve: &Curve, has_top_class: bool) -> String {
    let points = curve.by_ber.iter().filter(|point| point.counts.passes > 0);
    let mut header = vec!["BER", "flips/pass"];
    if points.clone().any(|point| point.accuracy.is_some()) {
        header.extend(["accuracy", "95% interval"]);
    }
    header.extend(["Unsafe", "95% interval", "Masked", "Safe", "SDC-1", "non-finite"]);
    if points.clone().any(|point| point.counts.protected.is_some()) {
        header.extend(["detected", "undetected Unsafe"]);
        header.extend(curve.design.code_words.map(|_| "uncorrectable words"));
    }
    let has_lost_walks =
        points.clone().any(|point| point.counts.lost_walks.is_some_and(|lost_walks| lost_walks != Default::default()));
    if has_lost_walks {
        header.extend(["out of range/pass", "endless/pass"]);
    }
    let rows = points.map(|point| {
        let (counts, tally) = (&point.counts, point.counts.tally);
        let per_pass = |sum: u64| match sum as f64 / counts.passes as f64 {
            few if few < 100.0 => format!("{few:.1}"),
            many => count(many.round() as u64),
        };
        let mut row = vec![format!("{:e}", point.ber), per_pass(counts.flips)];
        for rate in point.finite_accuracy.into_iter().chain([point.unsafe_rate]) {
            row.extend([estimate(rate, counts.trials), range(rate).unwrap_or("-".into())]);
        }
        let outcomes =
            [Some(tally.masked), Some(tally.safe), has_top_class.then_some(tally.top1_changed), Some(tally.non_finite)];
        row.extend(
            outcomes.map(|trials| trials.map_or("n/a".into(), |trials| percent(trials as f64 / counts.trials as f64))),
        );
        if let Some(protected) = counts.protected {
            let alarms = [protected.detected, protected.unsafe_undetected];
            row.extend(alarms.map(|trials| percent(trials as f64 / counts.trials as f64)));
            let uncorrectable = protected.words.uncorrectable_words as f64 / counts.passes as f64;
            row.extend(curve.design.code_words.map(|words| percent(uncorrectable / words as f64)));
        }
        let lost_walks = counts.lost_walks.filter(|_| has_lost_walks);
        row.extend(
            lost_walks.iter().flat_map(|lost_walks| [lost_walks.out_of_range, lost_walks.endless].map(per_pass)),
        );
        row
    });
    let design = &curve.design;
    let covered = match design.stored_bits_covered {
        0.0 => String::new(),
        share => format!(" ({} of the model's stored bits)", percent(share)),
    };
    let bits = count(design.exposed_bits);
    format!(
        "{}: flips in {bits} bits{covered}, redrawn per {}\n{}",
        design.target,
        design.redraw,
        table(&header, 1, rows)
    )
}

fn resilience(summary: &SweepSummary) -> Option<String> {
    let row = |curve: &Curve| {
        Some(vec![
            curve.design.target.clone(),
            format!("{:.2}", curve.finite_resilience?),
            threshold(curve.point_lost?),
        ])
    };
    let rows = summary.curves.iter().map(row).collect::<Option<Vec<_>>>()?;
    Some(format!(
        "{}Resilience is 100 x the mean accuracy over these rates / golden accuracy. An output that is not finite is wrong.\n\
         Always answering the commonest class would score {:.2}.\n",
        table(&["target", "resilience", "first BER to lose a point"], 1, rows),
        summary.resilience_floor?
    ))
}

fn footer(summary: &SweepSummary) -> String {
    let SweepSummary { preamble, golden, total, .. } = summary;
    let (passes, inputs) = (count(total.passes), count(golden.inputs as u64));
    let device = preamble.device.as_ref().map(|device| format!(", on {device}")).unwrap_or_default();
    let shard =
        preamble.shard.map(|state| format!("This is shard {} alone; `bitstorm merge` joins them.\n", state.shard));
    let ran = format!("Ran {passes} passes over {inputs} inputs in {:.1} s{device}.\n", preamble.seconds);
    golden_line(golden) + &ran + &shard.unwrap_or_default()
}
