//! Results for people to read: `report.html` with its plots, made from each folder's `summary.json` alone, and the
//! terminal's text.
//!
//! Each command has a module that describes its summary in one document, a `Page`, and several summaries in a
//! comparison. The HTML template and `terminal` each render that document.

mod basis;
mod code;
mod compare;
mod failure_rates;
mod folder;
pub mod format;
pub mod labels;
mod layers;
mod map;
mod observe;
mod page;
mod plot;
mod protection;
mod rules;
mod run;
mod settings;
mod sweep;
mod sweep_words;
pub mod terminal;
pub mod text;
pub mod verdicts;
mod verification;
pub mod wording;

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use askama::Template;

use crate::error::{Error, Result};
use crate::results::files;
use crate::results::variants::result_folders;
use folder::Folder;
use page::Page;

pub const NAME: &str = "report.html";
/// The tag in the head of every report, by which we know that bitstorm wrote the file and may replace it.
const MARK: &str = "<meta name=\"generator\" content=\"bitstorm\">";

/// Writes the report on one result folder, or the comparison of several, into the folder `out`. Returns the report's
/// path.
pub fn write(folders: &[impl AsRef<Path>], out: &Path) -> Result<PathBuf> {
    let all = folders
        .iter()
        .flat_map(|folder| result_folders(folder.as_ref()))
        .map(|folder| Folder::read(&folder))
        .collect::<Result<Vec<_>>>()?;
    let page = page(&all)?;
    let path = out.join(NAME);
    if fs::read(&path).is_ok_and(|old| !String::from_utf8_lossy(&old[..old.len().min(200)]).contains(MARK)) {
        return Err(Error::file(path, "bitstorm did not write this file, and does not replace it; move it away"));
    }
    write_plots(&page, &out.join("plots"))?;
    files::write(&path, page.render().map_err(|cause| Error::file(&path, cause))?.as_bytes())?;
    Ok(path)
}

/// Adds the report on one folder to a page.
type Fill = fn(&mut Page, &Folder) -> Result<()>;
/// Adds the comparison of several named folders of one command to a page, and returns its headline answer.
type Compare = fn(&mut Page, &[(&str, &Folder)]) -> Result<String>;

const COMMANDS: [(&str, Fill, Compare); 5] = [
    ("run", |page, folder| run::describe(page, &folder.summary()?), run::compare),
    (
        "sweep",
        |page, folder| sweep::read(page, folder).and_then(|summary| sweep::describe(page, &summary)),
        sweep::compare,
    ),
    ("observe", |page, folder| observe::describe(page, &folder.summary()?), observe::compare),
    ("map", |page, folder| map::describe(page, &folder.summary()?), map::compare),
    ("code", |page, folder| code::describe(page, &folder.summary()?), code::compare),
];

fn page(all: &[Folder]) -> Result<Page> {
    let is_known = |folder: &&Folder| COMMANDS.iter().any(|(command, ..)| *command == folder.preamble.command);
    if let Some(folder) = all.iter().find(|folder| !is_known(folder)) {
        return Err(Error::file(
            &folder.path,
            format!("results of `{}` need a newer bitstorm", folder.preamble.command),
        ));
    }
    let names = compare::names(all);
    let named: Vec<(&str, &Folder)> = names.iter().map(String::as_str).zip(all).collect();
    let mut page = match all {
        [folder] => Page { notices: folder.notices(), warnings: folder.warnings(), ..Page::default() },
        _ => compare::page(&named),
    };
    for (command, fill, compare) in COMMANDS {
        let own: Vec<_> = named.iter().copied().filter(|(_, folder)| folder.preamble.command == command).collect();
        match own[..] {
            [] => {}
            [(_, folder)] if all.len() == 1 => fill(&mut page, folder)?,
            _ => {
                let answer = compare(&mut page, &own)?;
                page.answer = format!("{} {answer}", page.answer).trim().into();
            }
        }
    }
    for (name, folder) in named {
        settings::fill(page.section(&format!("How to repeat {}", if all.len() == 1 { "it" } else { name })), folder)?;
    }
    let (mut definitions, mut seen) = (std::mem::take(&mut page.definitions), HashSet::new());
    definitions.retain(|term| seen.insert(term.clone()));
    page.section("Definitions").terms(definitions);
    Ok(page)
}

/// Replaces the plots of any earlier report, and leaves all other files alone.
fn write_plots(page: &Page, folder: &Path) -> Result<()> {
    fs::create_dir_all(folder).map_err(|cause| Error::file(folder, format!("cannot be written: {cause}")))?;
    for path in fs::read_dir(folder).map_err(|cause| Error::file(folder, cause))?.flatten().map(|entry| entry.path()) {
        let is_svg = path.extension().is_some_and(|extension| extension == "svg");
        if is_svg && fs::read(&path).is_ok_and(|old| old.is_empty() || old.ends_with(plot::MARK.as_bytes())) {
            fs::remove_file(&path).map_err(|cause| Error::file(&path, cause))?;
        }
    }
    for figure in page.figures() {
        let path = folder.join(format!("{}.svg", figure.name));
        // Our own earlier plots have been removed, so a file that is still there is the user's.
        if !path.exists() {
            fs::write(&path, plot::scalable(&figure.svg)).map_err(|cause| Error::file(&path, cause))?;
        }
    }
    Ok(())
}
