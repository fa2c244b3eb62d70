//! The settings, hashes and device behind some results, and the commands that repeat them.

use clap::{Args, Command};
use serde_json::Value;

use super::format::{number, shell_word};
use super::page::Section;
use super::results::{Kind, Results, typed};
use crate::campaign::options::SubjectOptions;

/// Settings that a replay need not spell out.
const DEFAULTS: [&str; 6] =
    ["--skip 0", "--seed 0", "--format stored", "--activation-format f32", "--safe-within 0.05", "--device auto"];

pub fn flag_name(key: &str) -> String {
    format!("--{}", key.replace('_', "-"))
}

/// The keys of the settings that were given.
pub fn keys(results: &Results) -> impl Iterator<Item = &str> {
    results
        .campaign
        .iter()
        .filter(|(key, value)| *key != "version" && typed(value).is_some())
        .map(|(key, _)| key.as_str())
}

/// The setting `key` as it is typed into a shell.
fn flag(results: &Results, key: &str) -> String {
    let with = |value: String| with_value(key, &value);
    match (&results.campaign[key], results.kind, key) {
        (Value::Bool(_), ..) => shell_word(&flag_name(key)),
        (_, Kind::Code, "file") => shell_word(&results.setting(key).unwrap_or_default()),
        // A C++ name may hold commas, so these are not joined.
        (Value::Array(names), Kind::Code, _) => names.iter().filter_map(typed).map(with).collect::<Vec<_>>().join(" "),
        _ => with(results.setting(key).unwrap_or_default()),
    }
}

fn with_value(key: &str, value: &str) -> String {
    format!("{}{}{}", shell_word(&flag_name(key)), if value.starts_with('-') { '=' } else { ' ' }, shell_word(value))
}

/// The command that replays the fault at `address` on the same model and inputs.
pub fn replay(results: &Results, address: &str) -> String {
    let subject = SubjectOptions::augment_args(Command::new(""));
    let flags = keys(results)
        .filter(|key| subject.get_arguments().any(|arg| arg.get_id() == key))
        .map(|key| flag(results, key));
    let flags: Vec<String> = flags.filter(|flag| !DEFAULTS.contains(&flag.as_str())).collect();
    format!("bitstorm observe {} {}", flags.join(" "), with_value("replay", address))
}

pub fn fill(section: &mut Section, results: &Results) {
    let command = match results.kind {
        Kind::Run => "run",
        Kind::Sweep => "sweep",
        Kind::Observe => "observe",
        Kind::Code => "code",
    };
    let flags: Vec<String> = keys(results).map(|key| flag(results, key)).collect();
    section.command(format!("bitstorm {command} {} --out FOLDER", flags.join(" ")));
    section.terms(provenance(results));
}

/// The release, the device, the time, and the hash of each input file.
pub fn provenance(results: &Results) -> Vec<(String, String)> {
    let mut terms = vec![("Release".into(), format!("bitstorm {}", results.setting("version").unwrap_or_default()))];
    terms.extend(
        results
            .device
            .iter()
            .map(|device| ("Device".into(), format!("{} ({}), {}", device.name, device.kind, device.driver))),
    );
    terms.push(("Time".into(), format!("{} s", number(results.seconds))));
    let hashes = results.campaign.get("sha256").and_then(Value::as_object).into_iter().flatten();
    terms.extend(
        hashes.map(|(file, hash)| (format!("SHA-256 of {}", file.replace('_', " ")), typed(hash).unwrap_or_default())),
    );
    terms
}
