//! One short message for all that is wrong with a model.

use std::collections::HashMap;

/// The most different causes that are shown for one kind of part. Causes often differ only in a shape.
const CAUSES: usize = 3;

/// A part of a model that cannot be used.
pub struct Problem {
    /// The part's operator or kind of section, by which problems are grouped.
    pub kind: String,
    pub place: String,
    pub cause: String,
}

pub fn refusal(problems: &[Problem]) -> String {
    if let [Problem { kind, place, cause }] = problems {
        let is_plain = place.ends_with(kind) || place.starts_with(kind) || cause.starts_with("operator ");
        return if is_plain { format!("{place}: {cause}") } else { format!("{place}: {kind}: {cause}") };
    }
    let mut message = format!("{} parts of the model cannot be used (see docs/models.md):", problems.len());
    for alike in grouped(problems.iter(), |problem| &problem.kind) {
        let causes = grouped(alike.iter().copied(), |problem| &problem.cause);
        for same in causes.iter().take(CAUSES) {
            let (Problem { kind, place, cause }, first) = (same[0], if same.len() > 1 { "first " } else { "" });
            let cause = cause.split(" (see docs/").next().unwrap_or(cause);
            let place = match place.strip_prefix(&format!("{kind} ")) {
                Some(line) => format!("{first}{line}"),
                None => format!("({first}{place})"),
            };
            message += &format!("\n  {} x {kind} {place}: {cause}", same.len());
        }
        if let more @ 1.. = causes.iter().skip(CAUSES).map(Vec::len).sum::<usize>() {
            message += &format!("\n  {more} x {}: other causes", alike[0].kind);
        }
    }
    message
}

/// The problems that have each `key`, in the order in which the keys first occur.
fn grouped<'a>(problems: impl Iterator<Item = &'a Problem>, key: fn(&Problem) -> &String) -> Vec<Vec<&'a Problem>> {
    let (mut groups, mut positions) = (Vec::<Vec<_>>::new(), HashMap::new());
    for problem in problems {
        let position = *positions.entry(key(problem)).or_insert(groups.len());
        groups.resize_with(groups.len().max(position + 1), Vec::new);
        groups[position].push(problem);
    }
    groups
}
