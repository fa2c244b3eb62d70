//! Campaign files: TOML whose keys are a command's flags.
//!
//! A file is turned into flags and read by the command line's own parser, so the two cannot drift apart.

use std::ffi::OsString;
use std::path::Path;

use clap::{Arg, ArgMatches, Command, ValueHint};
use toml::de::{DeTable, DeValue};

use crate::campaign::shard::Shard;
use crate::campaign::store::{Header, files};
use crate::error::{Error, Result};

const NAME: &str = "campaign.toml";
const FIRST_WORDS: &str = "# Written by bitstorm.";
/// The keys of a run's file that `observe` passes over, so that the same file serves to replay the run's faults.
const NOT_OBSERVED: [&str; 4] = ["max-unsafe", "min-accuracy", "shard", "profile"];

/// The flags of `command` that the file at `path` stands for, less those that the flags in `given` override.
pub fn flags(path: &Path, command: &Command, given: &ArgMatches) -> Result<Vec<OsString>> {
    let text = crate::text::read(path)?;
    let at = |offset: usize, cause: String| {
        let line = text.as_bytes()[..offset.min(text.len())].iter().filter(|&&byte| byte == b'\n').count() + 1;
        Error::Usage(format!("{}: line {line}: {cause}", path.display()))
    };
    let table = DeTable::parse(&text).map_err(|error| {
        let hint = if error.message().contains("escape") { "; put a Windows path in single quotes" } else { "" };
        at(error.span().map_or(0, |span| span.start), format!("{}{hint}", error.message()))
    })?;
    let mut command = command.clone().mut_args(|arg| arg.required(false)).no_binary_name(true);
    command.build();
    let on_command_line = |arg: &&Arg| {
        given.try_contains_id(arg.get_id().as_str()).is_ok()
            && given.value_source(arg.get_id().as_str()) == Some(clap::parser::ValueSource::CommandLine)
    };
    let mut entries: Vec<_> = table.get_ref().iter().collect();
    entries.sort_by_key(|(key, _)| key.span().start);
    let mut flags = Vec::new();
    for (key, value) in entries {
        let at = |cause| at(key.span().start, cause);
        if command.get_name() == "observe" && NOT_OBSERVED.contains(&key.get_ref().replace('_', "-").as_str()) {
            continue;
        }
        let arg = find(&command, key.get_ref()).map_err(at)?;
        let flag = flag(arg, value.get_ref(), path.parent().unwrap_or(Path::new(""))).map_err(at)?;
        let overridden = command.get_arguments().filter(on_command_line).any(|other| {
            let conflict = |a, b| command.get_arg_conflicts_with(a).contains(&b);
            other == arg || conflict(arg, other) || conflict(other, arg)
        });
        if let Some(flag) = flag.filter(|_| !overridden) {
            flags.push(flag);
            command.clone().try_get_matches_from(&flags).map_err(|error| at(plain(&error)))?;
        }
    }
    Ok(flags)
}

/// One of clap's errors on one line, without its advice on usage.
pub fn plain(error: &clap::Error) -> String {
    let text = error.to_string();
    let message = text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
    message.lines().map(str::trim).collect::<Vec<_>>().join(" ")
}

/// The flag that `key` names, or what to say if there is none.
pub fn find<'a>(command: &'a Command, key: &str) -> Result<&'a Arg, String> {
    let name = key.trim().trim_start_matches("--").to_lowercase().replace('_', "-");
    let named =
        || command.get_arguments().filter_map(|arg| Some((arg.get_long().filter(|&long| long != "help")?, arg)));
    if let Some((_, arg)) = named().find(|(long, _)| *long == name) {
        return Ok(arg);
    }
    let likeness = |long: &str| strsim::jaro_winkler(long, &name);
    let nearest = named().map(|(long, _)| long).max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    Err(match nearest.filter(|long| likeness(long) > 0.75) {
        Some(long) => format!("unknown key `{key}`; did you mean `{long}`?"),
        None => format!("unknown key `{key}`; the keys are the flags of `bitstorm {} --help`", command.get_name()),
    })
}

/// `arg` with `value`, as it would be typed. A switch that is off is no flag at all.
fn flag(arg: &Arg, value: &DeValue<'_>, folder: &Path) -> Result<Option<OsString>, String> {
    let name = arg.get_long().unwrap_or_default();
    let mut flag = OsString::from(format!("--{name}"));
    if !arg.get_action().takes_values() {
        return value.as_bool().map(|on| on.then_some(flag)).ok_or(format!("`{name}` must be true or false"));
    }
    let words: Option<Vec<String>> = match value {
        DeValue::Array(items) if !items.is_empty() => items.iter().map(|item| word(item.get_ref())).collect(),
        single => word(single).map(|word| vec![word]),
    };
    let text = words.ok_or(format!("`{name}` must be a number, some text or a list of those"))?.join(",");
    flag.push("=");
    if matches!(arg.get_value_hint(), ValueHint::AnyPath | ValueHint::FilePath | ValueHint::DirPath) {
        flag.push(folder.join(text));
    } else {
        flag.push(text);
    }
    Ok(Some(flag))
}

fn word(value: &DeValue<'_>) -> Option<String> {
    match value {
        DeValue::String(text) => Some(text.to_string()),
        DeValue::Integer(number) => Some(i128::from_str_radix(number.as_str(), number.radix()).ok()?.to_string()),
        DeValue::Float(number) => Some(number.as_str().to_owned()),
        _ => None,
    }
}

/// Puts the file that repeats `header`'s campaign into `folder`. A campaign file of the user's own stays as it is.
pub fn write(folder: &Path, header: &Header) -> Result<()> {
    let mut path = folder.join(NAME);
    if std::fs::read(&path).is_ok_and(|text| !text.starts_with(FIRST_WORDS.as_bytes())) {
        path.set_file_name("campaign-as-run.toml");
    }
    let name = path.file_name().unwrap_or_default().display();
    let mut text = format!("{FIRST_WORDS} To repeat: bitstorm {} {name} --out FOLDER\n", header.command);
    for (key, value) in &header.settings {
        // JSON's strings, numbers and flat lists are TOML too, but for integers above the signed range.
        let too_large = value.is_u64() && !value.is_i64();
        let quote = if too_large { "\"" } else { "" };
        text += &format!("{} = {quote}{value}{quote}\n", key.replace('_', "-"));
    }
    if header.shard != Shard::WHOLE {
        text += &format!("shard = \"{}\"\n", header.shard);
    }
    files::write(&path, text.as_bytes())
}
