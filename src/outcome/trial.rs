//! The outcome of one trial, from what its judge has found.

use super::tally::Tally;

pub fn all_finite(values: &[f32]) -> bool {
    values.iter().all(|value| value.is_finite())
}

pub(super) fn trial(finite: bool, equal: bool, close: bool, top1_changed: bool) -> Tally {
    let (masked, safe) = (finite && equal, finite && !equal && close);
    Tally {
        masked: masked.into(),
        safe: safe.into(),
        r#unsafe: (!masked && !safe).into(),
        top1_changed: top1_changed.into(),
        non_finite: (!finite).into(),
        ..Tally::default()
    }
}
