//! `report.html` and its plots, made from each folder's `summary.json` alone.
//!
//! Each command has a module that turns its `results` into a `page`, and several of them into a comparison.

mod code;
mod compare;
pub mod format;
mod observe;
mod page;
mod plot;
mod results;
mod run;
mod settings;
mod sweep;

use std::fs;
use std::path::{Path, PathBuf};

use askama::Template;

use crate::campaign::store::files;
use crate::error::{Error, Result};
use page::Page;
use results::{Kind, Results};

const NAME: &str = "report.html";
/// In the head of every report.
const MARK: &str = "<meta name=\"generator\" content=\"bitstorm\">";

/// Writes the report on one result folder, or the comparison of several, into the folder `out`. Gives its path.
pub fn write(folders: &[impl AsRef<Path>], out: &Path) -> Result<PathBuf> {
    let all = folders.iter().map(|folder| Results::read(folder.as_ref())).collect::<Result<Vec<_>>>()?;
    let page = match &all[..] {
        [results] => single(results)?,
        several => compare::page(several)?,
    };
    let path = out.join(NAME);
    if fs::read(&path).is_ok_and(|old| !String::from_utf8_lossy(&old[..old.len().min(200)]).contains(MARK)) {
        return Err(Error::file(path, "bitstorm did not write this file, and does not replace it; move it away"));
    }
    write_plots(&page, &out.join("plots"))?;
    files::write(&path, page.render().map_err(|cause| Error::file(&path, cause))?.as_bytes())?;
    Ok(path)
}

fn single(results: &Results) -> Result<Page> {
    let mut page = Page { notices: results.notices(), ..Page::default() };
    let definitions = match results.kind {
        Kind::Run => run::fill(&mut page, results)?,
        Kind::Sweep => sweep::fill(&mut page, results)?,
        Kind::Observe => observe::fill(&mut page, results)?,
        Kind::Code => code::fill(&mut page, results)?,
    };
    settings::fill(page.section("How to repeat it"), results);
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
        // What is still there is the user's.
        if !path.exists() {
            fs::write(&path, &figure.svg).map_err(|cause| Error::file(&path, cause))?;
        }
    }
    Ok(())
}

/// The words of a report, and what they mean.
type Definitions = Vec<(&'static str, String)>;
