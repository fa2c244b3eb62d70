//! The sentences that state what a sweep covered and found.

use super::format::{counted, list};
use super::wording::restrictions;
use crate::fault::FaultModel;
use crate::results::sweep::{Curve, SweepSummary, Threshold};
use crate::settings::SweepSettings;

pub fn ber(ber: f64) -> String {
    if ber == 0.0 { "0".into() } else { format!("{ber:e}") }
}

/// Formats a bit error rate with its range, as in "3e-6 (1e-7 to 1e-5)".
pub fn threshold(Threshold { estimate, low, high }: Threshold) -> String {
    let range = match (low, high) {
        (Some(low), Some(high)) if low == high => String::new(),
        (Some(low), Some(high)) => format!(" ({} to {})", ber(low), ber(high)),
        (Some(low), None) => format!(" ({} or above)", ber(low)),
        (None, _) => String::new(),
    };
    estimate.map_or("none seen".into(), ber) + &range
}

/// What the curves cover, as in "On 8 inputs, in bit 30 alone".
pub fn coverage(summary: &SweepSummary) -> crate::Result<String> {
    let settings: SweepSettings = summary.preamble.campaign.settings.typed()?;
    let width = summary.curves.iter().filter_map(|curve| curve.design.width).max();
    let stuck = match settings.fault {
        FaultModel::StuckAt0 => ", with bits stuck at 0",
        FaultModel::StuckAt1 => ", with bits stuck at 1",
        FaultModel::StuckAt => ", with bits stuck at 0 or 1",
        _ => "",
    };
    Ok(format!(
        "On {}{stuck}{}",
        counted(summary.golden.inputs as u64, "input"),
        restrictions(&settings.targets, &settings.subject, width)
    ))
}

/// Says at which bit error rate the harm begins, and how certain that is. The text continues the [`coverage`] after a
/// comma.
pub fn onset(curves: &[Curve]) -> String {
    let has_accuracy = curves.iter().all(|curve| curve.point_lost.is_some());
    let (what, none, of): (_, _, fn(&Curve) -> Option<Threshold>) = match has_accuracy {
        true => ("a point of accuracy is first seen lost", "no rate was seen to cost a point of accuracy", |it| {
            it.point_lost
        }),
        false => ("1% of trials are first seen Unsafe", "under 1% of trials were Unsafe at every rate", |it| {
            it.one_percent_unsafe
        }),
    };
    let least =
        |end: fn(Threshold) -> Option<f64>| curves.iter().filter_map(|curve| end(of(curve)?)).min_by(f64::total_cmp);
    let [seen, possible, sure] = [least(|it| it.estimate), least(|it| it.low), least(|it| it.high)];
    let mut text = seen.map_or(format!("{none}."), |seen| {
        let first = curves.iter().filter(|curve| of(curve).is_some_and(|found| found.estimate == Some(seen)));
        format!(
            "{what} at a bit error rate of {}, in {}.",
            ber(seen),
            list(first.map(|curve| curve.design.target.clone()))
        )
    });
    text.extend(
        possible
            .filter(|_| possible != seen)
            .map(|possible| format!(" These passes cannot rule it out from {} on.", ber(possible))),
    );
    match (seen, sure) {
        (Some(_), Some(sure)) if Some(sure) != seen => text += &format!(" It is certain only from {}.", ber(sure)),
        (Some(_), None) => text += " They are too few to make it certain at any rate.",
        _ => {}
    }
    text
}
