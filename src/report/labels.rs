//! Short labels for long tensor names, and the grouping of many tensors into blocks by their names.

use std::collections::HashMap;

/// The most characters in a label. This many fit beside a plot on a phone, and keep a terminal's table under 120
/// columns.
const LONGEST: usize = 32;
const SEPARATORS: [char; 3] = ['/', '.', ';'];
/// How many blocks a grouping by name may have. Fewer blocks would say no more than equal runs of consecutive tensors.
const BLOCKS: std::ops::RangeInclusive<usize> = 4..=30;

pub struct Labels {
    /// A label for each name. Different names get different labels.
    pub short: Vec<String>,
    /// A sentence that gives the prefix and suffix that were cut from all long names, if any were.
    pub note: Option<String>,
}

impl Labels {
    /// Makes the labels. Long names lose the prefix and suffix that they share, and then their middles.
    pub fn new<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        let names: Vec<&str> = names.into_iter().collect();
        let is_long = |name: &str| name.chars().count() > LONGEST;
        let long: Vec<&str> = names.iter().copied().filter(|name| is_long(name)).collect();
        let first = long.first().copied().filter(|first| long.iter().any(|name| name != first)).unwrap_or_default();
        let cuts = || first.match_indices(SEPARATORS).map(|(at, _)| at).filter(|&at| at > 0);
        let start = cuts()
            .map(|at| &first[..=at])
            .rfind(|start| long.iter().all(|name| name.starts_with(start)))
            .unwrap_or_default();
        let end = cuts()
            .map(|at| &first[at..])
            .find(|end| long.iter().all(|name| name[start.len()..].ends_with(end)))
            .unwrap_or_default();
        let dots = |cut: &str| if cut.is_empty() { "" } else { "…" };
        let trim = |name: &&str| match is_long(name) {
            true => format!("{}{}{}", dots(start), &name[start.len()..name.len() - end.len()], dots(end)),
            false => (*name).to_owned(),
        };
        let trimmed: Vec<Vec<char>> = names.iter().map(|name| trim(name).chars().collect()).collect();
        let mut short: Vec<String> = trimmed.iter().map(|name| window(name, name.len())).collect();
        // Names whose labels are now equal show the part where they first differ. If that fails too, they get their
        // numbers in the list.
        for alike in lookalikes(&short, &names) {
            let shared = |at: &usize| alike.iter().all(|&other| trimmed[other].get(*at) == trimmed[alike[0]].get(*at));
            let first_difference = (0..trimmed[alike[0]].len()).take_while(shared).count();
            alike.iter().for_each(|&at| short[at] = window(&trimmed[at], first_difference + LONGEST / 4));
        }
        for at in lookalikes(&short, &names).into_iter().flatten() {
            short[at] += &format!(" #{}", at + 1);
        }
        let cut = [("start with", start), ("end in", end)].into_iter().filter(|(_, cut)| !cut.is_empty());
        let cut: Vec<String> = cut.map(|(place, cut)| format!("{place} {cut}")).collect();
        Self { short, note: (!cut.is_empty()).then(|| format!("The shortened names {}", cut.join(" and "))) }
    }
}

/// Shortens `name` to [`LONGEST`] characters: its start, and the characters just before index `until`.
fn window(name: &[char], until: usize) -> String {
    let (until, head) = (until.clamp(LONGEST.min(name.len()), name.len()), LONGEST / 2);
    let tail = if until < name.len() { &['…'][..] } else { &[] };
    if until <= LONGEST {
        return name[..until].iter().chain(tail).collect();
    }
    name[..head].iter().chain(&['…']).chain(&name[until + head + 1 + tail.len() - LONGEST..until]).chain(tail).collect()
}

/// The positions of each set of different `names` that share a label.
fn lookalikes(labels: &[String], names: &[&str]) -> Vec<Vec<usize>> {
    let mut positions: HashMap<&str, Vec<usize>> = HashMap::new();
    labels.iter().enumerate().for_each(|(at, label)| positions.entry(label).or_default().push(at));
    positions.into_values().filter(|alike| alike.iter().any(|&at| names[at] != names[alike[0]])).collect()
}

/// Groups `names` by the longest prefix that gives few enough blocks, or else into runs of consecutive names. Returns
/// each block's name and members.
pub fn blocks(names: &[&str]) -> Vec<(String, Vec<usize>)> {
    let at_depth = |depth: usize| {
        let mut blocks: Vec<(String, Vec<usize>)> = Vec::new();
        for (at, name) in names.iter().enumerate() {
            let start = name
                .match_indices(SEPARATORS)
                .nth(depth)
                .map_or((*name).into(), |(end, _)| format!("{}*", &name[..=end]));
            match blocks.iter_mut().find(|(known, _)| *known == start) {
                Some((_, members)) => members.push(at),
                None => blocks.push((start, vec![at])),
            }
        }
        blocks
    };
    let by_name = (0..12).map(at_depth).take_while(|blocks| blocks.len() <= *BLOCKS.end()).last();
    by_name.filter(|blocks| BLOCKS.contains(&blocks.len())).unwrap_or_else(|| {
        let all: Vec<usize> = (0..names.len()).collect();
        let stretch = |own: &[usize]| (format!("{} and the next {}", names[own[0]], own.len() - 1), own.to_vec());
        all.chunks(names.len().div_ceil(15).max(1)).map(stretch).collect()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_names_keep_what_tells_them_apart() {
        let names =
            ["model/backbone/block_1/depthwise/Conv2D/kernel", "model/backbone/block_12/depthwise/Conv2D/kernel", "fc"];
        let labels = Labels::new(names);
        assert_eq!(labels.short, ["…block_1…", "…block_12…", "fc"]);
        assert_eq!(
            labels.note.unwrap(),
            "The shortened names start with model/backbone/ and end in /depthwise/Conv2D/kernel"
        );
    }

    #[test]
    fn names_that_differ_only_in_the_middle_get_different_labels() {
        let filler = "é".repeat(40);
        let names: Vec<String> = (0..40).map(|at| format!("{filler}{}{filler}{}{filler}", at / 2, at % 2)).collect();
        let short = Labels::new(names.iter().map(String::as_str)).short;
        assert_eq!(short.iter().collect::<std::collections::HashSet<_>>().len(), 40);
        assert!(short.iter().all(|label| label.chars().count() <= LONGEST + 4), "{short:?}");
    }

    #[test]
    fn many_tensors_fall_into_the_blocks_that_their_names_show() {
        let names: Vec<String> =
            (0..200).map(|at| format!("encoder.layer.{}.part{}.weight", at / 20, at % 20)).collect();
        let found = blocks(&names.iter().map(String::as_str).collect::<Vec<_>>());
        assert_eq!((found.len(), &*found[3].0, found[3].1.len()), (10, "encoder.layer.3.*", 20));
    }
}
