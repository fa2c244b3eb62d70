//! Campaign files: TOML whose keys are a command's flags.

use std::path::Path;

use serde_json::{Map, Value};
use toml::de::DeValue;

use super::given::Given;
use super::key::{Form, Key};
use super::protect;
use super::recorded::Recorded;
use super::shard::Shard;
use crate::error::{Error, Result};

/// The values in the file at `path` for the `keys` of `command`, in the file's order.
pub(super) fn read(path: &Path, command: &str, keys: &[Key], passed_over: &[&str]) -> Result<Vec<Given>> {
    let text = crate::text::read(path)?;
    let hint = |cause: &str| if cause.contains("escape") { "; put a Windows path in single quotes" } else { "" }.into();
    let (table, place) = crate::text::toml_table(path, &text, hint)?;
    let mut entries: Vec<_> = table.iter().collect();
    entries.retain(|(name, _)| !passed_over.contains(&Key::normalise(name.get_ref()).as_str()));
    entries.sort_by_key(|(name, _)| name.span().start);
    let mut all: Vec<Given> = Vec::new();
    for (name, value) in entries {
        let mut given = Given::new(command, keys, name.get_ref(), "".into(), place(name.span().start))?;
        let name = &given.key.name;
        if all.iter().any(|earlier| earlier.key.name == *name) {
            return Err(given.refusal(format!("duplicate key `{name}`")));
        }
        let wrong = || given.refusal(format!("`{name}` must be a number, some text or a list of those"));
        let text = text_of(value.get_ref()).ok_or_else(wrong)?;
        let folder = path.parent().unwrap_or(Path::new(""));
        given.value = match given.key.form {
            Form::Path => folder.join(text).into(),
            Form::Protections => protect::with_files(&text, |file| folder.join(file).to_string_lossy().into()).into(),
            _ => text.into(),
        };
        all.push(given);
    }
    Ok(all)
}

fn text_of(value: &DeValue<'_>) -> Option<String> {
    match value {
        DeValue::String(text) => Some(text.to_string()),
        DeValue::Integer(number) => Some(i128::from_str_radix(number.as_str(), number.radix()).ok()?.to_string()),
        DeValue::Float(number) => Some(number.as_str().to_owned()),
        DeValue::Boolean(on) => Some(on.to_string()),
        DeValue::Array(items) if !items.is_empty() => {
            Some(items.iter().map(|item| text_of(item.get_ref())).collect::<Option<Vec<_>>>()?.join(","))
        }
        _ => None,
    }
}

/// The text of a campaign file that holds `settings`, for one `shard`.
pub fn text(settings: &Recorded, shard: Shard) -> Result<String> {
    // TOML's integers end at 2^63, and a seed may lie above that.
    let fitting =
        |value: &Value| if value.is_u64() && !value.is_i64() { value.to_string().into() } else { value.clone() };
    let mut table: Map<String, Value> = settings.values().map(|(name, value)| (name, fitting(value))).collect();
    table.extend((shard != Shard::WHOLE).then(|| ("shard".into(), shard.to_string().into())));
    toml::to_string(&table).map_err(|cause| Error::Invalid(format!("the settings cannot be stored: {cause}")))
}
