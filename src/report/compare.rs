//! Several result folders on one page.

use std::collections::BTreeSet;

use super::format::{counted, list};
use super::page::Page;
use super::results::{Kind, Results};
use super::{Definitions, code, observe, run, settings, sweep};
use crate::error::Result;

/// Settings that only say where a file is. Their hashes say whether it is the same.
const FILES: [&str; 6] = ["model", "weights", "data", "labels", "fault_list", "file"];

pub fn page(all: &[Results]) -> Result<Page> {
    let names = names(all);
    let named: Vec<(&str, &Results)> = names.iter().map(String::as_str).zip(all).collect();
    let mut page = Page { title: format!("Comparison of {}", counted(all.len() as u64, "result")), ..Page::default() };
    for (name, results) in &named {
        page.notices.extend(results.notices().iter().map(|notice| format!("{name}: {notice}")));
    }

    let (mut answers, mut definitions) = (Vec::new(), Definitions::new());
    for kind in [Kind::Run, Kind::Sweep, Kind::Observe, Kind::Code] {
        let of_kind: Vec<_> = named.iter().copied().filter(|(_, results)| results.kind == kind).collect();
        if !of_kind.is_empty() {
            answers.push(match kind {
                Kind::Run => run::compare(&mut page, &of_kind)?,
                Kind::Sweep => sweep::compare(&mut page, &of_kind)?,
                Kind::Observe => observe::compare(&mut page, &of_kind)?,
                Kind::Code => code::compare(&mut page, &of_kind)?,
            });
        }
    }
    page.answer = answers.join(" ");

    let differs =
        |value: &dyn Fn(&Results) -> Option<String>| all.iter().any(|results| value(results) != value(&all[0]));
    let keys: BTreeSet<&str> = all.iter().flat_map(settings::keys).filter(|key| !FILES.contains(key)).collect();
    let flags = keys.into_iter().filter(|key| differs(&|results| results.setting(key))).map(settings::flag_name);
    let files = FILES
        .into_iter()
        .filter(|file| differs(&|results| Some(results.campaign.get("sha256")?.get(file)?.to_string())));
    page.scope = match list(files.map(|file| format!("the contents of “{file}”")).chain(flags)) {
        none if none.is_empty() => "Their settings and input files are the same.".into(),
        some => format!("They differ in {some}, and in no other setting or input file."),
    };

    for (name, results) in &named {
        settings::fill(page.section(&format!("How to repeat {name}")), results);
        let terms = match results.kind {
            Kind::Run => run::definitions(results),
            Kind::Sweep => sweep::definitions(results),
            Kind::Observe => observe::definitions(results),
            Kind::Code => code::definitions(),
        };
        for term in terms {
            if !definitions.contains(&term) {
                definitions.push(term);
            }
        }
    }
    page.section("Definitions").terms(definitions);
    Ok(page)
}

/// Each folder's own name, or its whole path if two share a name.
fn names(all: &[Results]) -> Vec<String> {
    let own = |results: &Results| {
        results.folder.file_name().unwrap_or(results.folder.as_os_str()).to_string_lossy().into_owned()
    };
    let are_distinct = all.iter().map(own).collect::<BTreeSet<_>>().len() == all.len();
    all.iter().map(|results| if are_distinct { own(results) } else { results.folder.display().to_string() }).collect()
}
