//! The sections that only a language model has: outcomes by kind of projection and by block, and changed texts.

use crate::report::format::{count, estimate, with_range};
use crate::report::page::Page;
use crate::report::plot::{self, Bar, Unit};
use crate::results::Outcomes;
use crate::results::run::RunSummary;

/// The number of changed texts that a terminal shows. The page has them all.
const TEXTS_IN_TERMINAL: usize = 3;

pub fn parts(page: &mut Page, summary: &RunSummary) {
    for (noun, header, parts) in
        [("kind of projection", "Kind", &summary.by_projection), ("block", "Block", &summary.by_block)]
    {
        let name = |part: &Outcomes| part.layer.clone().unwrap_or_default();
        let row = |part: &Outcomes| {
            let [changed, not_finite] =
                [part.rates.top1_changed, part.rates.non_finite].map(|it| estimate(it, part.trials));
            vec![name(part), with_range(part.rates.r#unsafe), count(part.faults), changed, not_finite]
        };
        if !parts.is_empty() {
            let bars = Vec::from_iter(parts.iter().map(|part| Bar::of_rate(&name(part), part.rates.r#unsafe)));
            let section = page.section(&format!("Outcomes per {noun}")).also_in_terminal();
            section.plot(&format!("by-{}", header.to_lowercase()), plot::bars("Unsafe trials", Unit::Percent, &bars));
            section.table(&[header, "Unsafe", "Faults", "Other text", "Not finite"], 1, parts.iter().map(row));
        }
    }
}

pub fn texts(page: &mut Page, summary: &RunSummary) {
    let changed = Vec::from_iter(summary.worst_faults.iter().filter_map(|fault| Some((fault, fault.text.as_ref()?))));
    if changed.is_empty() {
        return;
    }
    let section = page.section("What the worst faults write").also_in_terminal();
    section.text(
        "Each fault is shown on the first prompt whose text it changes. A changed text need not be a wrong answer.",
    );
    for (number, (fault, text)) in changed.into_iter().enumerate() {
        if number == TEXTS_IN_TERMINAL {
            section.only_on_page();
        }
        // Quotes show the spaces at a text's ends, and escapes keep its control characters from a terminal.
        let texts = [("Prompt", &text.prompt), ("Golden", &text.golden), ("Faulty", &text.faulty)];
        let texts = texts.map(|(name, text)| (name, format!("{text:?}")));
        section.terms([("Fault", fault.address.for_replay())].into_iter().chain(texts));
    }
}
