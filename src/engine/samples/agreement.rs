//! How far two engines' counts may differ, since their sums are rounded in different orders.

use crate::outcome::Tally;

/// Applies the rule of `--verify`, and the one for Masked that the published cases are held to.
pub fn disagreement(tallies: &[Tally], reference: &[Tally]) -> Option<String> {
    let differences = |count: fn(&Tally) -> u64| -> u64 {
        tallies.iter().zip(reference).map(|(ours, theirs)| count(ours).abs_diff(count(theirs))).sum()
    };
    let (ours, theirs): (Tally, Tally) = (tallies.iter().copied().sum(), reference.iter().copied().sum());
    let rules = [
        ("all", differences(Tally::trials) + tallies.len().abs_diff(reference.len()) as u64, 0),
        ("Unsafe", differences(|tally| tally.r#unsafe), 2 + theirs.r#unsafe / 100),
        ("top-1 changed", differences(|tally| tally.top1_changed), 2 + theirs.r#unsafe / 20),
        ("non-finite", differences(|tally| tally.non_finite), 2 + theirs.r#unsafe / 20),
        ("detected", differences(|tally| tally.detected), 2 + theirs.detected / 100),
        ("undetected", differences(|tally| tally.unsafe_undetected), 2 + theirs.unsafe_undetected / 100),
        ("Masked", ours.masked.abs_diff(theirs.masked), theirs.trials() / 10),
    ];
    let (name, found, allowed) = rules.into_iter().find(|(_, found, allowed)| found > allowed)?;
    Some(format!("the counts of {name} trials differ by {found}, where {allowed} is allowed"))
}
