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
        let texts = [("Prompt", &text.prompt), ("Golden", &text.golden), ("Faulty", &text.faulty)];
        let texts = texts.map(|(name, text)| (name, quoted(text)));
        section.terms([("Fault", fault.address.for_replay())].into_iter().chain(texts));
    }
}

/// `text` in quotes, which show the spaces at its ends, and with escapes for its control characters. Combining marks,
/// which `{:?}` would escape, stay as they are, since scripts such as Devanagari and Thai are unreadable without them.
fn quoted(text: &str) -> String {
    format!("\"{}\"", text.escape_debug().to_string().replace("\\'", "'"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_keeps_its_combining_marks_and_shows_its_control_characters() {
        assert_eq!(quoted("\u{924}\u{947} it's"), "\"\u{924}\u{947} it's\"");
        assert_eq!(quoted("a\n\u{1b}\u{202e}\\'\""), r#""a\n\u{1b}\u{202e}\\'\"""#);
    }
}
