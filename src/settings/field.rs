//! The kinds of setting: how each is read from text, and how it is recorded.

use std::ffi::OsStr;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::Value;
use strum::{EnumMessage, VariantArray};

use super::given::Given;
use super::key::{Form, Key, Role};
use super::protect::{self, Protect};
use crate::error::{Error, Result};

/// Parses a setting from the text that was given for it, or from `None` if it was left out.
type Reader<T> = Box<dyn Fn(Option<&OsStr>) -> Result<T, String>>;

/// A setting of type `T`.
pub struct Field<T> {
    pub key: Key,
    read: Reader<T>,
    write: fn(&T) -> Value,
    always_recorded: bool,
}

/// A setting that may be left out.
pub fn optional<T: Serialize + 'static, E: Display + 'static>(
    value_name: &'static str,
    parse: impl Fn(&str) -> Result<T, E> + 'static,
) -> Field<Option<T>> {
    Field::new(value_name, Form::One, json, move |text| text.map(|text| parsed(text, &parse)).transpose())
}

/// A setting that reads as `default` if it is left out.
pub fn with_default<T: Serialize + 'static, E: Display + 'static>(
    value_name: &'static str,
    default: &'static str,
    parse: fn(&str) -> Result<T, E>,
) -> Field<T> {
    let field = Field::new(value_name, Form::One, json, move |text| parsed(text.unwrap_or(default.as_ref()), parse));
    field.with(|key| key.default = Some(default))
}

/// A setting that is a list of any number of items, separated by commas.
pub fn list<T: Serialize + 'static, E: Display + 'static>(
    value_name: &'static str,
    parse: fn(&str) -> Result<T, E>,
) -> Field<Vec<T>> {
    let items = move |text: &str| text.split(',').map(parse).collect();
    Field::new(value_name, Form::List, json, move |text| text.map_or(Ok(Vec::new()), |text| parsed(text, items)))
}

/// The setting `--protect`, which is a list of schemes and plan files.
pub fn protections(value_name: &'static str) -> Field<Vec<Protect>> {
    let items = |text: &str| protect::items(text).iter().map(|item| item.parse()).collect();
    Field::new(value_name, Form::Protections, json, move |text| text.map_or(Ok(Vec::new()), |text| parsed(text, items)))
}

pub fn switch() -> Field<bool> {
    let parse = |text: &str| text.parse().map_err(|_| "it must be true or false");
    Field::new("", Form::Switch, json, move |text| text.map_or(Ok(false), |text| parsed(text, parse)))
}

/// A setting that is one variant of an enum, by the name that it serialises as. Each variant's doc comment is its help.
pub fn choice<T: VariantArray + EnumMessage + Serialize + Clone>(value_name: &'static str) -> Field<Option<T>> {
    one_of(value_name, T::VARIANTS.iter().map(|variant| (variant.clone(), variant.get_documentation())).collect())
}

/// Like [`choice`], for an enum whose default variant applies if the setting is left out.
pub fn choice_with_default<T>(value_name: &'static str) -> Field<T>
where
    T: VariantArray + EnumMessage + Serialize + Clone + Default,
{
    let Field { key, read, always_recorded, .. } = choice::<T>(value_name);
    Field { key, read: Box::new(move |text| read(text).map(Option::unwrap_or_default)), write: json, always_recorded }
}

/// A setting that is one of `choices`, each of which comes with its help.
pub fn one_of<T: Serialize + Clone + 'static>(
    value_name: &'static str,
    choices: Vec<(T, Option<&'static str>)>,
) -> Field<Option<T>> {
    let name = |value: &T| json(value).as_str().unwrap_or_default().to_owned();
    let named = choices.iter().map(|(value, help)| (name(value), *help)).collect();
    let parse = move |text: &str| {
        let mut values = choices.iter().map(|(value, _)| value);
        let names = values.clone().map(name).collect::<Vec<_>>().join(", ");
        values.find(|value| name(value).eq_ignore_ascii_case(text)).cloned().ok_or(format!("expected one of {names}"))
    };
    optional(value_name, parse).with(|key| key.choices = named)
}

pub fn path(value_name: &'static str) -> Field<PathBuf> {
    let field = Field::new(
        value_name,
        Form::Path,
        |path: &PathBuf| absolute(path),
        |text| named_path(text.unwrap_or_default()),
    );
    field.role(Role::Free).with(|key| key.is_required = true)
}

pub fn optional_path(value_name: &'static str) -> Field<Option<PathBuf>> {
    let write = |path: &Option<PathBuf>| path.as_deref().map_or(Value::Null, absolute);
    Field::new(value_name, Form::Path, write, |text| text.map(named_path).transpose()).role(Role::Free)
}

impl<T> Field<T> {
    fn new(
        value_name: &'static str,
        form: Form,
        write: fn(&T) -> Value,
        read: impl Fn(Option<&OsStr>) -> Result<T, String> + 'static,
    ) -> Self {
        Self { key: Key { value_name, form, ..Key::default() }, read: Box::new(read), write, always_recorded: false }
    }

    fn with(mut self, change: impl FnOnce(&mut Key)) -> Self {
        change(&mut self.key);
        self
    }

    pub fn role(self, role: Role) -> Self {
        self.with(|key| key.role = role)
    }

    pub fn signed(self) -> Self {
        self.with(|key| key.is_signed = true)
    }

    pub fn conflicts(self, names: &'static [&'static str]) -> Self {
        self.with(|key| key.conflicts.extend(names))
    }

    pub fn requires(self, name: &'static str) -> Self {
        self.with(|key| key.requires = Some(name))
    }

    /// Records the setting in journals even at its default, as the first release did. A setting that was added later
    /// must not use this, since older journals lack it and would no longer match.
    pub fn always_recorded(self) -> Self {
        Self { always_recorded: true, ..self }
    }

    /// Adds the name, heading and help from the setting's declaration in `settings!`.
    pub fn declared(self, name: &str, heading: &'static str, help: &str) -> Self {
        self.with(|key| (key.name, key.heading, key.help) = (Key::normalise(name), heading, help.trim().to_owned()))
    }

    /// Finds this setting among the `given` values and parses it, or returns its default.
    pub fn take(&self, given: &[Given]) -> Result<T> {
        let key = &self.key;
        match given.iter().rfind(|given| given.key.name == key.name) {
            Some(given) => (self.read)(Some(&given.value)).map_err(|cause| {
                given.refusal(format!("invalid value '{}' for '{key}': {cause}", given.value.display()))
            }),
            None => (self.read)(None).map_err(|_| Error::Usage(format!("the argument '{key}' is required"))),
        }
    }

    /// `value` as journals and summaries hold it. A setting that is at its default is left out.
    pub fn record(&self, value: &T) -> Option<Value> {
        let (value, default) = ((self.write)(value), (self.read)(None).ok().map(|default| (self.write)(&default)));
        let is_recorded = self.always_recorded || default.as_ref() != Some(&value);
        (is_recorded && self.key.role != Role::Invocation).then_some(value)
    }
}

fn parsed<T, E: Display>(text: &OsStr, parse: impl Fn(&str) -> Result<T, E>) -> Result<T, String> {
    parse(text.to_str().ok_or("it is not UTF-8")?).map_err(|cause| cause.to_string())
}

/// Converts to JSON by way of text, so that an f32 of 0.1 stays 0.1.
fn json<T: Serialize>(value: &T) -> Value {
    serde_json::to_string(value).and_then(|text| serde_json::from_str(&text)).expect("every setting has a JSON form")
}

fn named_path(text: &OsStr) -> Result<PathBuf, String> {
    if text.is_empty() { Err("it must name a file or folder".into()) } else { Ok(text.into()) }
}

/// `path` as an absolute path, so that it names the same file from any working directory.
fn absolute(path: &Path) -> Value {
    std::path::absolute(path).as_deref().unwrap_or(path).to_string_lossy().into()
}
