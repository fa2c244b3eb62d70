//! The settings, hashes and device behind some results, and the commands that repeat them.

use super::folder::Folder;
use super::format::number;
use super::page::Section;
use crate::error::Result;
use crate::results::Preamble;
use crate::results::code::CodeSettings;
use crate::settings::{Form, Group, Key, SubjectSettings, TargetSettings, keys_of};
use crate::text::shell_word;

/// The most characters in a line of a command, so that it fits a phone's screen.
const LINE: usize = 48;

/// Breaks a command into lines with shell continuations. A browser would otherwise break it at the dashes of a flag.
pub fn lines(start: String, arguments: impl IntoIterator<Item = String>) -> String {
    arguments.into_iter().fold(start, |command, argument| {
        let line = command.rsplit('\n').next().unwrap_or_default().chars().count();
        format!("{command}{}{argument}", if line + argument.chars().count() < LINE { " " } else { " \\\n  " })
    })
}

/// A flag with its value, as they are typed into a shell.
fn flag(name: &str, value: &str) -> String {
    format!(
        "{}{}{}",
        shell_word(&format!("--{name}")),
        if value.starts_with('-') { '=' } else { ' ' },
        shell_word(value)
    )
}

/// A job's settings as command-line flags, for the settings whose name and value `wanted` accepts.
pub fn flags(preamble: &Preamble, wanted: impl Fn(&str, &str) -> bool) -> Vec<String> {
    let keys = keys_of(&preamble.command);
    let typed = |(name, value): (String, String)| match Key::find(&keys, &name) {
        Ok(key) if key.form == Form::Switch => key.to_string(),
        _ => flag(&name, &value),
    };
    let settings = preamble.campaign.settings.texts();
    settings.filter(|(name, value)| wanted(name, value)).map(typed).collect()
}

/// The command that replays the fault at `address` on the same model and inputs. It judges by the task's rule, since a
/// command line can give no Python function.
pub fn replay(preamble: &Preamble, address: &str) -> String {
    let keys = Vec::from_iter(SubjectSettings::keys().into_iter().filter(|key| key.name != "own-rule"));
    let is_needed = |name: &str, value: &str| Key::find(&keys, name).is_ok_and(|key| !key.is_default(value));
    lines("bitstorm observe".into(), flags(preamble, is_needed).into_iter().chain([flag("replay", address)]))
}

/// The command that sweeps a campaign's model, inputs and targets at one bit error `rate`.
pub fn sweep_at(preamble: &Preamble, rate: f64) -> String {
    let keys = [SubjectSettings::keys(), TargetSettings::keys()].concat();
    let is_needed = |name: &str, value: &str| Key::find(&keys, name).is_ok_and(|key| !key.is_default(value));
    // A sweep makes a separate curve for each item in a list of targets. The campaign's targets share one memory, so
    // join them with `+`. No upset lasts in a buffer, so buffers are left out.
    let in_memory = |flag: &str| flag.replace(',', "+").replace("+buffer", "").replace("buffer+", "");
    let joined = |flag: String| if flag.starts_with("--target ") { in_memory(&flag) } else { flag };
    let flags = Vec::from_iter(flags(preamble, is_needed).into_iter().map(joined)).join(" ");
    format!("bitstorm sweep --ber {rate:.3e} --redraw repeat --repeat 200 {flags}")
}

pub fn fill(section: &mut Section, folder: &Folder) -> Result<()> {
    let preamble = &folder.preamble;
    let arguments = if preamble.command == "code" {
        // A C++ name may hold commas, so each gets a flag of its own.
        let CodeSettings { file, function } = folder.settings()?;
        [shell_word(&file)].into_iter().chain(function.iter().map(|name| flag("function", name))).collect()
    } else {
        flags(preamble, |_, _| true)
    };
    section
        .command(lines(format!("bitstorm {}", preamble.command), arguments.into_iter().chain(["--out FOLDER".into()])));

    let mut terms = vec![("Release".to_owned(), format!("bitstorm {}", preamble.campaign.version))];
    terms.extend(preamble.device.iter().map(|device| ("Device".into(), device.to_string())));
    terms.extend(preamble.started.iter().map(|time| ("Started".into(), time.replace('T', " ").replace('Z', " UTC"))));
    terms.push(("Time".into(), format!("{} s", number(preamble.seconds))));
    let hashes = preamble.campaign.sha256.iter();
    section.terms(
        terms
            .into_iter()
            .chain(hashes.map(|(file, hash)| (format!("SHA-256 of {}", file.replace('_', " ")), hash.clone()))),
    );
    Ok(())
}
